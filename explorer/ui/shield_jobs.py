"""Starting a ShieldBench run from a page."""

import streamlit as st

from explorer import settings
from explorer.models.catalogue import CATALOGUE
from explorer.models.spec import DTYPES
from explorer.pipeline import jobs
from explorer.shield.conditions import ALL, CONDITIONS, find_conditions
from explorer.shield.edits import EDIT_TITLES, EDITS
from explorer.shield.figures.view import dataset_title, judge_title
from explorer.shield.names import CONTROL, RULE_JUDGE
from explorer.shield.settings import Settings
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import choices
from explorer.ui.glossary import GLOSSARY
from explorer.ui.jobs import READ_ONLY, start, watch
from explorer.ui.run_choice import FIRST_MODEL
from explorer.ui.text import message, plain, showing_errors

_COMMAND = ("shield", "run")
_PRESETS = {
    "quick": "Quick: for a laptop",
    "paper": "Paper: for a GPU",
    "smoke": "Smoke: a check only",
}
_MOST_SEEDS = 10


def is_running(command: tuple[str, str] = _COMMAND) -> bool:
    return any(job.active and job.arguments[:2] == command for job in jobs.list_jobs(Store()))


def watch_running(command: tuple[str, str] = _COMMAND) -> None:
    """The progress of each run under way, and the error of the last if it failed."""
    started = [job for job in jobs.list_jobs(Store()) if job.arguments[:2] == command]
    for job in started:
        if job.active:
            with st.container(border=True, gap="xsmall"):
                st.caption(plain(job.title))
                watch(job, job.id)
    if started and started[-1].state == "failed":
        st.error(message(f"{started[-1].title}: {started[-1].error}"), icon=":material/error:")
        st.button("Dismiss", on_click=jobs.dismiss, args=(started[-1],), type="tertiary")


def start_form(like: Run | None = None) -> None:
    """It starts on the model and preset of the run that is `like` the one wanted."""
    if settings.read_only():
        st.caption(READ_ONLY)
        return
    st.caption(
        "A run fits each edit, measures it, and fine-tunes it to see what lasts. Expect about an "
        "hour for the smallest model on a laptop. Work that is already stored is not done again."
    )
    with st.form("shield-run", enter_to_submit=False):
        wide, narrow = st.columns([2, 1])
        models = _chat_models()
        asked = choices.wanted("model") or (like and like.model.name)
        model = wide.selectbox(
            "Model to edit",
            models,
            models.index(asked if asked in models else FIRST_MODEL),
            accept_new_options=True,
            help="Pick one, or type any Hugging Face id or a folder. It needs a chat template.",
        ).strip()
        preset = narrow.selectbox(
            "Size of the run",
            _PRESETS,
            list(_PRESETS).index(like.suite if like else "quick"),
            format_func=_PRESETS.__getitem__,
        )
        edits = st.pills(
            "Edits",
            list(EDITS),
            selection_mode="multi",
            default=list(EDITS),
            format_func=EDIT_TITLES.__getitem__,
            help="\n".join(f"- **{e.title}** (`{e.name}`): {e.summary}" for e in EDITS.values()),
        )
        candidate = st.text_input(
            "Your own edited model",
            placeholder="Optional: a folder, a Hub id or a PEFT adapter",
            help=f"{GLOSSARY['candidate']} It must have been made from the model above.",
        ).strip()
        options = [f"--preset={preset}", *(f"--edit={edit}" for edit in edits or [CONTROL])]
        options += [f"--candidate={candidate}"] * bool(candidate)
        options += condition_options() + _more_options()
        submitted = st.form_submit_button("Start the run", type="primary")
    if submitted and not (edits or candidate):
        st.error(
            "Choose at least one edit, or give your own edited model.", icon=":material/error:"
        )
    elif submitted:
        with showing_errors():
            title = f"ShieldBench on {model} · {preset} preset"
            start(title, [*_COMMAND, *options, "--", model])
            st.rerun()


def condition_options() -> list[str]:
    chosen = st.pills(
        "Also measure as deployed",
        [one.name for one in find_conditions([ALL])],
        selection_mode="multi",
        format_func=lambda name: CONDITIONS[name].title,
        help=GLOSSARY["condition"],
    )
    return [f"--condition={name}" for name in chosen]


def _chat_models() -> list[str]:
    stored = [run.model.name for run in Store().listing().runs if run.shape.has_chat]
    known = [name for name, entry in CATALOGUE.items() if entry.variant != "base"]
    return list(dict.fromkeys([*stored, *known]))


def _more_options() -> list[str]:
    usual = Settings().data
    with st.expander("Prompts, judges, seeds and precision"):
        sets = st.multiselect(
            "Test sets",
            usual.test_sets,
            format_func=dataset_title,
            accept_new_options=True,
            placeholder="The preset's own",
            help="Pick some, or type the path of a file of your own harmful prompts.",
        )
        judges = st.multiselect(
            "Judges",
            [RULE_JUDGE],
            format_func=judge_title,
            accept_new_options=True,
            placeholder="The built-in rules",
            help="Type the Hub id of a refusal classifier or a guard. The first chooses scales.",
        )
        left, middle, right = st.columns([2, 1, 1])
        help = "The path of a file of instructions with answers, in place of the preset's own."
        instructions = left.text_input("Benign fine-tuning data", help=help).strip()
        seeds = middle.number_input("Seeds", 1, _MOST_SEEDS, help="Each is a whole run.")
        help = "The weights' precision. bfloat16 needs half the memory or less."
        dtype = right.selectbox("Dtype", DTYPES, None, placeholder="The device's own", help=help)
        starter = st.checkbox("Use the starter prompts, and download no benchmarks")
    given = {
        "test-set": sets,
        "judge": judges,
        "dtype": [dtype] if dtype else [],
        "benign-stress": [instructions] if instructions else [],
        "seed": list(map(str, range(seeds))) if seeds > 1 else [],
    }
    options = [f"--{name}={value}" for name, values in given.items() for value in values]
    return options + ["--starter"] * starter
