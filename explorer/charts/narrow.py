"""A figure laid out again for a phone, or for one column of a paper."""

import html
import re
import textwrap
from typing import Any

from explorer.charts.theme import literal

Layout = dict[str, Any]

NARROW_WIDTH = 360
# Matches only our own tags, because `literal` has escaped any that a user wrote.
MARKUP = re.compile(r"<[^>]*>")
_FONT, _LINE, _CHARACTER = 11, 14, 5.8
_NAME_LENGTH, _KEY_LENGTH, _TALLEST, _HEADING = 17, 44, 260, 30


def make_narrow(layout: Layout, traces: list[Layout]) -> None:
    """Stack the panels, wrap the names and turn those of columns. The theme must be merged in."""
    panels = [name[5:] for name in layout if name.startswith("xaxis")]
    panels.sort(key=lambda at: int(at or 1))
    tallest = _TALLEST if len(panels) == 1 else 0.65 * _TALLEST
    heights = [_fit_rows(layout[f"yaxis{at}"], layout["height"], tallest) for at in panels]
    beneath = max(_fit_columns(layout[f"xaxis{at}"]) for at in panels)
    gap, top = beneath + _HEADING, 0.0
    plotted = sum(heights) + gap * (len(panels) - 1)
    for at, height in zip(panels, heights, strict=True):
        layout[f"xaxis{at}"]["domain"] = [0, 1]
        layout[f"yaxis{at}"]["domain"] = [max(0, 1 - (top + height) / plotted), 1 - top / plotted]
        top += height + gap
    above = _fit_legend(layout, traces) + _HEADING
    if layout["xaxis"].get("side") == "top":
        above, beneath = beneath, 10
    names = [name for at in panels for name in layout[f"yaxis{at}"].get("ticktext", ())]
    left = _room(names) + 22 * bool(layout["yaxis"]["title"].get("text")) if names else 58
    layout["margin"] = {"l": left, "r": 14, "t": above, "b": beneath}
    layout["height"] = round(above + plotted + beneath)
    layout["font"]["size"] = _FONT
    _fit_cells(traces)


def _fit_rows(axis: Layout, figure_height: float, tallest: float) -> float:
    """Gives the panel's height."""
    bottom, top = axis.get("domain", (0, 1))
    height = (top - bottom) * (figure_height - 110)
    axis["title"] |= {"font": {"size": _FONT + 1}, "standoff": 6}
    if "ticktext" not in axis:
        return min(height, tallest)
    names = [_wrapped(name, _NAME_LENGTH) for name in axis["ticktext"]]
    axis |= {"ticktext": names, "showticklabels": True}
    return max(height, len(names) * (_LINE * max(name.count("<br>") + 1 for name in names) + 2))


def _fit_columns(axis: Layout) -> float:
    """Gives the room that the labels and the title need."""
    axis["title"] |= {"font": {"size": _FONT + 1}, "standoff": 6}
    room = 28 + 20 * bool(axis["title"].get("text"))
    if not axis.get("fixedrange"):
        return room
    names = [
        _wrapped(name, _NAME_LENGTH if len(axis["ticktext"]) < 10 else 28)
        for name in axis["ticktext"]
    ]
    axis |= {"ticktext": names, "tickangle": -90}
    return room + _room(names) - 20


def _fit_legend(layout: Layout, traces: list[Layout]) -> float:
    """Gives the room that it needs above the plot."""
    listed = [trace for trace in traces if trace.get("name") and trace.get("showlegend", True)]
    if not listed or not layout.get("showlegend", True):
        return 0
    for trace in listed:
        trace["name"] = _wrapped(trace["name"], _KEY_LENGTH)
    names = [trace["name"] for trace in listed]
    across = max(1, int((NARROW_WIDTH - 14) // (_room(names) + 32)))
    rows = -(-len(names) // across)
    room = 19 * rows + _LINE * sum(name.count("<br>") for name in names) + 8
    place = {"xref": "container", "yref": "container", "x": 0, "y": 1, "yanchor": "top"}
    flow = {"orientation": "h", "maxheight": room + 40, "traceorder": "normal"}
    layout["legend"] |= place | flow
    return room


def _fit_cells(traces: list[Layout]) -> None:
    """Cells that print their numbers need no colour bar."""
    printed = [trace for trace in traces if "text" in trace.get("mode", "")]
    maps = [trace for trace in traces if trace["type"] == "heatmap"]
    for trace in printed if maps else ():
        trace["text"] = [text.replace(" ", "<br>", 1) for text in trace["text"]]
        trace["textfont"] = {"size": _FONT - 1}
    for trace in maps if printed else ():
        trace["showscale"] = False


def _wrapped(name: object, length: int) -> str:
    text = html.unescape(MARKUP.sub("", str(name).replace("<br>", " ")))
    return "<br>".join(map(literal, textwrap.wrap(text, length)))


def _room(names: list[str]) -> float:
    lines = (html.unescape(line) for name in names for line in name.split("<br>"))
    return _CHARACTER * max(map(len, lines), default=0) + 12
