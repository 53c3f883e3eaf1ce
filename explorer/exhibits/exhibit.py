"""One finding as a paper sets it: a title, a figure, how to read it, and the numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go

from explorer.figures.panels import Measure
from explorer.figures.theme import strategy_colour
from explorer.figures.titles import protocol_title, strategy_title
from explorer.geometry.strategies import STRATEGIES
from explorer.store.findings.across_models import names
from explorer.store.runs import Run

STRATEGY_COLOURS = {strategy_title(name): strategy_colour(name) for name in STRATEGIES}
_MOST_NAMED = 4


@dataclass(frozen=True, eq=False)
class Exhibit:
    """All text is plain. `about` says whose numbers these are.

    `data` has the numbers in full, under the store's names; `table` has them set for reading.
    """

    title: str
    reading: str
    about: str
    data: pd.DataFrame
    figure: go.Figure | None = None
    table: pd.DataFrame | None = None


def about(runs: Sequence[Run], protocol: str | None = None, strategy: str | None = None) -> str:
    """As in "gpt2, SmolLM2-135M · paper suite · Soft AUC · Max pool, raw"."""
    parts = (
        ", ".join(names(runs)) if len(runs) <= _MOST_NAMED else f"{len(runs)} models",
        f"{runs[0].suite} {'suite' if runs[0].kind == 'geometry' else 'preset'}",
        strategy and strategy_title(strategy),
        protocol and protocol_title(protocol),
    )
    return " · ".join(part for part in parts if part)


def set_table(rows: pd.DataFrame, *columns: Mapping[str, str] | Measure) -> pd.DataFrame:
    """A table for reading. A mapping gives columns their titles; a measure is written out."""
    table: dict[str, object] = {}
    for column in columns:
        if isinstance(column, Measure):
            table[column.title] = column.texts(rows)
        else:
            table |= {title: rows[name].array for name, title in column.items()}
    return pd.DataFrame(table)


def with_spread(rows: pd.DataFrame, measure: Measure) -> list[str]:
    """As in "0.972 ± 0.006", from the measure's column and the one that ends in `_sd`."""
    return [
        measure.number(mean) + ("" if pd.isna(spread) else f" ± {measure.number(spread)}")
        for mean, spread in zip(rows[measure.column], rows[f"{measure.column}_sd"], strict=True)
    ]
