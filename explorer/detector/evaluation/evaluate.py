"""`evaluate`: a detector on labelled files and benchmarks, beside baselines or a second one."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from explorer.detector.categories import KIND_TITLES
from explorer.detector.detector import Detector
from explorer.detector.evaluation import comparison
from explorer.detector.evaluation.baselines import EMBEDDINGS, WORD_COUNTS, baseline
from explorer.detector.evaluation.labelled import labelled_rows, scores_of
from explorer.detector.evaluation.metrics import metrics_by_source
from explorer.detector.runs import catalogue, thresholds
from explorer.detector.runs.kind import TRAINED
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.tables import CHECKS, HELD_OUT
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, extend, silent
from explorer.pipeline.steps import derived
from explorer.prompts.files.columns import Columns
from explorer.store.folder import Store, is_called
from explorer.store.runs import Run
from explorer.store.tables import Tables

DETECTOR = "detector"
REAL_TRAFFIC = "toxicchat"


class Evaluation(NamedTuple):
    """`metrics` are `side_by_side`. Only a comparison has `flips`."""

    metrics: pd.DataFrame
    flips: pd.DataFrame | None


def find_runs(store: Store, model: str, suite: str | None, ids: Sequence[str]) -> list[Run]:
    """The model's detector, or the two that `ids` name. One of those may be another model's."""
    if not ids[1:]:
        return [catalogue.find(store, model, suite, next(iter(ids), None))]
    if len(ids) > 2 or ids[0] == ids[1]:
        raise ExplorerError("A comparison takes two different runs.", flags="--run")
    known = {run.id: run for run in catalogue.runs_in(store) if catalogue.has_detector(run)}
    if unknown := next((one for one in ids if one not in known), None):
        raise ExplorerError(f"No detector has the id {unknown}. `harm-explorer runs` lists them.")
    if not any(is_called(known[one], model) for one in ids):
        raise ExplorerError(f"Neither run is of {model}.")
    return [known[one] for one in ids]


def evaluate(
    store: Store,
    runs: Sequence[Run],
    targets: Sequence[str | Path],
    *,
    guards: Sequence[str] = (),
    embeddings: bool = False,
    harmful_label: str | None = None,
    sample: int | None = None,
    fpr: float | None = None,
    columns: Columns | None = None,
    progress: Progress = silent,
) -> Evaluation:
    """One detector beside word counts, or two compared. An own run keeps benchmarks' scores."""
    rows, sides = labelled_rows(runs, targets, sample, columns), []
    for run in runs:
        detector = thresholds.detector_of(store, run, fpr)
        scores = scores_of(store, detector, rows, progress)
        if run.origin == "own" and rows["public"].any():
            _keep_benchmarks(store, run, rows.assign(score=scores)[rows["public"]], sample)
        sides.append(comparison.Side(scores.to_numpy(), detector.thresholds))
    others = [*[EMBEDDINGS] * embeddings, *guards]
    if sides[1:]:
        parts, flips = comparison.compare(rows, *sides), comparison.flips(rows, *sides)
    else:
        parts = {DETECTOR: metrics_by_source(rows, sides[0].scores, sides[0].thresholds)}
        flips, others = None, [WORD_COUNTS, *others]
    for name in others:
        progress(0.99, f"Comparing with {name}")
        parts[name] = baseline(name, rows, harmful_label)
    return Evaluation(side_by_side(parts), flips)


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


def _keep_benchmarks(store: Store, run: Run, rows: pd.DataFrame, sample: int | None) -> None:
    fitting = run.steps[stored_in(run).STEP]
    steps = [
        derived(fitting, "benchmark", name, name, partial(_kept, part), version=[2, sample])
        for name, part in rows.groupby("source")
    ]
    extend(store, run, steps)


def _kept(rows: pd.DataFrame, run: Run) -> Tables:
    stored = rows.assign(kind="benchmark", condition=rows["source"], before=np.nan)
    return {CHECKS: CHECKS.pick(stored)}
