"""Dots with intervals, curves and scatters. Names come from the tables' own cells."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.panels import (
    Grid,
    Measure,
    Panel,
    Trace,
    distinct,
    hover,
    name_of,
    named_axis,
    palette,
    records,
)
from explorer.charts.theme import ACCENT, NEUTRAL, new_figure, translucent

Colours = Mapping[str, str] | None

SYMBOLS = ("circle", "diamond", "square", "triangle-up", "x", "star", "triangle-down", "cross")
_DASHES = ("solid", "dash", "dot", "dashdot")
_MOST_MARKED = 12


def dots(
    panels: Sequence[Panel],
    y: str,
    series: str | None = None,
    colours: Colours = None,
    *,
    across: int = 3,
    legend: bool = True,
) -> go.Figure:
    """A row for each value of `y`, with its interval. Series that share a row are set apart.

    Where the table has `hollow`, those rows are drawn open.
    """
    down, names = distinct(panels, y), distinct(panels, series) if series else [""]
    colour = palette(names, colours) if series else {"": ACCENT}
    shared = any(panel.rows[y].duplicated().any() for panel in panels)
    row_height = 14 + 10 * len(names) if shared else 28
    grid = Grid(panels, max(100, row_height * len(down)), across)
    traces, axes, listed = [], [], {"", *([] if legend else names)}
    for index, panel in enumerate(panels):
        for rank, name in enumerate(names):
            rows = panel.rows[panel.rows[series] == name] if series else panel.rows
            offset = 0.7 * ((rank + 0.5) / len(names) - 0.5) if shared else 0
            points = {
                "x": rows[panel.measure.column],
                "y": [down.index(value) + offset for value in rows[y]],
                "error_x": panel.measure.error_bars(rows),
                "customdata": panel.measure.links(rows),
                "mode": "markers",
                "marker": _marker(rows, colour[name], SYMBOLS[rank % len(SYMBOLS)]),
                "hovertext": [hover([row[y], name], panel.measure, row) for row in records(rows)],
            }
            traces.append(points | _series(name, rows, listed) | grid.on(index))
        y_axis = {"showticklabels": index % grid.columns == 0, "showgrid": not shared}
        axes.append((panel.axis_layout, named_axis(down, down=True) | y_axis))
    stripes = _stripes(grid, len(down)) if shared else []
    return grid.figure(traces, axes, stripes + grid.reference_lines("x"))


def curves(
    panels: Sequence[Panel],
    x: Measure,
    series: str,
    colours: Colours = None,
    *,
    across: int = 2,
    dashed: Sequence[str] = (),
    bands: bool = True,
    x_axis: Mapping[str, Any] | None = None,
    lines: Mapping[str, Mapping[str, Any]] | None = None,
    by_x: bool = False,
) -> go.Figure:
    """A line for each series, with its interval as a band or else as bars.

    Where the table has `marked`, those points get a dot; where it has `hollow`, an open one.
    `lines` restyles some series. `by_x` is for long curves: one hover gives every series' value.
    """
    names = distinct(panels, series)
    colour = palette(names, colours)
    gap = 0.06 if panels[0].title else 0.1
    grid = Grid(panels, 300 if len(panels) <= across else 220, across, gap)
    traces: list[Trace] = []
    axes, listed = [], {""}
    for index, panel in enumerate(panels):
        for name, rows in panel.rows.groupby(series, sort=False):
            rows, measure = rows.sort_values(x.column, kind="stable"), panel.measure
            if bands and measure.interval and measure.interval[0] in rows:
                shaded = band(rows[x.column], rows[list(measure.interval)], colour[name], 0.13)
                unlisted = {"legendgroup": name_of(name), "showlegend": False}
                traces.append(shaded | unlisted | grid.on(index))
            marked = rows.get("marked", pd.Series(len(rows) <= _MOST_MARKED, rows.index))
            sizes = (12 if by_x else 8) * marked.to_numpy()
            # Past the last colour, series differ by their dashes.
            dash = "dash" if name in dashed else _DASHES[names.index(name) // 8 % len(_DASHES)]
            line = {"color": colour[name], "width": 2, "dash": dash, **(lines or {}).get(name, {})}
            curve = {
                "x": rows[x.column],
                "y": rows[measure.column],
                "customdata": measure.links(rows),
                "error_y": None if bands else measure.error_bars(rows),
                "mode": "lines+markers",
                "line": line,
                "marker": _marker(rows, colour[name], "circle") | {"size": sizes},
            }
            if by_x:
                value = f"%{{y:{measure.format}}}"
                curve["hovertemplate"] = f"%{{fullData.name}}: {value}<extra></extra>"
            else:
                curve["hovertext"] = [
                    hover([name, f"{x.title}: {x.text(row)}"], measure, row)
                    for row in records(rows)
                ]
            traces.append(curve | _series(name, rows, listed) | grid.on(index))
        last_row = index >= len(panels) - grid.columns
        along = x.axis_layout | {"title": x.title if last_row else None} | dict(x_axis or {})
        axes.append((along, panel.axis_layout))
    figure = grid.figure(traces, axes, grid.reference_lines("y"))
    figure.layout.hovermode = "x" if by_x else None
    return figure


def scatter(
    rows: pd.DataFrame, x: Measure, y: Measure, series: str, shape: str, colours: Colours = None
) -> go.Figure:
    """Points with both intervals: coloured by `series` and shaped by `shape`, each with a key."""
    colour = palette(list(rows[series].unique()), colours)
    symbol = {name: SYMBOLS[at % len(SYMBOLS)] for at, name in enumerate(rows[shape].unique())}
    figure = new_figure(x.title, y.title, 460)
    for (name, shaped), part in rows.groupby([series, shape], sort=False):
        faint = {"color": translucent(colour[name], 0.45)}
        figure.add_scatter(
            x=part[x.column],
            y=part[y.column],
            customdata=y.links(part),
            error_x=(x.error_bars(part) or {}) | faint,
            error_y=(y.error_bars(part) or {}) | faint,
            mode="markers",
            marker=_marker(part, colour[name], symbol[shaped]) | {"size": 11},
            hovertext=[
                hover([name, shaped, f"{x.title}: {x.text(row)}"], y, row) for row in records(part)
            ],
            hoverinfo="text",
            legendgroup=name_of(name),
            showlegend=False,
        )
    keys = [(name, colour[name], "circle") for name in rows[series].unique()]
    keys += [(name, NEUTRAL, f"{one}-open") for name, one in symbol.items() if len(symbol) > 1]
    for name, key_colour, key_symbol in keys:
        figure.add_scatter(
            x=[None],
            y=[None],
            mode="markers",
            marker={"color": key_colour, "symbol": key_symbol, "size": 10},
            name=name_of(name),
            legendgroup=name_of(name),
        )
    legend = {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top", "tracegroupgap": 2}
    return figure.update_layout(
        xaxis=x.axis_layout, yaxis=y.axis_layout, legend=legend, showlegend=True, margin_t=16
    )


def _marker(rows: pd.DataFrame, colour: str, symbol: str) -> dict[str, Any]:
    hollow = rows["hollow"].tolist() if "hollow" in rows else []
    symbols = [f"{symbol}-open" if one else symbol for one in hollow] if any(hollow) else symbol
    line = {"color": colour, "width": 1.5 if any(hollow) else 0}
    return {"color": colour, "size": 9, "symbol": symbols, "line": line, "opacity": 1}


def _series(name: str, rows: pd.DataFrame, listed: set[str]) -> dict[str, Any]:
    """A series is in the legend once, and a click there hides it in every panel."""
    first = name not in listed and not rows.empty
    if first:
        listed.add(name)
    shown = name_of(name)
    return {"name": shown, "legendgroup": shown, "showlegend": first, "hoverinfo": "text"}


def band(x: Sequence[float], bounds: pd.DataFrame, colour: str, opacity: float) -> Trace:
    """The area between two columns."""
    low, high = bounds.to_numpy().T
    fill = {"fill": "toself", "fillcolor": translucent(colour, opacity)}
    return {
        "x": [*x, *x[::-1]],
        "y": [*high, *low[::-1]],
        "mode": "none",
        "hoverinfo": "skip",
    } | fill


def _stripes(grid: Grid, count: int) -> list[dict[str, Any]]:
    stripe = {"type": "rect", "x0": 0, "x1": 1, "layer": "below"}
    stripe |= {"fillcolor": translucent(NEUTRAL, 0.08), "line": {"width": 0}}
    return [
        stripe
        | {"xref": f"{on['xaxis']} domain", "yref": on["yaxis"], "y0": y - 0.5, "y1": y + 0.5}
        for on in map(grid.on, range(len(grid.panels)))
        for y in range(0, count, 2)
    ]
