"""Figures of one or more panels: what a panel measures, and the grid that holds them."""

import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.theme import NEUTRAL, figure_of, literal, series_colour

# Plotly checks a trace object twice on its way into a figure, and a dict once.
Trace = dict[str, Any]

_LONGEST_NAME = 56


@dataclass(frozen=True)
class Measure:
    """A column of numbers, and how to show it.

    `interval` names the columns of its bounds. `span` runs from faint colour to strong, `axis`
    fixes its axis, and `reference` is a value to mark with a line, such as chance. `link` names a
    column whose cell a click on a point gives back.
    """

    column: str
    title: str
    interval: tuple[str, str] | None = None
    format: str = ".3f"
    unit: str = ""
    span: tuple[float, float] = (0, 1)
    axis: tuple[float, float] | None = None
    reference: float | None = None
    logarithmic: bool = False
    link: str | None = None

    def number(self, value: float | None) -> str:
        return "–" if pd.isna(value) else f"{value:{self.format}}{self.unit}".replace("-", "−")

    def bounds(self, row: Mapping[str, Any]) -> str:
        """As in "0.963 to 0.980", or nothing for a row with no interval."""
        ends = [row.get(column) for column in self.interval or ()]
        return "" if not ends or pd.isna(ends[0]) else " to ".join(map(self.number, ends))

    def text(self, row: Mapping[str, Any]) -> str:
        """As in "0.972 (0.963 to 0.980)"."""
        bounds = self.bounds(row)
        return self.number(row[self.column]) + (bounds and f" ({bounds})")

    def texts(self, rows: pd.DataFrame) -> list[str]:
        return [self.text(row) for row in records(rows)]

    def links(self, rows: pd.DataFrame) -> list[str] | None:
        return rows[self.link].tolist() if self.link in rows else None

    def error_bars(self, rows: pd.DataFrame) -> dict[str, Any] | None:
        if not self.interval or self.interval[0] not in rows:
            return None
        value, low, high = (rows[name].astype(float) for name in (self.column, *self.interval))
        return {"array": high - value, "arrayminus": value - low, "width": 0, "thickness": 1.5}

    @property
    def axis_layout(self) -> dict[str, Any]:
        scale = {"type": "log", "dtick": 1, "exponentformat": "none"} if self.logarithmic else {}
        return {"range": self.axis, "ticksuffix": self.unit} | scale


AUROC = Measure("auroc", "AUROC", ("auroc_low", "auroc_high"), span=(0.5, 1))
TPR = Measure("tpr_at_1pct_fpr", "TPR at 1% FPR", ("tpr_low", "tpr_high"))
ANGLE = Measure("angle", "Angle", format=".0f", unit="°", span=(90, 0), axis=(0, 92))
LAYER = Measure("layer", "Layer", format="d")


@dataclass(frozen=True, eq=False)
class Panel:
    title: str
    rows: pd.DataFrame
    measure: Measure

    @property
    def axis_layout(self) -> dict[str, Any]:
        """A panel with no title names its measure on the axis."""
        return self.measure.axis_layout | ({} if self.title else {"title": self.measure.title})


def by_measure(rows: pd.DataFrame, measures: Sequence[Measure] = (AUROC, TPR)) -> list[Panel]:
    return [Panel(measure.title, rows, measure) for measure in measures]


def by_group(rows: pd.DataFrame, column: str, measure: Measure) -> list[Panel]:
    return [Panel(str(name), part, measure) for name, part in rows.groupby(column, sort=False)]


