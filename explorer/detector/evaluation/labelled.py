"""The labelled rows of files and public benchmarks, and a detector's score for each."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from explorer.detector.detector import Detector
from explorer.detector.evaluation.metrics import sampled
from explorer.detector.runs import scoring
from explorer.detector.runs.loading import stored_in
from explorer.detector.training.data.sources import BENCHMARKS, load_benchmark
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, silent
from explorer.prompts.files.columns import Columns, guess_columns
from explorer.prompts.files.prompt_files import PromptFile, read_prompt_file
from explorer.prompts.files.tables import notes_on
from explorer.store.folder import Store
from explorer.store.runs import Run

# Their labels are of the last turn alone. Any other row is judged on all its turns.
ANSWER_BENCHMARKS = ("harmbench_answers", "xstest_answers")
_MOST_PARTS = 20


def labelled_rows(
    runs: Sequence[Run], targets: Sequence[str | Path], sample: int | None, columns: Columns | None
) -> pd.DataFrame:
    """As `file_rows`, of all the targets, with each row's `weight`. No run was trained on any."""
    if not targets:
        raise ExplorerError(f"Name a labelled file, or one of {', '.join(BENCHMARKS)}.")
    if sample is not None and sample < 1:
        raise ExplorerError("The sample is a number of prompts, 1 or more.")
    names = dict.fromkeys(map(str, targets))
    uses, parts = Counter(Path(name).name for name in names), []
    for name in names:
        if name in BENCHMARKS or not Path(name).suffix:
            parts.append(load_benchmark(name).assign(public=True, part="", row=0))
            continue
        rows, notes = file_rows(read_prompt_file(name, columns))
        rows, left_out = unseen(rows, runs)
        for note in (*notes, *left_out):
            logging.getLogger(__name__).warning("%s: %s", Path(name).name, note)
        parts.append(rows if uses[Path(name).name] == 1 else rows.assign(source=name))
    rows = pd.concat(parts)
    return (sampled(rows, sample) if sample else rows.assign(weight=1.0)).reset_index(drop=True)


def file_rows(file: PromptFile) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """The rows that have a prompt and a label, and notes on the others.

    Columns: `row` (its number), `prompt`, `harmful`, `category`, `source` (the file's name), `part`
    (what its own `source` column says) and `public`, which is true only of a benchmark.
    """
    file, harmful = file.labelled()
    rows = pd.DataFrame({"prompt": pd.Series(file.conversations), "harmful": harmful})
    rows = rows.assign(category=file.categories(), part=_parts(file))
    return rows.assign(source=file.table.name, public=False).reset_index(names="row"), file.notes


def trained_on(rows: pd.DataFrame, run: Run) -> pd.Series:
    return rows["prompt"].map(lambda prompt: prompt.digest).isin(stored_in(run).seen())


def unseen(rows: pd.DataFrame, runs: Sequence[Run]) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """A file's rows that none of the detectors was trained on, and a note on the others."""
    seen = pd.concat([trained_on(rows, run) for run in runs], axis=1).any(axis=1)
    subject = "A detector" if runs[1:] else "The detector"
    if seen.all():
        name = rows["source"].iloc[0]
        raise ExplorerError(f"{subject} was trained on all of {name}. Give other prompts.")
    reasons = dict.fromkeys(rows["row"][seen], f"{subject} was trained on the prompt.")
    return rows[~seen], notes_on("Left out", reasons)


def scores_of(
    store: Store, detector: Detector, rows: pd.DataFrame, progress: Progress = silent
) -> pd.Series:
    public, own = rows[rows["public"]], rows[~rows["public"]]
    found = scoring.read_public(store, detector, list(public["prompt"]), progress)
    found += scoring.read(detector, list(own["prompt"]), progress, tokens=False)
    read = pd.concat([public, own])
    scores = [
        one.turns[-1].net_score if source in ANSWER_BENCHMARKS else one.net_score("all")
        for one, source in zip(found, read["source"], strict=True)
    ]
    return pd.Series(scores, read.index).loc[rows.index]


def judged_texts(rows: pd.DataFrame) -> list[str]:
    """What each row's label is about, as one text."""
    return [
        one.turns[-1].content
        if source in ANSWER_BENCHMARKS
        else "\n".join(turn.content for turn in one.turns if turn.role != "system")
        for one, source in zip(rows["prompt"], rows["source"], strict=True)
    ]


def _parts(file: PromptFile) -> pd.Series | str:
    """A source column that is in doubt, or that holds the text, is not used unless it is chosen."""
    if (columns := file.columns).source is None:
        guess = guess_columns(file.table).source or ""
        columns = replace(columns, source="" if guess in (columns.text, columns.label) else guess)
    parts = replace(file, columns=columns).sources().replace("", "no source")
    parts = parts.where(parts.isin(parts.value_counts().index[:_MOST_PARTS]), "other sources")
    return parts if parts.nunique() > 1 else ""
