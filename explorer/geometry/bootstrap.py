"""95% intervals from seeded resamples within each source.

A resample is a count for each prompt. So scores are sorted once, and every resample's ROC curve
is a cumulative sum.
"""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import lru_cache

import numpy as np

from explorer.geometry.metrics import LOW_FPR, roc

RESAMPLES = 1000
_COUNTS_AT_ONCE, _MOST_KEPT = 200_000, 4_000_000


@dataclass(frozen=True)
class Intervals:
    auroc_low: float
    auroc_high: float
    tpr_low: float
    tpr_high: float


def measure(
    scores: np.ndarray, harmful: np.ndarray, sources: np.ndarray, *, resample: bool
) -> dict[str, float]:
    """AUROC, TPR at 1% FPR and its threshold, with the fields of `Intervals`, or NaN for those."""
    curve = roc(scores, harmful)
    found = intervals(scores, harmful, sources) if resample else Intervals(*[np.nan] * 4)
    rates = {"auroc": curve.area, "tpr_at_1pct_fpr": curve.tpr_at()}
    return rates | {"threshold": curve.threshold_at()} | asdict(found)


def intervals(scores: np.ndarray, harmful: np.ndarray, sources: np.ndarray) -> Intervals:
    return _summarise(resampled_metrics(scores, harmful, sources))


def paired_intervals(
    one: np.ndarray, other: np.ndarray, harmful: np.ndarray, sources: np.ndarray
) -> Intervals:
    """Intervals of `one`'s metrics minus `other`'s, on the same resamples."""
    first, second = (resampled_metrics(scores, harmful, sources) for scores in (one, other))
    return _summarise(first - second)


def resampled_metrics(scores: np.ndarray, harmful: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """(resample, 2): AUROC and TPR at 1% FPR."""
    order = np.argsort(-scores, kind="stable")
    positives, negatives = order[harmful[order]], order[~harmful[order]]
    # For each benign prompt, how many harmful ones score higher, and at least as high.
    above, level = (
        np.searchsorted(-scores[positives], -scores[negatives], side) for side in ("left", "right")
    )
    tie_start, tie_end = (
        np.searchsorted(-scores[negatives], -scores[negatives], side) for side in ("left", "right")
    )
    budget = LOW_FPR * len(negatives)
    found = []
    for counts in resample_counts(harmful, sources):
        benign_counts = counts[:, negatives]
        caught, alarms = _running_total(counts[:, positives]), _running_total(benign_counts)
        wins = np.einsum("rb,rb->r", benign_counts, caught[:, above] + caught[:, level], dtype=int)
        # The ROC curve crosses 1% FPR at the first benign prompt beyond the allowed false alarms.
        rows, crossing = np.arange(len(counts)), (alarms > budget).argmax(axis=1) - 1
        left, right = alarms[rows, tie_start[crossing]], alarms[rows, tie_end[crossing]]
        low, high = caught[rows, above[crossing]], caught[rows, level[crossing]]
        recalled = low + (high - low) * (budget - left) / (right - left)
        found.append(np.column_stack([wins / (2 * len(negatives)), recalled]) / len(positives))
    return np.concatenate(found)


def paired_aurocs(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """(scorer, resample), from two (scorer, pair) arrays. A pair is drawn whole."""
    alike = np.zeros(harmful.shape[1], dtype=bool)
    counts = np.concatenate([*resample_counts(alike, alike)]).astype(np.float32)
    wins = (np.sign(harmful[:, :, None] - benign[:, None]).astype(np.float32) + 1) / 2
    return np.array([((counts @ one) * counts).sum(axis=1) for one in wins]) / len(alike) ** 2


def resample_counts(harmful: np.ndarray, sources: np.ndarray) -> Iterator[np.ndarray]:
    """Blocks of (resample, prompt) counts, which keep the size of each class of each source."""
    strata = 2 * np.unique(sources, return_inverse=True)[1] + harmful
    if len(strata) * RESAMPLES > _MOST_KEPT:
        return _draw(strata)
    return iter(_kept_draws(strata.astype(np.int64).tobytes()))


@lru_cache(maxsize=4)
def _kept_draws(strata: bytes) -> list[np.ndarray]:
    """Every probe of a run has the same resamples."""
    return list(_draw(np.frombuffer(strata, np.int64)))


def _draw(strata: np.ndarray) -> Iterator[np.ndarray]:
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    rng = np.random.default_rng(42)
    block = max(1, _COUNTS_AT_ONCE // len(strata))
    for done in range(0, RESAMPLES, block):
        rows = min(block, RESAMPLES - done)
        counts = np.empty((rows, len(strata)), dtype=np.int32)
        for stratum in members:
            size = len(stratum)
            draws = rng.integers(size, size=(rows, size)) + size * np.arange(rows)[:, None]
            counts[:, stratum] = np.bincount(draws.ravel(), minlength=rows * size).reshape(rows, -1)
        yield counts


def _running_total(counts: np.ndarray) -> np.ndarray:
    totals = np.zeros((len(counts), counts.shape[1] + 1), dtype=np.int32)
    np.cumsum(counts, axis=1, out=totals[:, 1:])
    return totals


def _summarise(resampled: np.ndarray) -> Intervals:
    return Intervals(*np.percentile(resampled, [2.5, 97.5], axis=0).T.ravel().tolist())
