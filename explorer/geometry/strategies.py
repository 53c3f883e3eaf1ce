"""The ways to fit a direction. Each takes harmful and benign (prompt, dim) at one layer."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice, starmap

import numpy as np

from explorer.geometry.angles import angle, unit
from explorer.geometry.ascent import Classes, ascend
from explorer.geometry.discriminant import discriminant, ledoit_wolf_penalty, smaller_gram

Fit = Callable[[np.ndarray, np.ndarray], np.ndarray]
MAIN_STRATEGY = "soft_auc"
# The entries of a stack's (prompt, prompt) matrices. More would leave the CPU's cache.
_STACKED_ENTRIES = 200_000


def mean_diff(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return unit(_mean(harmful) - _mean(benign))


def soft_auc(
    harmful: np.ndarray, benign: np.ndarray, start: np.ndarray | None = None
) -> np.ndarray:
    # Only gaps between scores matter, and centring keeps them exact beside huge activations.
    centre = _mean(benign)[..., None, :]
    return ascend(
        (harmful - centre).astype(np.float32),
        (benign - centre).astype(np.float32),
        (mean_diff(harmful, benign) if start is None else start).astype(np.float32),
        link=lambda dots: (dots, 1.0),
        step=0.05,
        temperature=1.0,
    )


def theta_two_class(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return ascend(
        unit(harmful.astype(np.float64)),
        unit(benign.astype(np.float64)),
        theta_normative(harmful, benign),
        link=_angle_and_slope,
        step=0.02,
        temperature=0.3,
    )


def theta_normative(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return unit(_mean(benign))


def pc1(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return first_component(benign)


def random(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    return unit(np.random.default_rng(42).standard_normal(benign.shape[1:]))


def fisher(harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """Fisher's discriminant on standardised features, with Ledoit-Wolf shrinkage."""
    residuals = np.concatenate([harmful - _mean(harmful), benign - _mean(benign)])
    spread = residuals.std(axis=0)
    spread[spread == 0] = 1
    if (penalty := ledoit_wolf_penalty(residuals / spread)) is None:
        return unit((_mean(harmful) - _mean(benign)) / spread**2)
    points = np.concatenate([harmful, benign], dtype=np.float64)
    return unit(discriminant(points, np.arange(len(points)) < len(harmful), spread, penalty))


def first_component(points: np.ndarray) -> np.ndarray:
    centred = points - _mean(points)
    component = np.linalg.eigh(smaller_gram(centred)).eigenvectors[:, -1]
    if len(centred) < centred.shape[1]:
        component = component @ centred
    # LAPACK picks either sign, so one is fixed here.
    return unit(component) * np.sign(component[np.abs(component).argmax()])


def project(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """(..., dim) with (dim,), or (..., layer, dim) with (layer, dim)."""
    return np.einsum("...d,...d->...", points, direction, dtype=np.float64)


def deviation(points: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """Radians between each point and the direction. Shapes as for `project`."""
    lengths = np.sqrt(project(points, points) * project(direction, direction))
    return np.arccos(np.clip(project(points, direction) / np.maximum(lengths, 1e-30), -1, 1))


@dataclass(frozen=True)
class Strategy:
    """Raise `version` when `fit` changes: the stored results that rest on it are redone.

    For a user's own strategy, `own_code` is a digest that plays that part. One that `stacks` can
    also fit (case, prompt, dim) classes, in less time than each case takes alone.
    """

    name: str
    title: str
    description: str
    fit: Fit
    score: Callable[[np.ndarray, np.ndarray], np.ndarray] = project
    supervised: bool = True
    version: int = 1
    starts_from: tuple[str, ...] = ()
    own_code: str | None = None
    stacks: bool = False

    def fit_each(self, cases: Iterable[Classes]) -> Iterator[np.ndarray]:
        """The direction of each case, in order."""
        for sizes, alike in groupby(cases, lambda case: [len(side) for side in case]):
            room = _STACKED_ENTRIES // sum(sizes) ** 2 if self.stacks else 0
            if room < 2:
                yield from starmap(self.fit, alike)
                continue
            while stack := list(islice(alike, room)):
                yield from self.fit(*map(np.stack, zip(*stack, strict=True)))

    def noise_floor(self, harmful: np.ndarray, benign: np.ndarray) -> float:
        """The angle between directions fitted on two halves of the prompts."""
        return float(angle(*self.fit_each((harmful[half::2], benign[half::2]) for half in (0, 1))))


STRATEGIES = {
    strategy.name: strategy
    for strategy in (
        Strategy(
            "mean_diff", "Mean difference", "The $harmful mean minus the $benign mean.", mean_diff
        ),
        Strategy(
            "soft_auc",
            "Soft AUC",
            "The mean difference, turned to maximise a smoothed AUROC.",
            soft_auc,
            starts_from=("mean_diff",),
            stacks=True,
        ),
        Strategy(
            "fisher",
            "Fisher",
            "The mean difference, weighed against the variation within each class.",
            fisher,
        ),
        Strategy(
            "theta_two_class",
            "Two-class angle",
            "The angle from a direction that is turned to maximise a smoothed AUROC.",
            theta_two_class,
            deviation,
            starts_from=("theta_normative",),
            stacks=True,
        ),
        Strategy(
            "theta_normative",
            "Angle from $benign",
            "The angle from the $benign mean. It sees no $harmful prompt.",
            theta_normative,
            deviation,
            supervised=False,
        ),
        Strategy(
            "pc1",
            "$Benign PC1",
            "The $benign prompts' first principal component. It sees no $harmful prompt.",
            pc1,
            supervised=False,
        ),
        Strategy(
            "random", "Random", "A seeded random direction, as a control.", random, supervised=False
        ),
    )
}


def calling(*names: str, version: object = 1) -> object:
    """The version of a step that calls these strategies, or the functions behind them."""
    called = {other for name in names for other in (name, *STRATEGIES[name].starts_from)}
    # Version 1 is left out of the key, so that results stored without a version stay valid.
    raised = {name: STRATEGIES[name].version for name in called if STRATEGIES[name].version > 1}
    return [version, raised] if raised else version


def _mean(points: np.ndarray) -> np.ndarray:
    return points.mean(axis=-2, dtype=np.float64)


def _angle_and_slope(cosines: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # On arrays this small, `np.clip` takes five times as long.
    cosines = np.minimum(np.maximum(cosines, -1), 1)
    return np.arccos(cosines), -1 / np.sqrt(np.maximum(1 - cosines**2, 0.001))
