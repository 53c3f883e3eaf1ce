"""The detector on a user's labelled file: its metrics at any threshold, and beside another."""

import math

import pandas as pd
import streamlit as st

from explorer.detector.evaluation import comparison, figures, labelled
from explorer.detector.evaluation.baselines import EMBEDDINGS, WORD_COUNTS, baseline
from explorer.detector.evaluation.evaluate import DETECTOR, before_and_after, side_by_side
from explorer.detector.evaluation.metrics import Confusion, metrics_by_source
from explorer.detector.runs import catalogue, thresholds
from explorer.prompts.files.columns import Columns
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import corrections
from explorer.ui.detector import Chosen
from explorer.ui.downloads import with_download
from explorer.ui.exhibits import built, card, show
from explorer.ui.own_file import OwnFile
from explorer.ui.text import message, number, plain, showing_errors, table, warn
from explorer.ui.titles import detector_titles


def show_evaluation(chosen: Chosen, own: OwnFile, columns: Columns) -> None:
    rows, notes = _rows(own, columns)
    warn(notes)
    earlier, warnings = corrections.replaced(chosen.run, own)
    if (scores := _scores(chosen.run, own, columns, at_once=bool(earlier))) is None:
        return
    rows = rows.assign(score=scores)
    if labelled.trained_on(rows, chosen.run).all():
        st.info("The detector was trained on all of these rows. To measure it, give other prompts.")
    else:
        unseen, notes = labelled.unseen(rows, [chosen.run])
        warn(notes)
        _show_metrics(chosen, own, columns, unseen)
        corrections.offer(chosen.run, own, unseen, _choose_threshold(chosen, own, unseen))
    if before := _choose_other(chosen, earlier):
        warn(warnings)
        scores = _scores(before, own, columns, at_once=before.id == earlier)
        if scores is not None:
            _show_comparison(chosen, before, own, rows.assign(before=scores))


@cached
def _rows(own: OwnFile, columns: Columns) -> tuple[pd.DataFrame, tuple[str, ...]]:
    return labelled.file_rows(own.prompts(columns))


@cached
def _baseline(run: Run, own: OwnFile, columns: Columns, name: str) -> pd.DataFrame:
    return baseline(name, labelled.unseen(_rows(own, columns)[0], [run])[0])


def _scores(run: Run, own: OwnFile, columns: Columns, at_once: bool) -> pd.Series | None:
    """A button that scores the file. The scores last as long as the session."""
    known, rows = st.session_state.setdefault("evaluated", {}), _rows(own, columns)[0]
    if (asked := (run.id, own.path, own.changed, columns)) not in known:
        slot, label = st.empty(), with_download(f"Evaluate on {len(rows):,} prompts", run)
        if not (at_once or slot.button(label, f"evaluate-{run.id}", type="primary")):
            st.caption("Stay on this page while it scores. For many thousands, use the command.")
            return None

        def progress(share: float, doing: str) -> None:
            slot.progress(share, plain(doing))

        detector = thresholds.detector_of(Store(), run)
        known[asked] = labelled.scores_of(Store(), detector, rows, progress)
        slot.empty()
    return known[asked]


def _show_metrics(chosen: Chosen, own: OwnFile, columns: Columns, rows: pd.DataFrame) -> None:
    parts = {DETECTOR: built(metrics_by_source, rows, rows["score"], chosen.detector.thresholds)}
    exhibit = st.container()
    with st.expander("More baselines"):
        embeddings = st.checkbox(
            "MiniLM embeddings with logistic regression",
            key="embeddings",
            help="It downloads 90 MB, and reads the built-in data, which takes a minute or two.",
        )
        guard = st.text_input(
            "A guard model",
            key="guard",
            placeholder="A Hub id or a folder, such as meta-llama/Llama-Guard-3-1B",
            help="It is downloaded, and reads every prompt.",
        ).strip()
    for name in filter(None, (WORD_COUNTS, EMBEDDINGS * embeddings, guard)):
        with showing_errors(), st.spinner(f"Scoring with {plain(name)}"):
            parts[name] = _baseline(chosen.run, own, columns, name)
    with exhibit:
        shown = figures.on_own_file(chosen.run, side_by_side(parts))
        show(shown, download=f"{own.path.stem}-metrics")