@dataclass(frozen=True)
class Grid:
    """Equal panels, `across` to a row. `gap` is a share of the width; the rest are pixels."""

    panels: Sequence[Panel]
    panel_height: int
    across: int = 2
    gap: float = 0.04
    row_gap: int = 68

    @property
    def columns(self) -> int:
        return min(self.across, len(self.panels))

    @property
    def rows(self) -> int:
        return -(-len(self.panels) // self.columns)

    def on(self, index: int) -> dict[str, str]:
        """The arguments that put a trace in a panel."""
        return {"xaxis": f"x{_suffix(index)}", "yaxis": f"y{_suffix(index)}"}

    def figure(
        self,
        traces: Sequence[Trace],
        axes: Sequence[tuple[dict[str, Any], dict[str, Any]]],
        shapes: Sequence[dict[str, Any]] = (),
    ) -> go.Figure:
        """`axes` holds the layout of each panel's x axis and y axis."""
        plotted = self.rows * (self.panel_height + self.row_gap) - self.row_gap
        width = (1 + self.gap) / self.columns
        layout: dict[str, Any] = {"annotations": [], "shapes": shapes}
        for index, (panel, (x_axis, y_axis)) in enumerate(zip(self.panels, axes, strict=True)):
            row, column = divmod(index, self.columns)
            left, top = column * width, 1 - row * (self.panel_height + self.row_gap) / plotted
            across = [left, min(left + width - self.gap, 1)]
            down = [max(top - self.panel_height / plotted, 0), top]
            at = _suffix(index)
            layout[f"xaxis{at}"] = {"domain": across, "anchor": f"y{at}"} | x_axis
            layout[f"yaxis{at}"] = {"domain": down, "anchor": f"x{at}"} | y_axis
            heading = {"text": f"<b>{name_of(panel.title)}</b>", "x": 0, "y": 1, "yshift": 4}
            heading |= {"xref": f"x{at} domain", "yref": f"y{at} domain"}
            anchors = {"xanchor": "left", "yanchor": "bottom"}
            layout["annotations"] += [heading | anchors] if panel.title else []
        # The legend sits above the panels' headings.
        legend = {"y": 1 + 30 / plotted}
        has_legend = any(trace.get("showlegend") for trace in traces)
        top_margin = 76 if has_legend else 30
        layout |= {"legend": legend, "showlegend": has_legend, "margin": {"t": top_margin}}
        return figure_of(traces, layout, plotted + top_margin + 60)

    def reference_lines(self, along: str) -> list[dict[str, Any]]:
        """A dotted line at each measure's reference. `along` is the axis that it is measured on."""
        other = "y" if along == "x" else "x"
        return [
            {
                "type": "line",
                "layer": "below",
                "line": {"color": NEUTRAL, "dash": "dot", "width": 1.5},
                f"{along}ref": f"{along}{_suffix(index)}",
                f"{other}ref": f"{other}{_suffix(index)} domain",
                f"{along}0": panel.measure.reference,
                f"{along}1": panel.measure.reference,
                f"{other}0": 0,
                f"{other}1": 1,
            }
            for index, panel in enumerate(self.panels)
            if panel.measure.reference is not None
        ]


def records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """As `to_dict("records")`, which is several times slower on a short, wide table."""
    names = rows.columns.tolist()
    return [dict(zip(names, row, strict=True)) for row in rows.to_numpy(object, na_value=None)]


def distinct(panels: Sequence[Panel], column: str) -> list[str]:
    """A column's values over all panels, in order of appearance."""
    return list(dict.fromkeys(value for panel in panels for value in panel.rows[column]))


def palette(names: Sequence[str], given: Mapping[str, str] | None) -> dict[str, str]:
    return {name: series_colour(index) for index, name in enumerate(names)} | dict(given or {})


def name_of(name: object, wrap: int = _LONGEST_NAME) -> str:
    """A name from a table as safe text, short enough for an axis or a legend."""
    text = str(name)
    text = text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"
    return "<br>".join(map(literal, textwrap.wrap(text, wrap, break_long_words=False)))


def hover(names: Sequence[object], measure: Measure, row: Mapping[str, Any]) -> str:
    lines = [*names, f"{measure.title}: {measure.text(row)}", row.get("note")]
    return "<br>".join(literal(line) for line in lines if line)


def named_axis(names: Sequence[str], *, down: bool = False, wrap: int = _LONGEST_NAME) -> dict:
    """Names at 0, 1, 2…, so that one that looks like a number or a date stays a name."""
    ends = [-0.5, len(names) - 0.5]
    return {
        "tickvals": list(range(len(names))),
        "ticktext": [name_of(name, wrap) for name in names],
        "range": ends[::-1] if down else ends,
        "ticklabelstandoff": 6,
        "showgrid": False,
        "fixedrange": True,
    }


def _suffix(index: int) -> str:
    return str(index + 1) if index else ""
