"""Unit vectors and the unsigned angles between them."""

import numpy as np


def unit(vectors: np.ndarray) -> np.ndarray:
    """Scale the last axis to length 1. A zero vector stays zero."""
    norms = np.linalg.norm(vectors, axis=-1, keepdims=True)
    return vectors / np.where(norms > 0, norms, 1)


def angle(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Degrees, from 0 to 90, between (..., dim) directions."""
    cosine = (unit(one.astype(np.float64)) * unit(other.astype(np.float64))).sum(axis=-1)
    return _degrees(cosine)


def angle_matrix(directions: np.ndarray) -> np.ndarray:
    """(direction, dim) -> (direction, direction), in degrees."""
    units = unit(directions.astype(np.float64))
    angles = _degrees(units @ units.T)
    np.fill_diagonal(angles, 0)
    return angles


def _degrees(cosine: np.ndarray) -> np.ndarray:
    return np.degrees(np.arccos(np.minimum(np.abs(cosine), 1)))
