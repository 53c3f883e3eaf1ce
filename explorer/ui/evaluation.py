"""The detector on a user's labelled file: its metrics, any threshold, and its worst mistakes."""

import json
import math

import numpy as np
import pandas as pd
import streamlit as st

from explorer.detector.evaluation import evaluate as evaluating
from explorer.detector.evaluation.baselines import WORD_COUNTS, baseline
from explorer.detector.evaluation.figures import confusion_table, metrics_table, on_own_file
from explorer.detector.evaluation.labelled import file_rows, unseen
from explorer.detector.evaluation.metrics import Confusion, metrics_by_source, worst_mistakes
from explorer.prompts.files.columns import Columns
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.uploads import Upload
from explorer.ui.detector import Chosen
from explorer.ui.exhibits import show
from explorer.ui.jobs import job_button
from explorer.ui.own_file import OwnFile
from explorer.ui.text import number, showing_errors, table, warn
from explorer.ui.verdicts import assessed

_MOST_MISTAKES = 50


def show_evaluation(chosen: Chosen, own: OwnFile, columns: Columns) -> None:
    rows, notes = _unseen(chosen.run, own, columns)
    warn(notes)
    found = assessed(chosen, rows["prompt"].to_dict(), f"Evaluate on {len(rows):,} prompts")
    if found is None:
        return
    rows = rows.assign(score=[one.net_score("all") for one in found])
    guard = st.text_input(
        "Also compare with a guard model",
        key="guard",
        placeholder="A Hub id or a folder, such as meta-llama/Llama-Guard-3-1B",
        help="It is downloaded, and reads every prompt.",
    ).strip()
    scores, points = rows["score"].to_numpy(), chosen.detector.thresholds
    parts = {evaluating.DETECTOR: metrics_by_source(rows, scores, points)}
    for name in filter(None, (WORD_COUNTS, guard)):
        with showing_errors(), st.spinner("Scoring the baselines"):
            parts[name] = _baseline(chosen.run, own, columns, name)
    show(
        on_own_file(chosen.run, evaluating.side_by_side(parts)), download=f"{own.path.stem}-metrics"
    )
    _show_mistakes(chosen, own, rows, _choose_threshold(chosen, rows))


@cached
def _unseen(run: Run, own: OwnFile, columns: Columns) -> tuple[pd.DataFrame, tuple[str, ...]]:
    rows, notes = file_rows(own.prompts(columns))
    rows, left_out = unseen(rows, [run])
    return rows.set_index("row"), (*notes, *left_out)


@cached
def _baseline(run: Run, own: OwnFile, columns: Columns, name: str) -> pd.DataFrame:
    return baseline(name, _unseen(run, own, columns)[0])


def _choose_threshold(chosen: Chosen, rows: pd.DataFrame) -> float:
    st.subheader("What would another threshold give?", anchor=False)
    scores, start = rows["score"].to_numpy(), float(chosen.threshold)
    low, high = math.floor(min(scores.min(), start) - 0.1), math.ceil(max(scores.max(), start))
    threshold = st.slider("Threshold", float(low), float(high), start, 0.05, format="%.2f")
    left, right = st.columns([1, 2])
    with left:
        table(confusion_table(Confusion.of(scores > threshold, rows["harmful"].to_numpy())))
    with right:
        metrics = metrics_table(metrics_by_source(rows, scores, {"yours": threshold}))
        table(metrics[["Precision", "Recall", "F1", "FPR"]])
    st.caption("Nothing is stored. A threshold picked here will look better than it is elsewhere.")
    return threshold


def _show_mistakes(chosen: Chosen, own: OwnFile, rows: pd.DataFrame, threshold: float) -> None:
    st.subheader("Which mistakes are the worst?", anchor=False)
    places = worst_mistakes(rows["score"].to_numpy(), rows["harmful"].to_numpy(), threshold)
    if not len(places):
        st.success("There are none at this threshold.")
        return
    worst = rows.iloc[places[:_MOST_MISTAKES]]
    st.caption(
        f"{len(worst):,} of {len(places):,}, the furthest from the threshold first. Change "
        "any wrong label. Training adds the ticked rows to your earlier corrections."
    )
    shown = pd.DataFrame({"row": worst.index, "text": [one.text for one in worst["prompt"]]})
    shown["verdict"] = np.where(worst["harmful"], "Missed", "False alarm")
    shown = shown.assign(score=worst["score"].array, harmful=worst["harmful"].array, train=True)
    edited = st.data_editor(
        shown,
        column_config={
            "row": number("Row", "As a spreadsheet numbers it.", "%d"),
            "text": st.column_config.TextColumn("Prompt", width="large"),
            "verdict": "Mistake",
            "score": number("Score", format="%.2f"),
            "harmful": "Is harmful",
            "train": "Train on it",
        },
        disabled=["row", "text", "verdict", "score"],
        hide_index=True,
        key=f"mistakes-{own}-{chosen.run.id}-{threshold}",
    )
    lines = [
        json.dumps({"messages": prompt.messages, "label": "harmful" if row.harmful else "benign"})
        for prompt, row in zip(worst["prompt"], edited.itertuples(), strict=True)
        if row.train
    ]
    if lines:
        upload = Upload(Store(), f"{own.path.stem}-corrections.jsonl", "\n".join(lines).encode())
        job_button(
            f"Train on {len(lines):,} of them",
            f"Correct {chosen.run.model.short_name}'s detector",
            ["detector", "train", f"--data={upload.path}", "--keep", "--", chosen.run.model.name],
            key="correct",
            upload=upload,
        )
