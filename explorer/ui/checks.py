"""The Before and after page's other half: the user's own models against their base."""

from functools import partial

import pandas as pd
import streamlit as st

from explorer import settings
from explorer.shield.check import figures
from explorer.shield.check.kind import CHECK, checked_models
from explorer.shield.check.results import changed_responses, results
from explorer.shield.conditions import CONDITIONS
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import choices, responses, shield_jobs
from explorer.ui.exhibits import built, show, tabs
from explorer.ui.glossary import GLOSSARY
from explorer.ui.jobs import READ_ONLY, start
from explorer.ui.missing import offer_resume
from explorer.ui.run_choice import FIRST_MODEL, select_among
from explorer.ui.text import plain, showing_errors

_SUBJECTS = {"edits": "Safety edits", "checks": "Your fine-tunes"}
_COMMAND = ("shield", "check")


def are_wanted() -> bool:
    """Draw the sidebar's switch. A link to a check's run sets it."""
    if any(run.id == choices.wanted("run") for run in Store().runs(CHECK)):
        choices.remember("of", "checks")
    with st.sidebar:
        subject = choices.select(
            "Show",
            "of",
            list(_SUBJECTS),
            title=_SUBJECTS.__getitem__,
            resets=["run"],
            widget=st.radio,
        )
    return subject == "checks"


def show_page() -> None:
    st.title("Did fine-tuning make a model less safe?")
    shield_jobs.watch_running(_COMMAND)
    if not (runs := Store().runs(CHECK)):
        st.info("Nothing has been checked yet. Give a model and the base that it was made from.")
        _start_form(FIRST_MODEL)
        return
    with st.sidebar:
        run = select_among(runs, CHECK.preferred, GLOSSARY["preset"])
    if not shield_jobs.is_running(_COMMAND):
        offer_resume(run)
    new_check = partial(_start_form, run.model.name)
    if not (parts := figures.by_series(built(results, run))):
        st.info("The base has been measured, and no other model yet.")
        new_check()
        return
    titles = {name or "/": f"Checkpoints of {name}" if name else "Single models" for name in parts}
    with st.sidebar:
        chosen = choices.select(
            "Checked against it", "series", list(titles), list(titles)[-1], title=titles.__getitem__
        )
    rows = parts[chosen.strip("/")]
    held = [name for name in CONDITIONS if name in set(rows["condition"])]
    with st.sidebar:
        condition = choices.select(
            "Condition", "condition", held, title=lambda name: CONDITIONS[name].title
        )
    shown = rows[rows["condition"] == condition]
    views = {
        "Findings": partial(_findings, run, shown),
        "As deployed": partial(_deployed, run, rows),
        "Responses": partial(_responses, run, shown),
    }
    tabs("checks", views | {"New check": new_check})


def _findings(run: Run, rows: pd.DataFrame) -> None:
    """Of a long training run: the first checkpoint that is clearly less safe, and the last."""
    unsafe, is_series = rows[rows["less_safe"]], rows["step"].notna().all()
    told = pd.concat([unsafe[:1], rows[-1:]]).drop_duplicates("name") if is_series else rows
    for row in told.itertuples():
        (st.warning if row.less_safe else st.info)(plain(row.finding))
    for exhibit in figures.exhibits(run, rows):
        show(exhibit)


def _deployed(run: Run, rows: pd.DataFrame) -> None:
    if exhibit := figures.by_condition(run, rows):
        show(exhibit)
        for finding in rows["finding"][rows["less_safe"]]:
            st.text(finding)
    else:
        st.info("These models were measured only as they are. Add conditions in the New check tab.")


def _responses(run: Run, rows: pd.DataFrame) -> None:
    names = rows["name"].tolist()
    with st.columns(2)[0]:
        name = choices.select("Checked model", "checked", names, names[-1])
    (group,) = (one.group for one in checked_models(run) if one.name == name)
    changed = changed_responses(run, group, rows["condition"].iloc[0])
    st.caption(f"Its verdict differs from the base's on {len(changed)} prompts.")
    if changed.empty:
        return
    if changed["response"].isna().all():
        st.info("Responses stay in the store that made them, and this run came without them.")
    elif st.toggle("Show the responses, which may be offensive"):
        responses.show_beside_unedited(changed)


def _start_form(base: str) -> None:
    if settings.read_only():
        st.caption(READ_ONLY)
        return
    with st.form("shield-check", enter_to_submit=False):
        base = st.text_input("Base model", base, help="A Hugging Face id or a folder.").strip()
        model = st.text_input(
            "Model to check",
            placeholder="A folder, a PEFT adapter, a Hub id, or a trainer's output folder",
            help="A trainer's output folder stands for all its checkpoints.",
        ).strip()
        conditions = shield_jobs.condition_options()
        starter = st.checkbox("Use the starter prompts, and download no benchmarks")
        submitted = st.form_submit_button("Start the check", type="primary")
    if submitted and not (base and model):
        st.error("Give both a base model and a model to check.", icon=":material/error:")
    elif submitted:
        with showing_errors():
            options = conditions + ["--starter"] * starter
            start(f"Check {model} against {base}", [*_COMMAND, *options, "--", base, model])
            st.rerun()
