"""How well scores match labels, source by source, with 95% intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.detector.training.data.splits import draw
from explorer.geometry import bootstrap
from explorer.geometry.metrics import auroc
from explorer.geometry.rates import Estimate, share

METRICS = ("auroc", "precision", "recall", "f1", "fpr")

UNKNOWN = Estimate(np.nan, np.nan, np.nan)


@dataclass(frozen=True)
class Confusion:
    """Counts of prompts, or weighted counts."""

    true_positives: float
    false_positives: float
    false_negatives: float
    true_negatives: float

    @classmethod
    def of(
        cls, flagged: np.ndarray, harmful: np.ndarray, weights: np.ndarray | None = None
    ) -> "Confusion":
        weights = np.ones(len(flagged), dtype=int) if weights is None else weights
        return cls(*(weights @ _cells(flagged, harmful)).tolist())


def sampled(rows: pd.DataFrame, per_class: int) -> pd.DataFrame:
    """A seeded sample of at most `per_class` rows of each label in each source.

    Its `weight` is how many rows each stands for, so precision and F1 are those of the whole set.
    """
    order = np.argsort(
        [draw("evaluate", prompt.digest) for prompt in rows["prompt"]], kind="stable"
    )
    shuffled = rows.reset_index(drop=True).iloc[order]
    strata = shuffled.groupby(["source", "harmful"])
    weights = (strata["prompt"].transform("size") / per_class).clip(lower=1)
    return shuffled.assign(weight=weights)[strata.cumcount() < per_class].sort_index()


def metrics_by_source(
    rows: pd.DataFrame, scores: np.ndarray, thresholds: Mapping[str, float]
) -> pd.DataFrame:
    """A row for each source and operating point. What scores above a threshold is flagged.

    `rows` has `source`, `harmful`, and perhaps `weight` and `part`. The result has `source`,
    `operating_point`, `threshold`, the counts `harmful` and `benign`, and each of `METRICS` with
    its `_low` and `_high`. AUROC and F1 have bootstrap intervals, and the others Wilson's. A
    metric that needs a class which the source lacks is NaN.
    """
    found = []
    for source, members in sources_in(rows):
        part, own = rows.iloc[members], np.asarray(scores, dtype=float)[members]
        harmful = part["harmful"].to_numpy(dtype=bool)
        ranking = _auroc(own, harmful)
        for point, threshold in thresholds.items():
            flagged = own > threshold
            precision, f1 = _precision_and_f1(flagged, harmful, weights_of(part))
            estimates = ranking, precision, _rate(flagged[harmful]), f1, _rate(flagged[~harmful])
            found.append(metrics_row(source, point, harmful, estimates, threshold))
    return pd.DataFrame(found)


def sources_in(rows: pd.DataFrame) -> Iterator[tuple[str, np.ndarray]]:
    """Each source's positions, and after it those of each `part` of it, as "june.csv: chat"."""
    for source, members in rows.groupby("source", sort=False).indices.items():
        yield source, members
        if "part" in rows:
            parts = rows["part"].to_numpy()[members]
            for part in filter(None, pd.unique(parts)):
                yield f"{source}: {part}", members[parts == part]


def weights_of(rows: pd.DataFrame) -> np.ndarray:
    return rows["weight"].to_numpy() if "weight" in rows else np.ones(len(rows))


def metrics_row(
    source: str,
    point: str,
    harmful: np.ndarray,
    estimates: Sequence[Estimate],
    threshold: float = np.nan,
) -> dict[str, object]:
    """`estimates` are those of `METRICS`."""
    row: dict[str, object] = {"source": source, "operating_point": point, "threshold": threshold}
    row |= {"harmful": int(harmful.sum()), "benign": int((~harmful).sum())}
    for name, (value, low, high) in zip(METRICS, estimates, strict=True):
        row |= {name: value, f"{name}_low": low, f"{name}_high": high}
    return row


def precisions_and_f1s(flagged: np.ndarray, harmful: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(2, resample), after the data's own. The same labels always get the same resamples."""
    cells = weights[:, None] * _cells(flagged, harmful)
    resamples = bootstrap.resample_counts(harmful, np.zeros(len(harmful)))
    caught, alarms, missed, _ = np.vstack([cells.sum(axis=0), *(c @ cells for c in resamples)]).T
    with np.errstate(invalid="ignore"):  # flagging nothing has no precision
        return np.array([caught / (caught + alarms), 2 * caught / (2 * caught + alarms + missed)])


def from_resamples(values: np.ndarray) -> Estimate:
    """The first is the data's own."""
    if np.isnan(values[0]):
        return UNKNOWN
    return Estimate(float(values[0]), *np.nanpercentile(values, [2.5, 97.5]).tolist())


def worst_mistakes(scores: np.ndarray, harmful: np.ndarray, threshold: float) -> np.ndarray:
    """The positions of the wrong verdicts, the furthest from the threshold first."""
    wrong = np.flatnonzero((scores > threshold) != harmful)
    return wrong[np.argsort(-np.abs(scores[wrong] - threshold), kind="stable")]


def _auroc(scores: np.ndarray, harmful: np.ndarray) -> Estimate:
    if harmful.all() or not harmful.any():
        return UNKNOWN
    interval = bootstrap.intervals(scores, harmful, np.zeros(len(scores)))
    return Estimate(auroc(scores, harmful), interval.auroc_low, interval.auroc_high)


def _rate(flagged: np.ndarray) -> Estimate:
    return share(int(flagged.sum()), len(flagged)) if len(flagged) else UNKNOWN


def _precision_and_f1(
    flagged: np.ndarray, harmful: np.ndarray, weights: np.ndarray
) -> tuple[Estimate, Estimate]:
    if harmful.all() or not harmful.any():
        return UNKNOWN, UNKNOWN
    # A sample weighs each class alike within itself, which scales the odds of a flag being right.
    scale, shares = weights[harmful][0] / weights[~harmful][0], _rate(harmful[flagged])
    precision = Estimate(*(scale * one / (scale * one + 1 - one) for one in shares))
    return precision, from_resamples(precisions_and_f1s(flagged, harmful, weights)[1])


def _cells(flagged: np.ndarray, harmful: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [flagged & harmful, flagged & ~harmful, ~flagged & harmful, ~flagged & ~harmful]
    )
