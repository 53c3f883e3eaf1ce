"""How the scores of harmful and benign prompts fall. Tables have `score` and `label`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from explorer.charts.narrow import Layout
from explorer.charts.theme import ACCENT, LABEL_COLOURS, NEUTRAL, figure_of, literal
from explorer.prompts.classes import HARM, Classes

BINS = 60
# In median absolute deviations, which is 5.4 standard deviations of normal scores.
_REACH = 8
_HOVER = "%{customdata:,} LABEL prompts near %{x:.3g}<extra></extra>"
LINE = "1% FPR"


@dataclass(frozen=True, eq=False)
class Counts:
    """By label, the prompts in each bin. The first and last lie off the axis, beyond `edges`."""

    edges: np.ndarray
    by_label: dict[str, np.ndarray]

    @classmethod
    def of(cls, scores: Mapping[str, np.ndarray], lines: Iterable[float]) -> "Counts":
        edges = _edges(list(scores.values()), lines, BINS)
        return cls(edges, {label: _counted(one, edges) for label, one in scores.items()})

    @classmethod
    def in_table(cls, bins: pd.DataFrame) -> "Counts":
        """From rows of `binned`, which hold each label once."""
        edges = np.unique(on_axis(bins)[["low", "high"]])
        counts = {
            str(label): np.bincount(
                np.searchsorted(edges, rows["low"], "right"), rows["prompts"], len(edges) + 1
            ).astype(int)
            for label, rows in bins.groupby("label")
        }
        return cls(edges, counts)

    def bars(self, classes: Classes) -> list[Layout]:
        width = float(self.edges[1] - self.edges[0])
        return [
            {
                "type": "bar",
                "x": self.edges[:-1] + width / 2,
                "y": counts[1:-1] / counts.sum(),
                "width": width,
                "customdata": counts[1:-1],
                "name": f"{literal(classes.title(label))} ({counts.sum():,})",
                "legendgroup": label,
                "marker": {"color": LABEL_COLOURS[label], "opacity": 0.72, "line": {"width": 0}},
                "hovertemplate": _HOVER.replace("LABEL", literal(classes.name(label))),
            }
            for label, counts in self.by_label.items()
        ]

    def score_axis(self, lines: Iterable[float], title: str) -> Layout:
        """It spans the bars and any `lines` near them. Its title counts the prompts left out."""
        low, high = _widened(self.edges[0], self.edges[-1], lines)
        margin, every = 0.02 * (high - low), np.sum(list(self.by_label.values()), axis=0)
        beyond = {"lower": every[0], "higher": every[-1]}
        if counts := ", ".join(f"{count:,} {side}" for side, count in beyond.items() if count):
            title += f"<br><i>Prompts off the axis: {counts}</i>"
        return {"title": {"text": title}, "showgrid": False, "range": [low - margin, high + margin]}

    def drawing(self, threshold: float, score_title: str, classes: Classes) -> Layout:
        """What `score_histogram` changes from one set of scores to the next, as plain data."""
        along = self.score_axis([threshold], score_title)
        shape, label = _line(along["range"], threshold, LINE)
        tallest = max((counts[1:-1] / counts.sum()).max() for counts in self.by_label.values())
        axes = {"xaxis": along, "yaxis": _share_axis(tallest)}
        return {
            "data": self.bars(classes),
            "layout": axes | {"shapes": [shape], "annotations": [label]},
        }


def binned(
    scored: pd.DataFrame, *by: str, lines: Iterable[float] = (), count: int = BINS
) -> pd.DataFrame:
    """For each `label` and group of `by`: `low`, `high`, `prompts` and `share`, on shared bins.

    The bins span the bulk of every group, and any `lines` near it. Outliers go in a bin with an
    infinite end.
    """
    grouped = scored.groupby([*by, "label"])["score"]
    groups = {names: scores.to_numpy(float) for names, scores in grouped}
    edges, parts = _edges(list(groups.values()), lines, count), []
    for names, scores in groups.items():
        counts = _counted(scores, edges)
        bins = {"low": np.r_[-np.inf, edges], "high": np.r_[edges, np.inf], "prompts": counts}
        group = dict(zip([*by, "label"], names, strict=True))
        parts.append(pd.DataFrame(group | bins | {"share": counts / counts.sum()}))
    found = pd.concat(parts, ignore_index=True)
    kept = np.isfinite(found["high"] - found["low"]) | (found["prompts"] > 0)
    return found[kept].reset_index(drop=True)


def on_axis(bins: pd.DataFrame) -> pd.DataFrame:
    return bins[np.isfinite(bins["high"] - bins["low"])]


def off_axis(bins: pd.DataFrame) -> str:
    """A sentence to append, which counts the prompts off the axis. Empty if there are none."""
    count = bins["prompts"].sum() - on_axis(bins)["prompts"].sum()
    scores = "prompt lies" if count == 1 else "prompts lie"
    return f" {count:,} {scores} off the axis, too far from the rest to draw." if count else ""


def score_histogram(
    bins: pd.DataFrame,
    threshold: float | None,
    *,
    score_title: str = "Score",
    threshold_title: str = LINE,
    marks: Mapping[str, float] | None = None,
    classes: Classes = HARM,
) -> go.Figure:
    """`bins` comes from `binned`. `marks` are named scores, such as those of typed prompts."""
    marks, counts = marks or {}, Counts.in_table(bins)
    lines = [*marks.values(), *([] if threshold is None else [threshold])]
    up = share_axis(bins) | {"title": {"text": "Share of the class"}}
    layout = {"barmode": "overlay", "xaxis": counts.score_axis(lines, score_title), "yaxis": up}
    figure = figure_of(counts.bars(classes), layout, 380)
    if threshold is not None:
        add_line(figure, threshold, threshold_title)
    for rank, (name, score) in enumerate(marks.items()):
        # The name goes on the side away from the threshold, whose line would cross it.
        below = threshold is not None and score < threshold
        height = 0.92 - 0.08 * (rank % 10)
        add_line(figure, score, name, ACCENT, "solid", height=height, name_on_left=below)
    return figure


def score_axis(bins: pd.DataFrame, lines: Iterable[float], title: str) -> Layout:
    return Counts.in_table(bins).score_axis(lines, title)


def share_axis(bins: pd.DataFrame) -> Layout:
    return _share_axis(on_axis(bins)["share"].max())


def histogram_bars(bins: pd.DataFrame, classes: Classes = HARM) -> list[Layout]:
    return Counts.in_table(bins).bars(classes)


def add_line(
    figure: go.Figure,
    x: float,
    title: str,
    colour: str = NEUTRAL,
    dash: str = "dash",
    *,
    height: float = 1.0,
    panel: int = 1,
    name_on_left: bool = False,
) -> None:
    """A named upright line that reaches `height`, as a share of the plot's own."""
    suffix = "" if panel == 1 else panel
    shape, label = _line(figure.layout[f"xaxis{suffix}"].range, x, title, name_on_left)
    place = {"xref": f"x{suffix}", "yref": f"y{suffix} domain"}
    line = shape["line"] | {"color": colour, "dash": dash}
    figure.add_shape(shape | place | {"y1": height, "line": line})
    figure.add_annotation(label | place | {"y": height})


