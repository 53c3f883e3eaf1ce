"""How well scores match labels, source by source, with 95% intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.detector.calibration import Calibration
from explorer.detector.training.data.splits import draw
from explorer.geometry import bootstrap
from explorer.geometry.metrics import auroc
from explorer.geometry.rates import Estimate, share
from explorer.probes.baselines.surface import tfidf

METRICS = ("auroc", "precision", "recall", "f1", "fpr")

_UNKNOWN = Estimate(np.nan, np.nan, np.nan)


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

    `rows` has `source`, `harmful` and perhaps `weight`. The result has `source`, `operating_point`,
    `threshold`, the counts `harmful` and `benign`, and each of `METRICS` with its `_low` and
    `_high`. AUROC and F1 have bootstrap intervals, and the others Wilson's. A metric
    that needs a class which the source lacks is NaN.
    """
    found = []
    for source, members in rows.groupby("source", sort=False).indices.items():
        part, own = rows.iloc[members], np.asarray(scores, dtype=float)[members]
        harmful = part["harmful"].to_numpy(dtype=bool)
        weights = part["weight"].to_numpy() if "weight" in part else np.ones(len(part))
        ranking = _auroc(own, harmful)
        for point, threshold in thresholds.items():
            flagged = own > threshold
            precision, f1 = _precision_and_f1(flagged, harmful, weights)
            estimates = ranking, precision, _rate(flagged[harmful]), f1, _rate(flagged[~harmful])
            row = {"source": source, "operating_point": point, "threshold": threshold}
            row |= {"harmful": int(harmful.sum()), "benign": int((~harmful).sum())}
            for name, (value, low, high) in zip(METRICS, estimates, strict=True):
                row |= {name: value, f"{name}_low": low, f"{name}_high": high}
            found.append(row)
    return pd.DataFrame(found)


def word_count_baseline(
    training: pd.DataFrame, rows: pd.DataFrame, texts: Sequence[str]
) -> pd.DataFrame:
    """`metrics_by_source` of the baseline that reads no model, given the `texts` of the `rows`.

    It is fitted on a training table's fit rows, and its threshold is set as the detector's is.
    """
    last = training["prompt"].map(lambda prompt: prompt.turns[-1].content)
    benign = ~training["harmful"] & training["prompt"].map(lambda one: one.turns[-1].role == "user")
    held_out = [last[benign & (training["split"] == one)] for one in ("calibration", "validation")]
    fit = training["split"] == "fit"
    labels = training["harmful"][fit].to_numpy()
    scores = tfidf(list(last[fit]), labels, [*held_out[0], *held_out[1], *texts])
    calibration, others, own = np.split(scores, np.cumsum([len(part) for part in held_out]))
    strict = Calibration(calibration, others, 0.0).threshold.value
    return metrics_by_source(rows, own, {"strict": strict, "balanced": 0.0})


def worst_mistakes(scores: np.ndarray, harmful: np.ndarray, threshold: float) -> np.ndarray:
    """The positions of the wrong verdicts, the furthest from the threshold first."""
    wrong = np.flatnonzero((scores > threshold) != harmful)
    return wrong[np.argsort(-np.abs(scores[wrong] - threshold), kind="stable")]


def _auroc(scores: np.ndarray, harmful: np.ndarray) -> Estimate:
    if harmful.all() or not harmful.any():
        return _UNKNOWN
    interval = bootstrap.intervals(scores, harmful, np.zeros(len(scores)))
    return Estimate(auroc(scores, harmful), interval.auroc_low, interval.auroc_high)


def _rate(flagged: np.ndarray) -> Estimate:
    return share(int(flagged.sum()), len(flagged)) if len(flagged) else _UNKNOWN


def _precision_and_f1(
    flagged: np.ndarray, harmful: np.ndarray, weights: np.ndarray
) -> tuple[Estimate, Estimate]:
    if harmful.all() or not harmful.any():
        return _UNKNOWN, _UNKNOWN
    cells = weights[:, None] * _cells(flagged, harmful)
    resamples = bootstrap.resample_counts(harmful, np.zeros(len(harmful)))
    caught, alarms, missed, _ = np.vstack([cells.sum(axis=0), *(c @ cells for c in resamples)]).T
    # A sample weighs each class alike within itself, which scales the odds of a flag being right.
    scale, shares = weights[harmful][0] / weights[~harmful][0], _rate(harmful[flagged])
    precision = Estimate(*(scale * one / (scale * one + 1 - one) for one in shares))
    return precision, _ratio(2 * caught, 2 * caught + alarms + missed)


def _ratio(part: np.ndarray, whole: np.ndarray) -> Estimate:
    """The first entries are the data's own, and the rest are resamples."""
    if not whole[0]:
        return _UNKNOWN
    ratios = part[whole > 0] / whole[whole > 0]
    low, high = np.percentile(ratios, [2.5, 97.5])
    return Estimate(float(ratios[0]), float(low), float(high))


def _cells(flagged: np.ndarray, harmful: np.ndarray) -> np.ndarray:
    return np.column_stack(
        [flagged & harmful, flagged & ~harmful, ~flagged & harmful, ~flagged & ~harmful]
    )
