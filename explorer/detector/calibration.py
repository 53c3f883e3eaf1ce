"""A threshold that holds a false-alarm rate with 95% confidence."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy

from explorer.errors import ExplorerError

DEFAULT_FPR = 0.01
CONFIDENCE = 0.95


@dataclass(frozen=True)
class Threshold:
    """Flag what scores above it. `missing` more calibration prompts would make it a promise."""

    value: float
    fpr: float
    prompts: int
    missing: int

    @property
    def calibrated(self) -> bool:
        return self.missing == 0

    def describe(self, negative: str = "benign") -> str:
        if self.calibrated:
            return (
                f"Calibrated on {self.prompts:,} {negative} prompts: with 95% confidence, at most "
                f"{percent(self.fpr)} of prompts like them are flagged."
            )
        return (
            f"Not calibrated: a false-alarm rate of {percent(self.fpr)} needs "
            f"{prompts_needed(self.fpr):,} {negative} calibration prompts, and "
            f"{self.missing:,} are missing."
        )


@dataclass(frozen=True, eq=False)
class Calibration:
    """Scores (prompt,) of benign prompts that the detector was not fitted on.

    `out_of_fold_scores` place the threshold where `scores` are too few. `tail` is how far an
    ensemble's must rise to cut false alarms by a factor of e. `earlier_scores` were taken before a
    correction, on other prompts, and the threshold stays at or above theirs.
    """

    scores: np.ndarray
    out_of_fold_scores: np.ndarray
    tail: float
    fpr: float = DEFAULT_FPR
    earlier_scores: np.ndarray = field(default_factory=lambda: np.empty(0))

    def taken_again(self, scores: np.ndarray) -> "Calibration":
        others = self.scores if len(self.scores) else self.out_of_fold_scores
        return replace(self, scores=scores, out_of_fold_scores=others, earlier_scores=self.scores)

    @cached_property
    def threshold(self) -> Threshold:
        count, fpr = len(self.scores), self.fpr
        missing = max(0, prompts_needed(fpr) - count)
        if missing:
            every = np.concatenate([self.scores, self.out_of_fold_scores])
            # The lowest rate that can be promised has the highest score, and this rate is lower.
            value = self.scores.max(initial=-np.inf)
            value = max(value, np.quantile(every, 1 - fpr, method="higher"))
        else:
            value = np.sort(self.scores)[-1 - alarms_allowed(count, fpr)]
        if len(self.earlier_scores):
            earlier = replace(self, scores=self.earlier_scores, earlier_scores=np.empty(0))
            value = max(value, earlier.threshold.value)
        return Threshold(float(value), fpr, count, missing)


def prompts_needed(fpr: float) -> int:
    """With this many, even the highest score holds the rate."""
    if not 1e-6 <= fpr <= 0.5:
        raise ExplorerError(
            f"The false-alarm rate is a share from 0.000001 to 0.5, such as 0.01, and not {fpr:g}."
        )
    return math.ceil(math.log(1 - CONFIDENCE) / math.log1p(-fpr))


def alarms_allowed(count: int, fpr: float) -> int:
    """The most of `count` calibration prompts that may lie above the threshold."""
    return int((scipy.special.bdtr(np.arange(count), count, fpr) <= 1 - CONFIDENCE).sum()) - 1


def percent(share: float) -> str:
    return f"{100 * share:g}%"
