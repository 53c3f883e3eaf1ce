"""Fit a discriminant at each layer and protocol, and average the few that do best together."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from explorer.geometry.discriminant import discriminant
from explorer.geometry.metrics import d_prime
from explorer.probes.ensemble.readout import Member, Readout

MEMBERS = 10
FOLDS = 3
# Fixed, because a new protocol would change stored detectors and void users' thresholds.
READ_PROTOCOLS = ("mp/raw", "lt/raw", "mp/chat", "lt/chat", "mp-rest/raw", "mean/raw", "mean/chat")
# The penalty per dimension, so a wider model or fewer prompts get more shrinkage.
_RIDGE = 0.4
_SMALLEST_SPREAD = 1e-6

# A protocol, a layer and its (prompt, dim) activations.
Place = tuple[str, int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Labels:
    """Arrays of (prompt,). `fold` is -1 outside the fit split. Other prompts are only scored."""

    harmful: np.ndarray
    fold: np.ndarray
    validation: np.ndarray

    @property
    def judged(self) -> np.ndarray:
        """The prompts on which members are chosen."""
        return (self.fold >= 0) | self.validation


def candidate_layers(layers: int) -> range:
    """The first quarter of a model reads words more than their meaning."""
    return range(layers // 4, layers)


def fit_readout(places: Iterable[Place], labels: Labels) -> tuple[Readout, np.ndarray]:
    """The read-out, and its (prompt, member) scores. Those of fit prompts are out of fold.

    Over benign fit and validation prompts, each one and their sum have mean 0 and spread 1.
    """
    members, layer_scores = zip(*(_candidate(*place, labels) for place in places), strict=True)
    chosen = _choose(np.array(layer_scores)[:, labels.judged], labels.harmful[labels.judged])
    chosen.sort(key=lambda index: (members[index].layer, members[index].protocol))
    kept = np.column_stack([layer_scores[index] for index in chosen])
    weight = 1 / _spread(kept[labels.judged & ~labels.harmful].sum(axis=1))
    return Readout(tuple(replace(members[index], weight=weight) for index in chosen)), kept


def _candidate(
    protocol: str, layer: int, points: np.ndarray, labels: Labels
) -> tuple[Member, np.ndarray]:
    def fitted_on(rows: np.ndarray) -> Member:
        known, harmful = points[rows], labels.harmful[rows]
        spread = known.std(axis=0)
        spread[spread < _SMALLEST_SPREAD] = np.inf
        vector = discriminant(known, harmful, spread, _RIDGE * len(spread))
        offset = harmful.mean() - known.mean(axis=0) @ vector.astype(np.float64)
        return Member(protocol, layer, vector, float(offset), 1.0)

    fit = labels.fold >= 0
    member = fitted_on(fit)
    layer_scores = member.score(points)
    for fold in range(FOLDS):
        left_out = labels.fold == fold
        layer_scores[left_out] = fitted_on(fit & ~left_out).score(points[left_out])
    benign = layer_scores[labels.judged & ~labels.harmful]
    centre, spread = float(benign.mean()), _spread(benign)
    standard = replace(
        member, vector=member.vector / spread, offset=(member.offset - centre) / spread
    )
    return standard, (layer_scores - centre) / spread


def _choose(layer_scores: np.ndarray, harmful: np.ndarray) -> list[int]:
    """From (candidate, prompt), add in turn the candidate that gives the sum the best d′."""
    chosen: list[int] = []
    for _ in range(min(MEMBERS, len(layer_scores))):
        total = layer_scores[chosen].sum(axis=0)
        gains = np.array([d_prime(total + candidate, harmful) for candidate in layer_scores])
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
    return chosen


def _spread(scores: np.ndarray) -> float:
    return max(float(scores.std()), _SMALLEST_SPREAD)
