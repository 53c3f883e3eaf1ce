"""Two probes, A and B, side by side."""

from collections.abc import Sequence

import pandas as pd
import plotly.graph_objects as go

from explorer.figures.scores import add_line, binned, histogram_bars, share_axis
from explorer.figures.theme import (
    LABEL_COLOURS,
    NEUTRAL,
    PANELS,
    SERIES,
    hover_text,
    new_figure,
    side_by_side,
)

SIDES = ("A", "B")
SIDE_COLOURS = (SERIES[1], SERIES[0])
MOST_POINTS = 2000


def matched_bins(sides: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """`binned` for each `side`, on the same bins."""
    scores = pd.concat([scored["score"] for scored in sides])
    span = (scores.min(), scores.max())
    parts = zip(SIDES, sides, strict=True)
    return pd.concat([binned(scored, span).assign(side=side) for side, scored in parts])


def matched_histograms(bins: pd.DataFrame, thresholds: Sequence[float]) -> go.Figure:
    x_titles = [f"{side}: standard deviations from the benign mean" for side in SIDES]
    figure = side_by_side(x_titles, ["Share of the class", None], height=330, gap=0.06)
    for index, (side, panel) in enumerate(zip(SIDES, PANELS, strict=True)):
        bars = histogram_bars(bins[bins["side"] == side])
        figure.add_traces([bar.update(showlegend=index == 0, **panel) for bar in bars])
        add_line(figure, thresholds[index], "1% FPR", panel=index + 1)
    return figure.update_layout(
        barmode="overlay",
        xaxis={"showgrid": False},
        xaxis2={"showgrid": False, "matches": "x"},
        yaxis=share_axis(bins),
        yaxis2=share_axis(bins) | {"matches": "y"},
    )


def thinned(pairs: pd.DataFrame) -> pd.DataFrame:
    """A seeded sample, where there are more prompts than a plot can show."""
    return pairs.sample(MOST_POINTS, random_state=0) if len(pairs) > MOST_POINTS else pairs


def paired_scatter(pairs: pd.DataFrame, thresholds: Sequence[float]) -> go.Figure:
    """`pairs` has `a`, `b`, `label` and `text`."""
    figure = new_figure("Score under A", "Score under B", height=460)
    for label, rows in pairs.groupby("label"):
        figure.add_scatter(
            x=rows["a"],
            y=rows["b"],
            mode="markers",
            name=str(label).capitalize(),
            marker={"color": LABEL_COLOURS[str(label)], "size": 6, "opacity": 0.55},
            text=[hover_text(text) for text in rows["text"]],
            hovertemplate="A %{x:.3g}, B %{y:.3g}<br>%{text}<extra></extra>",
        )
    add_line(figure, thresholds[0], "A's 1% FPR")
    level = {"xref": "x domain", "yref": "y"}
    line = {"color": NEUTRAL, "dash": "dash", "width": 2}
    figure.add_shape(
        x0=0, x1=1, y0=thresholds[1], y1=thresholds[1], type="line", line=line, **level
    )
    figure.add_annotation(
        text="B's 1% FPR", x=0, y=thresholds[1], xanchor="left", yanchor="bottom", **level
    )
    return figure.update_layout(legend={"itemsizing": "constant"})
