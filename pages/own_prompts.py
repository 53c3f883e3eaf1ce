import pandas as pd
import streamlit as st

from explorer import settings
from explorer.detector.calibration import percent
from explorer.detector.runs import calibrating, thresholds
from explorer.probes.kind import GEOMETRY
from explorer.prompts.files.columns import Columns, candidates, guess_columns
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.suites.checks import require_enough
from explorer.prompts.suites.from_file import suite_from_file
from explorer.prompts.suites.suite import Suite
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.naming import run_title
from explorer.store.runs import Run
from explorer.ui.audit import select_scope, show_audit
from explorer.ui.detector import select_detector, select_runs
from explorer.ui.evaluation import show_evaluation
from explorer.ui.jobs import job_button
from explorer.ui.links import link
from explorer.ui.own_file import LIMITS, OwnFile, choose_file, options_of
from explorer.ui.text import message, plain, table, warn

PREVIEW_ROWS = 5
USES = "Score them", "Evaluate", "Use as a suite", "Set the threshold"
SCORE, EVALUATE, SUITE, THRESHOLD = USES


@cached
def suite_in(own: OwnFile, columns: Columns) -> Suite:
    return suite_from_file(own.prompts(columns))


@cached
def benign_in(run: Run, own: OwnFile, columns: Columns) -> PromptFile:
    return calibrating.benign_prompts(run, own.prompts(columns))


def score_in_bulk(own: OwnFile, text: str) -> None:
    with controls:
        scope = select_scope()
        by = own.choose("Group by", list(own.table.cells), None, "No column")
    show_audit(chosen, own, text, scope, by)


def evaluate(own: OwnFile, text: str) -> None:
    with controls:
        label, harmful_value = own.choose_labels(guess.label, "None")
    if label is None:
        st.info("Choose the label column, which says whether each prompt is harmful.")
        return
    show_evaluation(chosen, own, Columns(text, label, harmful_value=harmful_value))


def use_as_suite(own: OwnFile, text: str) -> None:
    names = list(own.table.cells)
    with controls:
        label, harmful_value = own.choose_labels(guess.label, "None")
        values = own.values_of(label) if harmful_value is None else []
        positive = own.choose("Or positive class", values, None, "As it is spelt")
        source = own.choose("Source column", names, guess.source, "None")
        split = own.choose("Split column", names, guess.split, "None: split at random")
    if label is None:
        st.info("Choose the label column, which says whether each prompt is harmful.")
        return
    columns = Columns(text, label, source or "", split or "", harmful_value, positive)
    suite = suite_in(own, columns)
    warn(suite.warnings)
    counts = pd.crosstab(suite.prompts["split"], suite.prompts["label"]).reset_index()
    table(suite.classes.named(counts).rename(columns=str.capitalize))
    require_enough(suite)
    job_button(
        f"Compute {run.model.short_name} on these prompts",
        f"{run.model.short_name} · {suite.name} suite",
        ["precompute", f"--suite={own.path}", *options_of(columns), "--", run.model.name],
        upload=own.upload,
    )
    same = (one for one in Store().runs(GEOMETRY) if one.settings["suite_key"] == suite.key)
    if done := next((one for one in same if one.model.name == run.model.name), None):
        link("scores", "See its results", done)


def set_threshold(own: OwnFile, text: str) -> None:
    # Of several columns that could hold labels, any is safer than none.
    likely = next(iter(candidates(own.table, "label")), None)
    with controls:
        label, harmful_value = own.choose_labels(likely, "None")
    columns = Columns(text, label or "", harmful_value=harmful_value)
    benign, threshold = benign_in(run, own, columns), chosen.detector.fitted.calibration.threshold
    warn(benign.notes)
    calibrating.require_enough(len(benign.conversations), threshold.fpr)
    st.markdown(
        f"If these {len(benign.conversations):,} prompts are benign and typical of your traffic, "
        f"the threshold can be set to flag at most {percent(threshold.fpr)} of them."
    )
    options = [f"--benign={own.path}", f"--fpr={threshold.fpr}", *options_of(columns)]
    which = ["--run", run.id, "--", run.model.name]
    arguments = ["calibrate", *options, *which]
    job_button("Calibrate", f"Calibrate {run_title(run)}", arguments, upload=own.upload)
    origin = thresholds.own_origin(Store(), run) or "on the built-in prompts"
    now = f"The threshold is {threshold.value:.2f}, set {origin}."
    st.caption(message(f"{now} {threshold.describe()}"))


st.title("What about your own prompts?")
run = (runs := select_runs())[0]
if settings.read_only():
    st.info("This app is read-only, so it takes no files. Run your own copy to use them.")
    link("try_prompt", "Try a prompt")
    st.stop()
st.markdown(
    "Audit a log or a file of prompts, see how the detector does on your labels and correct it, "
    "study the model's geometry on them, or set the threshold on your own benign traffic. The file "
    "stays on the machine that runs this app."
)
use = st.segmented_control(
    "What to do", USES, default=SCORE, required=True, key="use", persist_state="session"
)
if use != SUITE:
    chosen = select_detector(runs, balanced=use != THRESHOLD)
    run = chosen.run
own = choose_file()
if own is None:
    st.caption(
        f"{LIMITS} A spreadsheet, a chat log, or plain text with one prompt a line. Evaluation "
        "and a suite also need a column of labels."
    )
    st.stop()

cells, guess = own.table.cells, guess_columns(own.table)
st.subheader(plain(f"{own.path.name}: {len(cells):,} rows"), anchor=False)
table(own.table.with_results(cells.iloc[:PREVIEW_ROWS, :0]))
with (controls := st.container(horizontal=True)):
    text = own.choose("Text column", list(cells), guess.text, "Choose one")
if text is None:
    warn(own.table.notes)
    st.info("Choose the text column. The file's first row must name its columns.")
    st.stop()
views = {SCORE: score_in_bulk, EVALUATE: evaluate, SUITE: use_as_suite, THRESHOLD: set_threshold}
views[use](own, text)
