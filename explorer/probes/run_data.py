"""What the steps of a geometry run read, and the rows that they all write."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from explorer.geometry import bootstrap
from explorer.geometry.ascent import Classes
from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import Strategy
from explorer.probes import queries, tables
from explorer.store.activations import Activations
from explorer.store.runs import Run
from explorer.store.tables import Table


@dataclass(frozen=True)
class RunData:
    """Arrays here have one row for each of the run's prompts, in order of position."""

    run: Run

    @cached_property
    def prompts(self) -> pd.DataFrame:
        return self.run.read(tables.PROMPTS)

    @cached_property
    def harmful(self) -> np.ndarray:
        return (self.prompts["label"] == "harmful").to_numpy()

    @cached_property
    def sources(self) -> np.ndarray:
        """A number for each source, in the order of their names."""
        return pd.factorize(self.prompts["source"], sort=True)[0]

    @cached_property
    def splits(self) -> dict[str, np.ndarray]:
        """The positions in each split."""
        return self.prompts.groupby("split").indices

    @cached_property
    def scored(self) -> np.ndarray:
        """The positions whose scores are stored: evaluation prompts, then showcase ones."""
        return queries.scored_prompts(self.run)["position"].to_numpy()

    @cached_property
    def digests(self) -> list[str]:
        return self.prompts["digest"].tolist()

    @property
    def activations(self) -> Activations:
        return Activations.of(self.run)

    def layer(self, protocol: str, layer: int) -> np.ndarray:
        return self.activations.layer(protocol, layer, self.digests)

    def each_layer(self, protocol: str) -> Iterator[tuple[int, np.ndarray]]:
        return enumerate(self.activations.each_layer(protocol, self.digests))

    def each_fit(
        self, protocol: str, strategy: Strategy
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Each layer's points, with the direction that the strategy fits there."""
        for block in self.activations.each_block(protocol, self.digests):
            yield from zip(block, strategy.fit_each(map(self.classes, block)), strict=True)

    def classes(self, points: np.ndarray, split: str = "fit") -> Classes:
        """A split's harmful rows and its benign ones."""
        rows = self.splits[split]
        return points[rows[self.harmful[rows]]], points[rows[~self.harmful[rows]]]

    def evaluate(self, scores: np.ndarray, *, intervals: bool = False) -> dict[str, Any]:
        """Metrics of scores that start with the evaluation prompts'. NaN scores are left out."""
        scores, rows = self._usable(scores)
        found = bootstrap.measure(
            scores, self.harmful[rows], self.sources[rows], resample=intervals
        )
        return found | {"left_out": len(self.splits["evaluation"]) - len(rows)}

    def runs_backwards(self, scores: np.ndarray) -> bool:
        """Whether harmful evaluation prompts score lower, as they may without supervision."""
        scores, rows = self._usable(scores)
        return auroc(scores, self.harmful[rows]) < 0.5

    def result(
        self,
        scores: np.ndarray,
        strategy: str,
        protocol: str | None = None,
        layer: int | None = None,
        *,
        operating: bool = True,
        supervised: bool = True,
    ) -> dict[str, Any]:
        """A row for both `metrics` and `scores`, from the scores of the `scored` positions."""
        flipped = not supervised and self.runs_backwards(scores)
        stored = (-scores if flipped else scores).astype(np.float32)
        probe = {"protocol": protocol, "strategy": strategy, "layer": layer, "operating": operating}
        kept = {"flipped": flipped, "shift": 0.0, "scale": 1.0, "scores": stored}
        return probe | kept | {"noise_floor": None} | self.evaluate(stored, intervals=operating)

    def _usable(self, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.splits["evaluation"]
        known = np.flatnonzero(~np.isnan(scores[: len(rows)]))
        return scores[known], rows[known]


def result_tables(results: list[dict[str, Any]]) -> dict[Table, pd.DataFrame]:
    """Each table takes its own columns from the rows that `RunData.result` makes."""
    rows = pd.DataFrame(results)
    return {table: table.pick(rows) for table in (tables.METRICS, tables.SCORES)}
