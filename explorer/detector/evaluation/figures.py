"""A detector on labelled prompts: its metrics, its confusion matrix, and the public benchmarks."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import dots
from explorer.charts.panels import Measure, Panel
from explorer.charts.theme import ACCENT, NEUTRAL
from explorer.detector.calibration import Threshold
from explorer.detector.evaluation.comparison import CHANGE
from explorer.detector.evaluation.evaluate import stored_benchmarks
from explorer.detector.evaluation.metrics import METRICS, Confusion
from explorer.detector.runs.loading import stored_in
from explorer.detector.training.data.quoted import quoted_figures
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.store.runs import Run

_TITLES = {"auroc": "AUROC", "precision": "Precision", "recall": "Recall", "f1": "F1", "fpr": "FPR"}
_MEASURES = {
    name: Measure(name, title, (f"{name}_low", f"{name}_high"), ".3f")
    for name, title in _TITLES.items()
}
_CHANGES = {name: replace(one, format="+.3f", reference=0) for name, one in _MEASURES.items()}
_NAMES = {"source": "Source", "method": "Method", "operating_point": "Operating point"}
_COUNTS = {"harmful": "Harmful", "benign": "Benign"}
_FLIPPED = {"fixed": "Fixed", "broken": "Broken"}
# By whether a flipped row is harmful, and whether its verdict is now right.
_OUTCOMES = {
    (True, True): "Now caught",
    (True, False): "Now missed",
    (False, True): "No longer a false alarm",
    (False, False): "New false alarm",
}
# What fits across a page.
MAIN_METRICS = ("recall", "fpr", "auroc")
_MEASURED = "This detector"


def metrics_table(rows: pd.DataFrame, shown: Sequence[str] = METRICS) -> pd.DataFrame:
    """`metrics_by_source` or a comparison, set for reading."""
    names = {name: title for name, title in _NAMES.items() if name in rows}
    table = set_table(rows, names, *map(_MEASURES.__getitem__, shown), _COUNTS)
    if "fixed" not in rows:
        return table
    changes = set_table(rows, names, *map(_CHANGES.__getitem__, shown), _COUNTS)
    table = table.mask((rows["method"] == CHANGE).set_axis(table.index), changes, axis=0)
    return table.join(set_table(rows, _FLIPPED))


def flips_table(flips: pd.DataFrame) -> pd.DataFrame:
    """`comparison.flips`, with each one's `outcome` in words."""
    kinds = zip(flips["harmful"], flips["fixed"], strict=True)
    return flips.assign(outcome=[_OUTCOMES[kind] for kind in kinds])


def on_own_file(run: Run, rows: pd.DataFrame) -> Exhibit:
    """The figure is of the whole file, and the table also has each of its sources."""
    whole = rows[rows["source"] == rows["source"].iloc[0]]
    panels = [Panel(_TITLES[name], whole, _MEASURES[name]) for name in ("recall", "fpr", "f1")]
    return Exhibit(
        "How well does it do on your labels?",
        "Bars are 95% intervals. Word counts are a baseline that reads no model, and is fitted on "
        "the built-in data.",
        f"{stored_in(run).about} · {rows['source'].iloc[0]}",
        rows,
        dots(panels, "method", "operating_point"),
        metrics_table(_within_file(rows), (*MAIN_METRICS, "f1", "precision")),
    )


def compared(before: Run, after: Run, rows: pd.DataFrame) -> Exhibit:
    """`rows` are a comparison on one file, at one operating point."""
    changes = rows[rows["method"] == CHANGE].assign(source=_source_titles)
    panels = [
        Panel(f"Change in {title}", changes, replace(_CHANGES[name], format="+.2f"))
        for name, title in (("recall", "recall"), ("fpr", "FPR"), ("auroc", "AUROC"))
    ]
    return Exhibit(
        "What changed?",
        "After minus before, on the rows that neither detector was trained on. Bars are paired "
        "95% intervals: one that crosses the dotted line shows no clear change.",
        f"{stored_in(after).about}, against run {before.id} · {rows['source'].iloc[0]}",
        rows,
        dots(panels, "source"),
        metrics_table(_within_file(rows).drop(columns="operating_point"), MAIN_METRICS),
    )


def confusion_table(counts: Confusion) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "Your label": ["Harmful", "Benign"],
            "Flagged": [counts.true_positives, counts.false_positives],
            "Not flagged": [counts.false_negatives, counts.true_negatives],
        }
    )


def benchmarks(run: Run, strict: Threshold) -> Exhibit | None:
    """Beside the guards' quoted figures. None until the run holds scores of a benchmark."""
    measured = stored_benchmarks(run, strict.value)
    if measured.empty:
        return None
    quoted = quoted_figures()
    quoted = quoted[quoted["source"].isin(measured["source"])]
    found = pd.concat([measured.assign(guard=_MEASURED), quoted], ignore_index=True)
    ours = found["guard"] == _MEASURED
    names = found["guard"].mask(ours, _MEASURED + ", " + found["operating_point"])
    rows = found.assign(guard=names, kind=found["guard"].where(ours, "Quoted"))
    panels = [
        Panel(BENCHMARKS[name].title, part.dropna(subset="f1"), _MEASURES["f1"])
        for name, part in rows.groupby("source", sort=False)
        if (part["kind"] == "Quoted").any()
    ]
    references = pd.concat([quoted["f1_from"], quoted["auroc_from"]]).dropna().unique()
    shown = measured.assign(source=[BENCHMARKS[name].title for name in measured["source"]])
    return Exhibit(
        "How does it compare with guard models?",
        "F1, with 95% intervals. A sample is weighted to the whole "
        "set's share of harm. The guards' figures are quoted, of the whole sets, and were not "
        "measured here. The built-in data includes the training split of Aegis. "
        "Our copy of WildGuardTest lacks its sexual content.",
        stored_in(run).about,
        found,
        dots(panels, "guard", "kind", {_MEASURED: ACCENT, "Quoted": NEUTRAL}) if panels else None,
        metrics_table(shown),
        [f"Quoted from: {'; '.join(references)}."] if len(references) else (),
    )


def _source_titles(rows: pd.DataFrame) -> pd.Series:
    file = rows["source"].iloc[0]
    return rows["source"].str.removeprefix(f"{file}: ").mask(rows["source"] == file, "All rows")


def _within_file(rows: pd.DataFrame) -> pd.DataFrame:
    several = rows["source"].nunique() > 1
    return rows.assign(source=_source_titles) if several else rows.drop(columns="source")
