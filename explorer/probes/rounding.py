"""Smaller results for sharing: away from the operating layers, values become small whole numbers.

The columns keep their types. DuckDB packs whole-numbered floats into as few bits as they need.
A change here needs a new `compact_version` in `kind.py`.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
import scipy

from explorer.probes.tables import DIRECTIONS, LAYERS, METRICS, SCORES
from explorer.store.tables import Table, Tables

DIRECTION_LEVELS = 1023
# How far a score may move, as a share of the interquartile range.
SCORE_TOLERANCE = 0.01
_FEWEST_LEVELS, _MOST_LEVELS = 256, 2**24


def rounded(tables: Tables) -> Tables:
    """The tables of one protocol, rounded."""
    layers, metrics = (tables[table].to_pandas() for table in (LAYERS, METRICS))
    operating = layers["layer"][layers["operating"]].item()
    thresholds = metrics.set_index(["strategy", "layer"])["threshold"]

    def smaller(table: Table, shrink: Callable[[dict], dict]) -> pd.DataFrame:
        return pd.DataFrame(
            row if row["layer"] == operating or row["scale"] != 1 else row | shrink(row)
            for row in tables[table].to_pandas().to_dict("records")
        )

    def shrink_scores(row: dict) -> dict:
        return rounded_scores(row["scores"], thresholds[row["strategy"], row["layer"]])

    return {
        **tables,
        SCORES: smaller(SCORES, shrink_scores),
        DIRECTIONS: smaller(DIRECTIONS, _rounded_direction),
    }


def rounded_scores(scores: np.ndarray, threshold: float) -> dict[str, object]:
    """Whole steps of `scale` from the threshold, which is one of the scores. Empty if none will do.

    Different scores get different levels, in their order, so every metric and count is kept.
    """
    values, places = np.unique(scores.astype(np.float64), return_inverse=True)
    spread, ranks = np.ptp(np.percentile(values, [25, 75])), np.arange(len(values))
    scale = spread / _FEWEST_LEVELS
    while np.ptp(values) < scale * _MOST_LEVELS / 2:
        ideal = (values - threshold) / scale
        # Subtracting each level's rank turns "strictly rising" into an isotonic regression.
        levels = np.rint(scipy.optimize.isotonic_regression(ideal - ranks).x) + ranks
        levels -= levels[np.searchsorted(values, threshold)]
        if scale * np.abs(levels - ideal).max() <= SCORE_TOLERANCE * spread and scale != 1:
            return {"shift": threshold, "scale": scale, "scores": _whole(levels[places])}
        scale /= 1.5
    return {}


def stored_scores(row: pd.Series) -> np.ndarray:
    """The scores in a row of `scores`, rounded or not."""
    return row["shift"] + row["scale"] * row["scores"].astype(np.float64)


def stored_directions(rows: pd.DataFrame) -> np.ndarray:
    """(row, dim): the vectors in rows of `directions`, rounded or not."""
    vectors, scales = np.stack(rows["vector"].to_numpy()), rows["scale"].to_numpy()[:, None]
    return np.where(scales == 1, vectors, scales * vectors * vectors * vectors)


def _rounded_direction(row: dict) -> dict[str, object]:
    # Cube roots keep small weights precise, and those may meet the largest activations.
    scale = float(np.abs(row["vector"]).max()) / DIRECTION_LEVELS**3 or 1.0
    return {"scale": scale, "vector": _whole(np.cbrt(row["vector"] / scale))}


def _whole(values: np.ndarray) -> np.ndarray:
    # Round through integers, because a negative zero would not compress.
    return np.rint(values).astype(np.int32).astype(np.float32)
