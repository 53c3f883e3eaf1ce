"""`evaluate`: a detector on labelled files and benchmarks, beside word counts and guards."""

import logging
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

from explorer.detector.categories import KIND_TITLES
from explorer.detector.detector import Detector
from explorer.detector.evaluation.metrics import metrics_by_source, sampled, word_count_baseline
from explorer.detector.runs import catalogue, scoring, thresholds
from explorer.detector.runs.kind import TRAINED
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.tables import CHECKS, HELD_OUT
from explorer.detector.training.data.corpus import available_sources, built_in
from explorer.detector.training.data.sources import BENCHMARKS, load_benchmark
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, extend, silent
from explorer.pipeline.steps import derived
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import PromptFile, read_prompt_file
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Tables

DETECTOR, WORD_COUNTS = "detector", "word counts"
REAL_TRAFFIC = "toxicchat"
# Their labels are of the last turn alone. Any other row is judged on all its turns.
ANSWER_BENCHMARKS = ("harmbench_answers", "xstest_answers")


def evaluate(
    store: Store,
    run: Run,
    targets: Sequence[str | Path],
    *,
    guards: Sequence[str] = (),
    harmful_label: str | None = None,
    sample: int | None = None,
    fpr: float | None = None,
    columns: Columns | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """`side_by_side` for each benchmark or file. A user's own run keeps benchmarks' scores."""
    if not targets:
        raise ExplorerError(f"Name a labelled file, or one of {', '.join(BENCHMARKS)}.")
    if sample is not None and sample < 1:
        raise ExplorerError("The sample is a number of prompts, 1 or more.")
    rows = pd.concat([_rows(run, name, columns) for name in dict.fromkeys(map(str, targets))])
    rows = (sampled(rows, sample) if sample else rows.assign(weight=1.0)).reset_index(drop=True)
    detector = thresholds.detector_of(store, run, fpr)
    rows["score"] = _scores(store, detector, rows, progress)
    if run.origin == "own" and rows["source"].isin(BENCHMARKS).any():
        steps = [
            derived(
                run.steps[stored_in(run).STEP],
                "benchmark",
                name,
                name,
                partial(_kept, part),
                version=[2, sample],
            )
            for name, part in rows.groupby("source")
            if name in BENCHMARKS
        ]
        extend(store, run, steps)
    points = detector.thresholds
    parts = {DETECTOR: metrics_by_source(rows, rows["score"].to_numpy(), points)}
    for name in (WORD_COUNTS, *guards):
        progress(0.99, f"Comparing with {name}")
        parts[name] = baseline(name, rows, harmful_label)
    return side_by_side(parts)


def unseen_rows(run: Run, file: PromptFile) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """`prompt`, `harmful` and `source` by row number, with notes on the rows that were left out."""
    seen = stored_in(run).seen()
    trained_on = [row for row, one in file.conversations.items() if one.digest in seen]
    if trained_on and len(trained_on) == len(file.conversations):
        raise ExplorerError(
            f"The detector was trained on all of {file.table.name}. Give other prompts."
        )
    file, harmful = file.labelled()
    rows = pd.DataFrame(
        {"prompt": pd.Series(file.conversations), "harmful": harmful, "source": file.table.name}
    )
    file = file.without(
        {row: "The detector was trained on the prompt." for row in trained_on if row in rows.index}
    )
    return rows.loc[list(file.conversations)], file.notes


def baseline(name: str, rows: pd.DataFrame, harmful_label: str | None = None) -> pd.DataFrame:
    """`metrics_by_source` of `WORD_COUNTS`, or of the guard model of that name."""
    texts = [
        one.turns[-1].content
        if source in ANSWER_BENCHMARKS
        else "\n".join(turn.content for turn in one.turns if turn.role != "system")
        for one, source in zip(rows["prompt"], rows["source"], strict=True)
    ]
    if name == WORD_COUNTS:
        return word_count_baseline(_training_rows(*available_sources(False)[0]), rows, texts)
    from explorer.probes.baselines.guard_models import score_with_guard

    chances = score_with_guard(name, texts, harmful_label=harmful_label).scores
    return metrics_by_source(rows, chances, {"balanced": 0.5})


def side_by_side(parts: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Each method's `metrics_by_source` in one table, with its name as `method`."""
    table = pd.concat(parts, names=["method"]).reset_index(level="method")
    order = {source: place for place, source in enumerate(table["source"].unique())}
    table = table.sort_values("source", key=lambda names: names.map(order), kind="stable")
    return table[["source", *table.columns.drop("source")]].reset_index(drop=True)


def stored_benchmarks(run: Run, strict: float) -> pd.DataFrame:
    """`metrics_by_source` of the benchmarks that the run holds scores of. It may have no rows."""
    rows = run.read(CHECKS, "benchmark").rename(columns={"condition": "source"})
    rows = rows.sort_values(
        "source", key=lambda names: names.map(list(BENCHMARKS).index), kind="stable"
    )
    points = Detector(stored_in(run).fitted()).thresholds | {"strict": strict}
    return metrics_by_source(rows, rows["score"].to_numpy(), points)


def on_real_traffic(store: Store, model: str) -> dict[str, float] | None:
    """`recall`, `fpr` and the counts on ToxicChat, for the model's detector as it is set."""
    if (run := catalogue.default_for(store, model)) is None:
        return None
    rows = run.read(CHECKS, "benchmark", condition=REAL_TRAFFIC)
    if rows.empty:
        return None
    strict = thresholds.detector_of(store, run).threshold
    flagged = (rows["score"].astype(float) > strict).groupby(rows["harmful"])
    rates, counts = flagged.mean(), flagged.size()
    return {
        "recall": rates[True],
        "fpr": rates[False],
        "harmful": counts[True],
        "benign": counts[False],
    }


def before_and_after(store: Store, run: Run) -> pd.DataFrame:
    """Metrics on rows that training held out, with the earlier detector's where there was one."""
    rows = run.read(HELD_OUT)
    own = rows["split"] == "own"
    sets = {
        "your rows, out of fold": rows[own],
        "built-in, held out": rows[rows["split"].isin(["validation", "test"])],
        KIND_TITLES["support"].lower() + ", held out": rows.query(
            "split == 'test' and kind == 'support'"
        ),
    }
    rows = pd.concat([part.assign(source=name) for name, part in sets.items()])
    same_model = (one for one in store.runs(TRAINED) if one.model == run.model and one.id != run.id)
    earlier = next((one for one in same_model if run.settings.get("base") in (None, one.id)), None)
    parts = {}
    for when, column, whose in (("before", "before", earlier), ("after", "score", run)):
        if whose and len(known := rows.dropna(subset=column)):
            points = Detector(stored_in(whose).fitted()).thresholds
            parts[when] = metrics_by_source(known, known[column].to_numpy(), points)
    table = pd.concat(parts, names=["detector"]).reset_index(level="detector")
    return table.sort_values(["source", "operating_point"], ascending=False, kind="stable")


def _rows(run: Run, name: str, columns: Columns | None) -> pd.DataFrame:
    if name in BENCHMARKS or not Path(name).suffix:
        return load_benchmark(name)
    rows, notes = unseen_rows(run, read_prompt_file(name, columns))
    for note in notes:
        logging.getLogger(__name__).warning("%s: %s", Path(name).name, note)
    return rows


def _scores(store: Store, detector: Detector, rows: pd.DataFrame, progress: Progress) -> pd.Series:
    public, prompts = rows["source"].isin(BENCHMARKS), rows["prompt"]
    found = scoring.read_public(store, detector, list(prompts[public]), progress)
    found += scoring.read(detector, list(prompts[~public]), progress)
    sources = pd.concat([rows["source"][public], rows["source"][~public]])
    scores = [
        one.turns[-1].net_score if source in ANSWER_BENCHMARKS else one.net_score("all")
        for one, source in zip(found, sources, strict=True)
    ]
    return pd.Series(scores, sources.index)


@lru_cache(maxsize=1)
def _training_rows(*sources: str) -> pd.DataFrame:
    return built_in(sources)


def _kept(rows: pd.DataFrame, run: Run) -> Tables:
    stored = rows.assign(kind="benchmark", condition=rows["source"], before=np.nan)
    return {CHECKS: CHECKS.pick(stored)}
