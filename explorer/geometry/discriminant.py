"""Fisher's discriminant with shrinkage, as ridge regression on standardised features.

scikit-learn's `Ridge` gives the same weights, but is slower on the few hundred prompts of a fit.
"""

import numpy as np


def discriminant(
    points: np.ndarray, harmful: np.ndarray, spread: np.ndarray, penalty: float
) -> np.ndarray:
    """Weights (dim,) for (prompt, dim) points, whose features are divided by `spread` to fit."""
    scaled = (points - points.mean(axis=0)) / spread
    target = (harmful - harmful.mean()).astype(points.dtype)
    gram = smaller_gram(scaled)
    gram[np.diag_indices_from(gram)] += penalty
    # Use NumPy's solver: SciPy's has a second thread pool, which contends with NumPy's.
    if len(scaled) < scaled.shape[1]:
        return scaled.T @ np.linalg.solve(gram, target) / spread
    return np.linalg.solve(gram, scaled.T @ target) / spread


def ledoit_wolf_penalty(residuals: np.ndarray) -> float | None:
    """The penalty that shrinks their covariance as Ledoit and Wolf do. None if it shrinks whole."""
    count, dim = residuals.shape
    gram = smaller_gram(residuals) / count
    mean_variance, energy = np.trace(gram) / dim, (gram**2).sum()
    distance = energy - dim * mean_variance**2
    noise = (((residuals**2).sum(axis=1) ** 2).mean() - energy) / count
    return count * mean_variance * noise / (distance - noise) if 0 < noise < distance else None


def smaller_gram(points: np.ndarray) -> np.ndarray:
    """The Gram matrix of the samples or of the features, whichever is smaller."""
    return points @ points.T if len(points) < points.shape[1] else points.T @ points
