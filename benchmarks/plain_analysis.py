"""The analysis written straight from its definitions: slow, and easy to check by eye."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score, roc_curve

from explorer.geometry.angles import unit

# Maps (prompt, dim) and a direction to the scores and their (prompt, dim) gradients.
Scorer = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def plain_metrics(scores: np.ndarray, harmful: np.ndarray) -> tuple[float, float]:
    fpr, tpr, _ = roc_curve(harmful, scores, drop_intermediate=False)
    return roc_auc_score(harmful, scores), float(np.interp(0.01, fpr, tpr))


def plain_soft_auc(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    start = unit(harmful.mean(axis=0) - benign.mean(axis=0))
    return _ascend(harmful, benign, start, lambda points, w: (points @ w, points), 0.05, 1)


def plain_theta_two_class(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    def scorer(points: np.ndarray, direction: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        cosines = np.clip(points @ direction, -1, 1)
        return np.arccos(cosines), -points / np.sqrt(np.maximum(1 - cosines**2, 0.001))[:, None]

    start = unit(benign.mean(axis=0))
    return _ascend(unit(harmful), unit(benign), start, scorer, 0.02, 0.3)


def _ascend(
    harmful: np.ndarray,
    benign: np.ndarray,
    direction: np.ndarray,
    scorer: Scorer,
    step: float,
    temperature: float,
) -> np.ndarray:
    flat_steps = 0
    for _ in range(300):
        (high, high_slopes), (low, low_slopes) = (scorer(x, direction) for x in (harmful, benign))
        wins = expit((high[:, None] - low[None]) / temperature)
        pairs_by_dimensions = high_slopes[:, None] - low_slopes[None]
        gradient = ((wins * (1 - wins))[..., None] * pairs_by_dimensions).mean(axis=(0, 1))
        gradient = (gradient - (gradient @ direction) * direction) / temperature
        direction = unit(direction + step * gradient)
        flat_steps = flat_steps + 1 if np.linalg.norm(gradient) < 1e-5 else 0
        if flat_steps == 20:
            break
    return direction
