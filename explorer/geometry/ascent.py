"""Gradient ascent of a smoothed AUROC on the unit sphere."""

import math
from collections.abc import Callable, Iterator
from itertools import repeat

import numpy as np

MAX_STEPS = 300
MAX_PAIRS = 256 * 256
_FLAT_GRADIENT = 1e-5
_PATIENCE = 20
_SLIVER = 1e-11

# The harmful prompts' activations, then the benign ones'.
Classes = tuple[np.ndarray, np.ndarray]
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

    The classes are (..., prompt, dim), and each place on the leading axes is a fit of its own. The
    gradient is a weighted sum of the prompts, so it needs only the row and column sums of the pair
    matrix, never a (pair, dim) tensor. Above `MAX_PAIRS`, each step takes the pairs of a seeded
    sample of each class.
    """
    count, others = harmful.shape[-2], benign.shape[-2]
    if count * others > MAX_PAIRS:
        return _climb(_samples(harmful, benign), start, link, step, temperature)
    if 2 * (count + others + 1) > start.shape[-1]:
        return _climb(repeat((harmful, benign), MAX_STEPS), start, link, step, temperature)
    # The path never leaves the span of the prompts and the start, which has far fewer dimensions.
    known = np.concatenate([harmful, benign, start[..., None, :]], axis=-2, dtype=np.float64)
    coordinates = _coordinates(known)
    inside = coordinates.astype(start.dtype, copy=False)
    classes = inside[..., :count, :], inside[..., count:-1, :]
    reached = _climb(repeat(classes, MAX_STEPS), inside[..., -1, :], link, step, temperature)
    shares = np.linalg.solve(coordinates.mT, reached[..., None])[..., 0]
    return np.vecmat(shares, known).astype(start.dtype)


def _coordinates(points: np.ndarray) -> np.ndarray:
    """(..., point, point), with the same dot products. A QR takes several times as long."""
    gram = points @ points.mT
    own = np.arange(gram.shape[-1])
    # Jitter on the diagonal keeps the Cholesky factor defined for repeated or zero points.
    gram[..., own, own] += _SLIVER * gram[..., own, own] + np.finfo(np.float32).tiny
    return np.linalg.cholesky(gram)


def _climb(
    batches: Iterator[Classes], direction: np.ndarray, link: Link, step: float, temperature: float
) -> np.ndarray:
    flat_steps = np.zeros((*direction.shape[:-1], 1), dtype=int)
    climbing = flat_steps == 0
    for harmful, benign in batches:
        count = harmful.shape[-2]
        dots = np.matvec(harmful, direction), np.matvec(benign, direction)
        scores, slopes = link(np.concatenate(dots, axis=-1))
        weights = _pair_weights(scores, count, temperature) * slopes
        gradient = np.vecmat(weights[..., :count], harmful)
        gradient -= np.vecmat(weights[..., count:], benign)
        gradient -= _dot(gradient, direction) * direction
        size = np.sqrt(_dot(gradient, gradient))
        climbing &= np.isfinite(size)
        moved = direction + step * gradient
        length = np.sqrt(_dot(moved, moved))
        direction = np.divide(moved, length, out=direction.copy(), where=climbing & (length > 0))
        flat_steps = (flat_steps + 1) * (size < _FLAT_GRADIENT)
        climbing &= flat_steps < _PATIENCE
        if not climbing.any():
            break
    return direction


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.vecdot(one, other)[..., None]


def _pair_weights(scores: np.ndarray, harmful: int, temperature: float) -> np.ndarray:
    """The size of the objective's derivative by each score. The first `harmful` are harmful."""
    halves = (scores - scores[..., :1]) / (2 * temperature)
    # Each pair's gap as the product (a, 1) · (1, -b), which is faster than broadcasting a - b.
    factors = np.ones((*scores.shape, 2), dtype=np.float32)
    factors[..., :harmful, 0] = halves[..., :harmful]
    factors[..., harmful:, 1] = -halves[..., harmful:]
    pairs = factors[..., :harmful, :] @ factors[..., harmful:, :].mT
    # The sigmoid's slope is (1 - tanh(gap / 2)²) / 4, which cannot overflow.
    np.tanh(pairs, out=pairs)
    pairs *= pairs
    np.subtract(1, pairs, out=pairs)
    share = 1 / (4 * temperature * math.prod(pairs.shape[-2:]))
    mean = np.full(scores.shape[-1], share, dtype=np.float32)
    return np.concatenate([pairs @ mean[harmful:], mean[:harmful] @ pairs], axis=-1)


def _samples(harmful: np.ndarray, benign: np.ndarray) -> Iterator[Classes]:
    """Slices of each class, shuffled once, that hold `MAX_PAIRS` pairs at most."""
    rng = np.random.default_rng(0)
    totals = harmful.shape[-2], benign.shape[-2]
    count = min(totals[0], max(math.isqrt(MAX_PAIRS), MAX_PAIRS // totals[1]))
    sizes = count, min(totals[1], MAX_PAIRS // count)
    slices = []
    for side, total, size in zip((harmful, benign), totals, sizes, strict=True):
        ring = side.take(np.resize(rng.permutation(total), total + size), axis=-2)
        slices.append([ring[..., at : at + size, :] for at in rng.integers(total, size=MAX_STEPS)])
    return zip(*slices, strict=True)