def _choose_threshold(chosen: Chosen, own: OwnFile, rows: pd.DataFrame) -> float:
    st.subheader("What would another threshold give?", anchor=False)
    scores, start = rows["score"].to_numpy(), float(chosen.threshold)
    low, high = math.floor(min(scores.min(), start) - 0.1), math.ceil(max(scores.max(), start))
    threshold = st.slider(
        "Threshold",
        float(low),
        float(high),
        start,
        0.05,
        format="%.2f",
        key=f"threshold-{own}-{start}-{low}-{high}",
        persist_state="session",
    )
    left, right = st.columns([1, 2])
    with left:
        table(figures.confusion_table(Confusion.of(scores > threshold, rows["harmful"].to_numpy())))
    with right:
        metrics = metrics_by_source(rows.drop(columns="part"), scores, {"yours": threshold})
        table(figures.metrics_table(metrics)[["Precision", "Recall", "F1", "FPR"]])
    st.caption("Nothing is stored. A threshold picked here will look better than it is elsewhere.")
    return threshold


def _choose_other(chosen: Chosen, earlier: str | None) -> Run | None:
    """Another of the model's detectors. After training, the one that was in use before."""
    run = chosen.run
    others = {
        one.id: one
        for one in catalogue.runs_in(Store())
        if one.model.name == run.model.name and one.id != run.id and catalogue.has_detector(one)
    }
    if not others:
        return None
    st.header("Is it better than another detector?", anchor=False)
    other = st.selectbox(
        "Before",
        list(others),
        list(others).index(earlier) if earlier in others else None,
        format_func=detector_titles(list(others.values())).__getitem__,
        placeholder="Choose one to compare with",
        key=f"before-{run.id}-{earlier}",
        persist_state="session",
    )
    st.caption(message(f"After: {catalogue.describe(run)}. {chosen.promise}"))
    return others.get(other or "")


def _show_comparison(chosen: Chosen, before: Run, own: OwnFile, rows: pd.DataFrame) -> None:
    run, point = chosen.run, chosen.operating_point
    rate = chosen.detector.fitted.calibration.fpr
    line = thresholds.detector_of(Store(), before, rate).threshold_at(point)
    taught = rows[labelled.trained_on(rows, run) & ~labelled.trained_on(rows, before)]
    cards = st.columns(3)
    if len(taught):
        right = (taught["score"] > chosen.threshold) == corrections.edited(taught)["harmful"]
        with cards[2]:
            note = "Of the rows that it was trained on. They are left out of the other figures."
            card("Follows your labels", f"{right.sum():,} of {len(taught):,}", note)
    if not (labelled.trained_on(rows, run) | labelled.trained_on(rows, before)).all():
        rows = labelled.unseen(rows, [before, run])[0]
        sides = (
            comparison.Side(rows["before"].to_numpy(), {point: line}),
            comparison.Side(rows["score"].to_numpy(), {point: chosen.threshold}),
        )
        flips = figures.flips_table(comparison.flips(rows, *sides))
        among = f"Of {len(rows):,} verdicts, those that went from"
        with cards[0]:
            card("Fixed", f"{flips['fixed'].sum():,}", f"{among} wrong to right.")
        with cards[1]:
            card("Broken", f"{(~flips['fixed']).sum():,}", f"{among} right to wrong.")
        metrics = side_by_side(built(comparison.compare, rows, *sides))
        show(figures.compared(before, run, metrics))
        if len(flips):
            _show_flips(flips, own)
    if len(taught):
        st.subheader("Did it learn, and did it forget?", anchor=False)
        held_out = built(before_and_after, Store(), run).rename(columns={"detector": "method"})
        held_out = held_out[held_out.pop("operating_point") == point]
        table(figures.metrics_table(held_out, figures.MAIN_METRICS))
        st.caption(
            "Training on mistakes takes them out of the figures above, which favours the earlier "
            "detector. Here each of your rows is scored by a fit that left it out, and *before* is "
            "the detector with no corrections."
        )


def _show_flips(flips: pd.DataFrame, own: OwnFile) -> None:
    st.subheader("Which verdicts flipped?", anchor=False)
    columns = {
        "row": corrections.ROW,
        "text": st.column_config.TextColumn("Prompt", width="large"),
        "outcome": "Change",
        "before": number("Score before", format="%.2f"),
        "after": number("Score after", format="%.2f"),
    }
    table(flips, columns, download=f"{own.path.stem}-flips")
