"""A figure in the form that the browser draws once, where it would otherwise draw it three times.

Streamlit hands Plotly each new figure twice, and Plotly starts again if it finds a template or a
packed array in the copy. It also starts again if the labels outgrow the margins.
"""

from copy import deepcopy
from typing import Any

import plotly.graph_objects as go

from explorer.charts.narrow import MARKUP, Layout, make_narrow

# Upper estimates in pixels. If one is too small, Plotly lays the figure out a second time.
_CHARACTER, _LINE, _NUMBERS, _TITLE, _COLOUR_BAR = 5.8, 19, 47, 22, 80


class OnScreen(go.Figure):
    """A figure fitted to the screen. It is a `Figure` so that Streamlit does not validate it."""

    def __init__(self, figure: go.Figure, narrow: bool = False) -> None:
        traces = [trace.to_plotly_json() for trace in figure.data]
        layout = _without_template(figure.layout.to_plotly_json(), traces)
        needed = _margins(layout, traces)
        margin = {side: max(size, needed[side]) for side, size in layout["margin"].items()}
        layout |= {"margin": margin, "datarevision": 1}
        if narrow:
            make_narrow(layout := deepcopy(layout), traces)
        self._drawn = {"data": traces, "layout": layout}

    def to_dict(self) -> dict[str, Any]:
        return self._drawn


def _without_template(layout: Layout, traces: list[Layout]) -> Layout:
    theme = layout.pop("template")["layout"]
    notes = [theme["annotationdefaults"] | note for note in layout.get("annotations", ())]
    axes = {f"{x}axis{trace.get(f'{x}axis', x)[1:]}" for trace in traces for x in "xy"}
    return _merged(
        theme | {axis: theme[axis[:5]] for axis in axes}, layout | {"annotations": notes}
    )


def _merged(below: Layout, above: Layout) -> Layout:
    both = (name for name in above if isinstance(below.get(name), dict))
    return below | above | {name: _merged(below[name], above[name]) for name in both}


def _margins(layout: Layout, traces: list[Layout]) -> dict[str, float]:
    across = [axis for name, axis in layout.items() if name.startswith("xaxis")]
    down, lines = layout["yaxis"], _tick_lines(layout["yaxis"])
    longest = max((len(line) for label in lines for line in label), default=0)
    left = _CHARACTER * longest + _NUMBERS
    edges = {"top": 0, "bottom": 0}
    for axis in across:
        tall = _LINE * max(map(len, _tick_lines(axis)), default=1) + 19 + _title_room(axis)
        side = axis.get("side", "bottom")
        edges[side] = max(edges[side], tall)
    has_bar = any("colorbar" in trace and trace.get("showscale", True) for trace in traces)
    return {
        "l": left + _title_room(down),
        "r": _COLOUR_BAR if has_bar else 0,
        "t": edges["top"],
        "b": edges["bottom"],
    }


def _tick_lines(axis: Layout) -> list[list[str]]:
    labels = axis["ticktext"] if "ticktext" in axis else axis.get("categoryarray", ())
    return [[MARKUP.sub("", line) for line in str(label).split("<br>")] for label in labels]


def _title_room(axis: Layout) -> int:
    return _TITLE if axis["title"].get("text") else 0
