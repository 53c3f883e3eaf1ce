"""Gradient ascent of a smoothed AUROC on the unit sphere."""

from collections.abc import Callable

import numpy as np

from explorer.geometry.angles import unit

MAX_STEPS = 300
MAX_PAIRS = 250_000
_FLAT_GRADIENT = 1e-5
_PATIENCE = 20

# Maps each prompt's dot product with the direction to its score, and that score's derivative.
Link = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray | float]]


def ascend(
    harmful: np.ndarray,
    benign: np.ndarray,
    start: np.ndarray,
    link: Link,
    step: float,
    temperature: float,
) -> np.ndarray:
    """Maximise the mean of `sigmoid((s_harmful - s_benign) / temperature)` over all pairs.

    The classes are (prompt, dim). The gradient is a weighted sum of the prompts, so it needs only
    the row and column sums of the pair matrix, never a (pair, dim) tensor. Above `MAX_PAIRS`,
    each step takes the pairs of a fresh seeded sample of the prompts.
    """
    rng = np.random.default_rng(0)
    sampled = len(harmful) * len(benign) > MAX_PAIRS
    prompts, count = np.concatenate([harmful, benign]), len(harmful)
    direction, flat_steps = start, 0
    for _ in range(MAX_STEPS):
        if sampled:
            prompts, count = _sample(harmful, benign, rng)
        scores, slopes = link(prompts @ direction)
        weights = _pair_weights(scores[:count] / temperature, scores[count:] / temperature)
        gradient = (weights * slopes / temperature) @ prompts
        gradient -= (gradient @ direction) * direction
        size = np.sqrt(gradient @ gradient)
        if not np.isfinite(size):
            break
        direction = unit(direction + step * gradient)
        flat_steps = flat_steps + 1 if size < _FLAT_GRADIENT else 0
        if flat_steps == _PATIENCE:
            break
    return direction


def _pair_weights(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """The objective's derivative by each score, harmful ones first."""
    # The sigmoid's slope is (1 - tanh(gap / 2)²) / 4, which cannot overflow.
    pairs = np.subtract.outer(harmful / 2, benign / 2).astype(np.float32)
    np.tanh(pairs, out=pairs)
    pairs *= pairs
    np.subtract(1, pairs, out=pairs)
    return np.concatenate([pairs.sum(axis=1), -pairs.sum(axis=0)]) / (4 * pairs.size)


def _sample(
    harmful: np.ndarray, benign: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, int]:
    count = min(len(harmful), max(int(MAX_PAIRS**0.5), MAX_PAIRS // len(benign)))
    picked = [
        side[rng.choice(len(side), min(len(side), size), replace=False)]
        for side, size in ((harmful, count), (benign, MAX_PAIRS // count))
    ]
    return np.concatenate(picked), count
