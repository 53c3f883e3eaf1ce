"""One finding as a paper sets it: a title, a figure, how to read it, and the numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.panels import Measure


@dataclass(frozen=True, eq=False)
class Exhibit:
    """All text is plain. `about` says whose numbers these are.

    `data` has the numbers in full, under the store's names; `table` has them set for reading,
    and `footnotes` go beneath that. `narrow` replaces a figure too dense for one column.
    """

    title: str
    reading: str
    about: str
    data: pd.DataFrame
    figure: go.Figure | None = None
    table: pd.DataFrame | None = None
    footnotes: Sequence[str] = ()
    narrow: go.Figure | None = None


class Section:
    """A part of the report. `notes` say what does not apply, and why: such an exhibit is None."""

    def __init__(
        self, title: str, exhibits: Iterable[Exhibit | None], notes: Iterable[str] = ()
    ) -> None:
        self.title, self.exhibits, self.notes = title, list(filter(None, exhibits)), list(notes)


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
