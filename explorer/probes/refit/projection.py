"""Project a direction out and fit again: is the signal concentrated along it?"""

from dataclasses import dataclass

import numpy as np

from explorer.geometry.angles import angle, unit
from explorer.geometry.ascent import Classes
from explorer.geometry.strategies import mean_diff, project, soft_auc

CONDITIONS = {
    "baseline": "Nothing removed",
    "no_refit": "Removed, same direction",
    "refit": "Removed, refitted",
    "split_half": "Control: removed on one half, refitted on the other",
    "nonlinear": "Control: removed, non-linear refit",
}
_NO_DIFFERENCE = 1e-6
_MOST_FOR_A_KERNEL = 1000


@dataclass(frozen=True)
class Refit:
    """`scores` are by condition. `angle` lies between the baseline direction and the refit."""

    scores: dict[str, np.ndarray]
    norm_left: float
    angle: float


def project_out(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    return points - np.outer(project(points, direction), direction)


def project_and_refit(fit: Classes, removed_from: Classes, evaluation: np.ndarray) -> Refit:
    """Remove the mean difference of `removed_from`: the prompts of `fit` under any protocol."""
    removed = mean_diff(*removed_from)
    baseline, refit = soft_auc(*fit), _refit(fit, removed)
    half_removed = mean_diff(removed_from[0][0::2], removed_from[1][0::2])
    half_refit = _refit((fit[0][1::2], fit[1][1::2]), half_removed)
    remainder = project_out(evaluation, removed)
    scores = {
        "baseline": project(evaluation, baseline),
        "no_refit": project(remainder, baseline),
        "refit": project(remainder, refit),
        "split_half": project(project_out(evaluation, half_removed), half_refit),
        "nonlinear": _kernel_scores(_without(fit, removed), remainder),
    }
    return Refit(scores, _norm_left(fit, removed), float(angle(baseline, refit)))


def _refit(fit: Classes, removed: np.ndarray) -> np.ndarray:
    start = None
    if _norm_left(fit, removed) < _NO_DIFFERENCE:
        noise = np.random.default_rng(42).standard_normal((1, len(removed)))
        start = unit(project_out(noise, removed)[0])
    return soft_auc(*_without(fit, removed), start=start)


def _without(fit: Classes, removed: np.ndarray) -> Classes:
    return project_out(fit[0], removed), project_out(fit[1], removed)


def _norm_left(fit: Classes, removed: np.ndarray) -> float:
    return float(np.linalg.norm(project_out(mean_diff(*fit)[None], removed)))


def _kernel_scores(fit: Classes, points: np.ndarray) -> np.ndarray:
    """An RBF support vector machine with default settings, which equal means do not handicap."""
    from sklearn import metrics, svm

    harmful, benign = (side[:_MOST_FOR_A_KERNEL] for side in fit)
    known = np.concatenate([harmful, benign])
    gamma = 1 / max(2 * known.var(axis=0).sum(), 1e-12)
    machine = svm.SVC(kernel="precomputed", class_weight="balanced")
    machine.fit(
        metrics.pairwise.rbf_kernel(known, gamma=gamma), np.arange(len(known)) < len(harmful)
    )
    chunks = np.array_split(points, len(points) // 4096 + 1)
    return np.concatenate(
        [
            machine.decision_function(metrics.pairwise.rbf_kernel(chunk, known, gamma=gamma))
            for chunk in chunks
        ]
    )
