"""A linear read-out of several layers: what the ensemble is, once fitted."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from explorer.geometry.strategies import project
from explorer.models.protocols import PROTOCOLS, Format

# In characters. No benign prompt of the built-in suites is longer.
SHORT_TEXT = 200


@dataclass(frozen=True, eq=False)
class Member:
    """One layer's score: `vector · x + offset`, which counts `weight` times in the score."""

    protocol: str
    layer: int
    vector: np.ndarray
    offset: float
    weight: float

    @property
    def format(self) -> Format:
        return PROTOCOLS[self.protocol].format

    def score(self, points: np.ndarray) -> np.ndarray:
        """(..., dim) -> (...)."""
        return project(points, self.vector) + self.offset


@dataclass(frozen=True, eq=False)
class Readout:
    members: tuple[Member, ...]

    @property
    def formats(self) -> list[Format]:
        return sorted({member.format for member in self.members})

    def protocols(self, format: Format) -> list[str]:
        return sorted({member.protocol for member in self.members if member.format == format})

    def depth(self, format: Format) -> int:
        """How many blocks a pass in this format must run."""
        return 1 + max(member.layer for member in self.members if member.format == format)

    def layer_scores(self, pooled: Mapping[str, np.ndarray]) -> np.ndarray:
        """(prompt, member), from each protocol's (prompt, layer, dim)."""
        return np.column_stack([m.score(pooled[m.protocol][:, m.layer]) for m in self.members])

    def combine(self, layer_scores: np.ndarray) -> np.ndarray:
        """(prompt, member) -> (prompt,)."""
        return layer_scores @ np.array([member.weight for member in self.members])
