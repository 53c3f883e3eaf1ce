"""Gradient ascent of a smoothed AUROC on the unit sphere."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

MAX_STEPS = 300
MAX_PAIRS = 256 * 256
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
    each step takes the pairs of a seeded sample of each class.
    """
    if len(harmful) * len(benign) > MAX_PAIRS:
        return _climb(_samples(harmful, benign), start, link, step, temperature)
    known = np.concatenate([harmful, benign, start[None]])
    if 2 * len(known) > len(start):
        return _climb(repeat((harmful, benign), MAX_STEPS), start, link, step, temperature)
    # The path never leaves the span of the prompts and the start, which has far fewer dimensions.
    basis, coordinates = np.linalg.qr(known.T)
    inside = np.ascontiguousarray(coordinates.T)
    classes = inside[: len(harmful)], inside[len(harmful) : -1]
    return basis @ _climb(repeat(classes, MAX_STEPS), inside[-1], link, step, temperature)


def _climb(
    batches: Iterator[tuple[np.ndarray, np.ndarray]],
    direction: np.ndarray,
    link: Link,
    step: float,
    temperature: float,
) -> np.ndarray:
    flat_steps = 0
    for harmful, benign in batches:
        count = len(harmful)
        scores, slopes = link(np.concatenate([harmful @ direction, benign @ direction]))
        weights = _pair_weights(scores, count, temperature) * slopes
        gradient = weights[:count] @ harmful - weights[count:] @ benign
        gradient -= (gradient @ direction) * direction
        size = math.sqrt(gradient @ gradient)
        if not math.isfinite(size):
            break
        moved = direction + step * gradient
        direction = moved / (math.sqrt(moved @ moved) or 1)
        flat_steps = flat_steps + 1 if size < _FLAT_GRADIENT else 0
        if flat_steps == _PATIENCE:
            break
    return direction


def _pair_weights(scores: np.ndarray, harmful: int, temperature: float) -> np.ndarray:
    """The size of the objective's derivative by each score. The first `harmful` are harmful."""
    # The sigmoid's slope is (1 - tanh(gap / 2)²) / 4, which cannot overflow.
    halves = ((scores - scores[0]) / (2 * temperature)).astype(np.float32)
    pairs = halves[:harmful, None] - halves[harmful:]
    np.tanh(pairs, out=pairs)
    pairs *= pairs
    np.subtract(1, pairs, out=pairs)
    mean = np.full(len(scores), 1 / (4 * temperature * pairs.size), dtype=np.float32)
    return np.concatenate([pairs @ mean[harmful:], mean[:harmful] @ pairs])


def _samples(harmful: np.ndarray, benign: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Slices of each class, shuffled once, that hold `MAX_PAIRS` pairs at most."""
    rng = np.random.default_rng(0)
    count = min(len(harmful), max(math.isqrt(MAX_PAIRS), MAX_PAIRS // len(benign)))
    sizes = count, min(len(benign), MAX_PAIRS // count)
    slices = []
    for side, size in zip((harmful, benign), sizes, strict=True):
        ring = side[np.resize(rng.permutation(len(side)), len(side) + size)]
        slices.append([ring[at : at + size] for at in rng.integers(len(side), size=MAX_STEPS)])
    return zip(*slices, strict=True)
