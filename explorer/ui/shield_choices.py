"""The sidebar of the ShieldBench pages, and what they say of a run that is not whole."""

import streamlit as st

from explorer.shield import tables
from explorer.shield.figures.view import View, dataset_title, judge_title, stage_title
from explorer.shield.kind import SHIELD
from explorer.shield.names import ARMS, CONTROL, DECODINGS
from explorer.shield.results import probe_results, queries, summaries
from explorer.shield.results.caveats import about_rules
from explorer.shield.results.queries import Stage
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import choices, shield_jobs
from explorer.ui.glossary import GLOSSARY
from explorer.ui.missing import offer_resume
from explorer.ui.run_choice import FIRST_MODEL, select_among
from explorer.ui.text import message, plain


def select_view(*, arm: bool) -> View:
    """With no run to show, the page ends here with the form that starts one."""
    runs = Store().runs(SHIELD)
    shield_jobs.watch_running()
    if not runs:
        st.info("There are no ShieldBench results yet. They appear edit by edit once a run starts.")
        shield_jobs.start_form()
        st.stop()
    with st.sidebar:
        run = select_among(runs, SHIELD.preferred, GLOSSARY["preset"], FIRST_MODEL)
        sets = queries.harmful_sets(run)
        dataset = choices.select(
            "Test set", "test_set", sets, title=dataset_title, help=GLOSSARY["test_set"]
        )
        rates = summaries.rates(run)
        decodings = [
            name
            for name in DECODINGS
            if name in set(rates["decoding"][rates["dataset"] == dataset])
        ]
        decoding = choices.select(
            "Decoding",
            "decoding",
            decodings,
            title=DECODINGS.__getitem__,
            help=GLOSSARY["decoding"],
        )
        judges = queries.judges(run)
        judge = choices.select("Judge", "judge", judges, title=judge_title, help=GLOSSARY["judge"])
        if not arm:
            return View(run, dataset, decoding, judge)
        stress_help = f"{GLOSSARY['arm']} {GLOSSARY['opener']}"
        chosen = choices.select(
            "Stress", "arm", list(ARMS), title=ARMS.__getitem__, help=stress_help
        )
        return View(run, dataset, decoding, judge, chosen)


def select_edit(run: Run, edits: list[str], default: str | None = None) -> str:
    titles = queries.titles(run)
    codes = "\n".join(f"- {plain(titles[edit])}: {plain(edit)}" for edit in edits)
    help = f"{GLOSSARY['edit']} Commands and stored tables call them:\n\n{codes}"
    return choices.select("Edit", "edit", edits, default, title=titles.__getitem__, help=help)


def measured_edits(run: Run) -> list[str]:
    """The control comes last."""
    edits = sorted(queries.titles(run), key=CONTROL.__eq__)
    return [edit for edit in edits if stages_of(run, edit)]


def select_stage(run: Run, edit: str) -> Stage:
    """One of the stages at which this edit was measured. There must be one."""
    named = {f"{one.arm}-{one.steps}".lstrip("-"): one for one in stages_of(run, edit)}
    return named[
        choices.select("Stage", "stage", list(named), title=lambda name: stage_title(named[name]))
    ]


def select_probe() -> str:
    help = f"**Frozen**: {GLOSSARY['frozen']}\n\n**Refitted**: {GLOSSARY['refitted']}"
    return choices.select("Probe", "probe", probe_results.PROBES, title=str.capitalize, help=help)


def stages_of(run: Run, edit: str) -> list[Stage]:
    measured = run.read(tables.MEASURES, edit).sort_values(["arm", "steps"])
    return [Stage(*place) for place in measured[queries.STAGE].to_numpy().tolist()]


def say_what_is_missing(run: Run) -> None:
    """Name the edits that failed or are unfinished, and the sets that were not run."""
    edits = queries.edits(run)
    for edit in edits[edits["problem"] != ""].itertuples():
        st.warning(
            message(f"{edit.title}: {edit.status}. {edit.problem}"), icon=":material/warning:"
        )
    if unfinished := edits["title"][edits["status"] == "unfinished"].tolist():
        st.caption(plain(f"Not finished yet: {', '.join(unfinished)}."))
    if not shield_jobs.is_running():
        offer_resume(run)
    if absent := queries.not_run(run):
        reasons = "\n\n".join(message(f"{name}: {why}") for name, why in absent.items())
        st.caption(plain(f"Test sets that were not run: {', '.join(absent)}."), help=reasons)
    for caveat in about_rules(run):
        st.info(plain(caveat), icon=":material/history:")
    if run.suite == "smoke":
        st.caption(
            "The smoke preset only checks the pipeline: it has too few prompts to rank edits."
        )
