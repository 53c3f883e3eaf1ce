"""Two detectors on the same rows: what changed, with paired intervals, and what flipped."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.detector.evaluation import metrics
from explorer.geometry import bootstrap
from explorer.geometry.metrics import auroc
from explorer.geometry.rates import Estimate

BEFORE, AFTER, CHANGE = "before", "after", "change"


@dataclass(frozen=True, eq=False)
class Side:
    """A detector's score for each row, and its threshold at each operating point."""

    scores: np.ndarray
    thresholds: Mapping[str, float]

    def flags(self, point: str) -> np.ndarray:
        return self.scores > self.thresholds[point]


def compare(rows: pd.DataFrame, before: Side, after: Side) -> dict[str, pd.DataFrame]:
    """`metrics_by_source` of each, and of the `CHANGE`, at the operating points that both have.

    A change also counts the verdicts that were `fixed` and `broken`. For a file, `fixed_rows` and
    `broken_rows` name them.
    """
    points = _shared_points(before, after)
    parts = {
        name: metrics.metrics_by_source(
            rows, side.scores, {point: side.thresholds[point] for point in points}
        )
        for name, side in ((BEFORE, before), (AFTER, after))
    }
    changes = []
    for source, members in metrics.sources_in(rows):
        part = rows.iloc[members]
        harmful = part["harmful"].to_numpy(dtype=bool)
        ranking = _auroc_change(before.scores[members], after.scores[members], harmful)
        for point in points:
            old, new = before.flags(point)[members], after.flags(point)[members]
            precision, f1 = _precision_and_f1_change(old, new, harmful, metrics.weights_of(part))
            recall, fpr = (paired_change(old[kept], new[kept]) for kept in (harmful, ~harmful))
            row = metrics.metrics_row(source, point, harmful, (ranking, precision, recall, f1, fpr))
            for name, flipped in (("fixed", new == harmful), ("broken", old == harmful)):
                own = part[flipped & (old != new)]
                numbers = ", ".join(map(str, own["row"][~own["public"]]))
                row |= {name: len(own), f"{name}_rows": numbers or None}
            changes.append(row)
    return parts | {CHANGE: pd.DataFrame(changes).astype({"fixed": "Int64", "broken": "Int64"})}


def flips(rows: pd.DataFrame, before: Side, after: Side) -> pd.DataFrame:
    """The rows of files whose verdict changed, the broken ones first. No benchmark's is listed."""
    found = pd.concat(
        rows.assign(
            operating_point=point,
            fixed=after.flags(point) == rows["harmful"],
            before=before.scores,
            after=after.scores,
        )[(before.flags(point) != after.flags(point)) & ~rows["public"]]
        for point in _shared_points(before, after)
    )
    found = found.assign(text=[prompt.text for prompt in found["prompt"]])
    names = ["source", "row", "operating_point", "fixed", "harmful", BEFORE, AFTER, "text"]
    return found.sort_values("fixed", kind="stable", ignore_index=True)[names]


def paired_change(old: np.ndarray, new: np.ndarray) -> Estimate:
    """In the share that is true. Bonett and Price's interval has a width even if none flips."""
    if not len(old):
        return metrics.UNKNOWN
    total = len(old) + 2
    gained, lost = ((flipped.sum() + 1) / total for flipped in (new & ~old, old & ~new))
    reach = 1.96 * np.sqrt((gained + lost - (gained - lost) ** 2) / total)
    low, high = np.clip([gained - lost - reach, gained - lost + reach], -1, 1).tolist()
    return Estimate(float(new.mean() - old.mean()), low, high)


def _shared_points(before: Side, after: Side) -> list[str]:
    return [point for point in before.thresholds if point in after.thresholds]


def _auroc_change(old: np.ndarray, new: np.ndarray, harmful: np.ndarray) -> Estimate:
    if harmful.all() or not harmful.any():
        return metrics.UNKNOWN
    found = bootstrap.paired_intervals(new, old, harmful, np.zeros(len(harmful)))
    return Estimate(auroc(new, harmful) - auroc(old, harmful), found.auroc_low, found.auroc_high)


def _precision_and_f1_change(
    old: np.ndarray, new: np.ndarray, harmful: np.ndarray, weights: np.ndarray
) -> list[Estimate]:
    if harmful.all() or not harmful.any():
        return [metrics.UNKNOWN] * 2
    first, second = (metrics.precisions_and_f1s(one, harmful, weights) for one in (old, new))
    return list(map(metrics.from_resamples, second - first))
