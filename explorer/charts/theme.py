"""One look for every figure. Each colour reads on white and on near-black alike."""

import html
import textwrap
from collections.abc import Mapping, Sequence
from functools import lru_cache

import plotly.graph_objects as go

HARMFUL, BENIGN = "#E0620D", "#2A8BD6"
LABEL_COLOURS = {"harmful": HARMFUL, "benign": BENIGN}
NEUTRAL = "#868B94"
GRID = "rgba(134, 139, 148, 0.2)"
CLEAR = "rgba(0, 0, 0, 0)"
# Orange and blue always mean harmful and benign, so other series avoid them.
SERIES = ("#12A087", "#8A6BE0", "#D6569B", "#B8960C", "#6FA83A", "#A9745B", NEUTRAL, "#58B7C4")
ACCENT = SERIES[1]
SEQUENTIAL = ("#F3F0FC", "#C9BCF2", "#9A83E3", "#6650C8", "#3A2A85")
DIVERGING = (BENIGN, "#E9E9EC", HARMFUL)

_AXIS = {
    "gridcolor": GRID,
    "linecolor": GRID,
    "zeroline": False,
    "automargin": True,
    "ticks": "",
    "ticklabelstandoff": 4,
    "title": {"standoff": 10, "font": {"size": 14}},
}
# Text has no colour here: it takes the app's, and an export sets its own.
TEMPLATE = go.layout.Template(
    layout={
        "font": {"family": '"Source Sans", Helvetica, Arial, sans-serif', "size": 13},
        "colorway": SERIES,
        "colorscale": {"sequential": SEQUENTIAL, "diverging": DIVERGING},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
        "legend": {"orientation": "h", "x": 0, "y": 1.02, "yanchor": "bottom", "bgcolor": CLEAR},
        "margin": {"l": 10, "r": 20, "t": 52, "b": 10},
        "hoverlabel": {"align": "left", "namelength": -1},
        "modebar": {"bgcolor": CLEAR, "color": NEUTRAL, "activecolor": ACCENT},
        "annotationdefaults": {"showarrow": False},
    }
)


def new_figure(
    x_title: str | None = None, y_title: str | None = None, height: int = 380
) -> go.Figure:
    axes = {"xaxis": {"title": {"text": x_title}}, "yaxis": {"title": {"text": y_title}}}
    return figure_of([], axes, height)


def figure_of(traces: Sequence[object], layout: Mapping[str, object], height: int) -> go.Figure:
    """A whole figure at once, which is much quicker than updating one."""
    base = {"template": TEMPLATE, "height": height, "paper_bgcolor": CLEAR, "plot_bgcolor": CLEAR}
    return go.Figure(list(traces), {**base, **layout})


def series_colour(index: int) -> str:
    return SERIES[index % len(SERIES)]


def translucent(colour: str, opacity: float) -> str:
    red, green, blue = bytes.fromhex(colour[1:])
    return f"rgba({red}, {green}, {blue}, {opacity})"


def literal(text: object) -> str:
    """Text that Plotly shows as it is. Use it for every name or prompt that a user gave."""
    # Plotly would also read `%{x}` as a template, and `$x$` as mathematics.
    escaped = html.escape(str(text), quote=False)
    return escaped.replace("%{", "%&#123;").replace("$", "&#36;")


@lru_cache(maxsize=16384)
def hover_text(text: str | None, width: int = 60, lines: int = 5) -> str:
    """A prompt, wrapped and shortened to fit a hover label."""
    if not isinstance(text, str):
        return ""
    wrapped = textwrap.wrap(text[: 2 * width * lines], width, max_lines=lines, placeholder=" …")
    return "<br>".join(map(literal, wrapped))