def _line(
    span: Sequence[float] | None, x: float, title: str, name_on_left: bool = False
) -> tuple[Layout, Layout]:
    """A shape and its label. A line beyond its axis stands at the edge, and says its value."""
    if span:
        along = (x - span[0]) / (span[1] - span[0])
        if not 0 <= along <= 1:
            value = f"{x:.3g}".replace("-", "−")
            title = f"← {title} at {value}" if along < 0 else f"{title} at {value} →"
            x = float(np.interp(along, (0, 1), span))
        name_on_left = along > 0.8 or (name_on_left and along > 0.2)
    place = {"xref": "x", "yref": "y domain"}
    line = {"color": NEUTRAL, "dash": "dash", "width": 2}
    anchor, shift = ("right", -3) if name_on_left else ("left", 3)
    label = {"text": literal(title), "xanchor": anchor, "yanchor": "top", "xshift": shift}
    return (
        place | {"type": "line", "x0": x, "x1": x, "y0": 0, "y1": 1, "line": line},
        place | label | {"x": x, "y": 1, "showarrow": False},
    )


def _share_axis(tallest: float) -> Layout:
    """It leaves room above the bars for the names of lines."""
    return {"tickformat": ".0%", "range": [0, 1.2 * tallest]}


def _edges(groups: Sequence[np.ndarray], lines: Iterable[float], count: int) -> np.ndarray:
    centres = np.array([np.median(scores) for scores in groups])
    spreads = [np.median(np.abs(one - centre)) for one, centre in zip(groups, centres, strict=True)]
    reach = _REACH * np.array(spreads)
    if not reach.any():  # most scores are equal, so none counts as far
        reach += np.inf
    low, high = _widened((centres - reach).min(), (centres + reach).max(), lines)
    scores = np.concatenate(groups)
    return np.histogram_bin_edges(scores[(low <= scores) & (scores <= high)], count)


def _counted(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    inside = np.histogram(scores, edges)[0]
    return np.r_[(scores < edges[0]).sum(), inside, (scores > edges[-1]).sum()]


def _widened(low: float, high: float, lines: Iterable[float]) -> tuple[float, float]:
    """Stretch the span to include each line that lies within one span's width of it."""
    near = [at for at in lines if 2 * low - high <= at <= 2 * high - low]
    return min([low, *near]), max([high, *near])
