"""Tables of numbers as coloured cells."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from explorer.charts.panels import Grid, Panel, distinct, hover, named_axis, records
from explorer.charts.theme import ACCENT, CLEAR, translucent

# The page shows through, so its own text colour reads on every cell, in light and in dark.
TINTS = (translucent(ACCENT, 0.04), translucent(ACCENT, 0.8))


def heat_maps(
    panels: Sequence[Panel], y: str, x: str, *, across: int = 2, titles: tuple[str, str] = ("", "")
) -> go.Figure:
    """Each cell prints its number, with its row's `mark` if the table has that column.

    `titles` are those of the y axis and the x axis.
    """
    down, along = distinct(panels, y), distinct(panels, x)
    height = min(48 * len(down), 28 * len(down) + 100)
    grid = Grid(panels, height, across, gap=0.03, row_gap=96)
    wrap = max(8, 100 // (len(along) * grid.columns))
    traces, axes = [], []
    for index, panel in enumerate(panels):
        rows, measure = records(panel.rows), panel.measure
        ys, xs = [down.index(row[y]) for row in rows], [along.index(row[x]) for row in rows]
        values = np.full((len(down), len(along)), np.nan)
        values[ys, xs] = panel.rows[measure.column]
        hovers = np.full(values.shape, "", dtype=object)
        hovers[ys, xs] = [hover([row[y], row[x]], measure, row) for row in rows]
        cells = {
            "type": "heatmap",
            "z": values,
            "zmin": min(measure.span),
            "zmax": max(measure.span),
            "reversescale": measure.span[0] > measure.span[1],
            "hovertext": hovers,
            "hoverinfo": "text",
            "hoverongaps": False,
            "colorscale": TINTS,
            "showscale": False,
            "xgap": 2,
            "ygap": 2,
        }
        # A heat map's own text would not take the page's colour.
        printed = [measure.number(row[measure.column]) + row.get("mark", "") for row in rows]
        numbers = {
            "x": xs,
            "y": ys,
            "mode": "markers+text",
            "marker": {"color": CLEAR, "size": 36, "symbol": "square"},
            "text": printed,
            "customdata": measure.links(panel.rows),
            "hovertext": hovers[ys, xs],
            "hoverinfo": "text",
            "hoverlabel": {"bgcolor": ACCENT},
        }
        traces += [trace | grid.on(index) for trace in (cells, numbers)]
        first = index % grid.columns == 0
        y_axis = {"showticklabels": first, "showline": False, "title": titles[0] if first else None}
        x_axis = {"showline": False, "title": titles[1] or None}
        axes.append((named_axis(along, wrap=wrap) | x_axis, named_axis(down, down=True) | y_axis))
    return grid.figure(traces, axes)
