"""A layer's prompts in two dimensions. Tables have `x`, `y`, `position` and perhaps `text`."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, Section
from explorer.charts.panels import name_of
from explorer.charts.theme import (
    ACCENT,
    DIVERGING,
    LABEL_COLOURS,
    NEUTRAL,
    hover_text,
    literal,
    new_figure,
    series_colour,
)
from explorer.probes import queries
from explorer.probes.maps.neighbours import place_among
from explorer.probes.maps.results import placed
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.titles import about_probe
from explorer.prompts.classes import HARM, Classes
from explorer.prompts.sources import source_title
from explorer.store.runs import Run

METHOD_TITLES = {"umap": "UMAP", "pca": "PCA"}
_SYMBOLS = {"harmful": "diamond", "benign": "circle"}
_MOST_SOURCES = 8

Group = tuple[str, pd.DataFrame, dict[str, Any]]


def prompt_map(
    points: pd.DataFrame, method: str, colouring: str, classes: Classes = HARM
) -> go.Figure:
    """Each point carries its prompt's position as `customdata`, for selections."""
    title = METHOD_TITLES[method]
    figure = new_figure(f"{title} 1", f"{title} 2", 560)
    for name, rows, marker in COLOURINGS[colouring](points, classes):
        figure.add_scatter(
            x=rows["x"],
            y=rows["y"],
            mode="markers",
            name=f"{name_of(name)} ({len(rows):,})",
            marker={"size": 6, "opacity": 0.75, "symbol": _symbols(rows)} | marker,
            customdata=rows["position"].tolist(),
            hovertext=_hovers(rows, classes),
            hoverinfo="text",
        )
    bare = {"showticklabels": False, "showgrid": False, "showline": True, "mirror": True}
    scale = {"colorscale": DIVERGING, "colorbar": {"title": "Score", "thickness": 12, "len": 0.7}}
    return figure.update_layout(
        xaxis=bare, yaxis=bare, dragmode="lasso", coloraxis=scale, legend_itemsizing="constant"
    )


def with_typed_prompt(exhibit: Exhibit, neighbours: pd.DataFrame, text: str) -> Exhibit:
    """A copy with a star among the neighbours, joined to each."""
    figure, place = go.Figure(exhibit.figure), place_among(neighbours)
    xs, ys = (
        [end for value in neighbours[axis] for end in (start, value, None)]
        for axis, start in zip("xy", place, strict=True)
    )
    line = {"color": ACCENT, "width": 1}
    figure.add_scatter(x=xs, y=ys, mode="lines", line=line, hoverinfo="skip", showlegend=False)
    star = {"symbol": "star", "size": 20, "color": ACCENT, "line": {"color": "white", "width": 1.5}}
    figure.add_scatter(
        x=[place[0]],
        y=[place[1]],
        mode="markers",
        name="Your prompt",
        marker=star,
        unselected={"marker": {"opacity": 1}},
        hovertext=hover_text(text),
        hoverinfo="text",
    )
    return replace(exhibit, figure=figure)


def _by_label(points: pd.DataFrame, classes: Classes) -> Iterator[Group]:
    for label, rows in points.groupby("label"):
        yield classes.title(label), rows, {"color": LABEL_COLOURS[label]}


def _by_source(points: pd.DataFrame, classes: Classes) -> Iterator[Group]:
    largest = points["source"].value_counts().index[:_MOST_SOURCES]
    named = points["source"].isin(largest)
    for index, (source, rows) in enumerate(points[named].groupby("source")):
        yield source_title(source), rows, {"color": series_colour(index)}
    if not named.all():
        yield "Other sources", points[~named], {"color": NEUTRAL, "opacity": 0.35}


def _by_score(points: pd.DataFrame, classes: Classes) -> Iterator[Group]:
    # A few extreme scores would otherwise leave all the rest one colour.
    low, high = points["score"].quantile([0.02, 0.98])
    for label, rows in points.groupby("label"):
        marker = {"color": rows["score"].clip(low, high), "coloraxis": "coloraxis", "opacity": 0.9}
        yield classes.title(label), rows, marker | {"line": {"color": NEUTRAL, "width": 0.4}}


COLOURINGS = {"label": _by_label, "source": _by_source, "score": _by_score}


def _symbols(rows: pd.DataFrame) -> str | list[str]:
    symbols = rows["label"].map(_SYMBOLS)
    return symbols.iloc[0] if symbols.nunique() == 1 else symbols.tolist()


def _hovers(rows: pd.DataFrame, classes: Classes) -> list[str]:
    columns = rows.reindex(columns=["source", "label", "score", "text"]).to_numpy().tolist()
    return [
        f"<b>{name_of(source_title(source))}</b> · {literal(classes.name(label))} · "
        f"score {score:.3g}<br>{hover_text(text)}"
        for source, label, score, text in columns
    ]


_READINGS = {
    "umap": "UMAP keeps neighbours together, but the gaps between clusters mean little.",
    "pca": "PCA shows the two directions of most variance, which need not be those of $harm.",
}


def layer_map(run: Run, probe: Probe, points: pd.DataFrame, colouring: str) -> Exhibit:
    """`points` come from `layer_maps.placed`. If they have a `text`, hovers show it."""
    method = points["method"].iloc[0]
    total = int((queries.prompts(run)["split"] == "evaluation").sum())
    sample = f", from a sample of {len(points):,} of {total:,}" if len(points) < total else ""
    return Exhibit(
        f"{METHOD_TITLES[method]} of layer {probe.layer}",
        f"Each point is an evaluation prompt{sample}; the map is made without labels. "
        f"{run.classes.fill(_READINGS[method])}",
        about_probe(run, probe),
        run.classes.named(points),
        prompt_map(points, method, colouring, run.classes),
    )


def by_label(run: Run, probe: Probe) -> Exhibit | None:
    points = placed(run, probe, "umap")
    return None if points.empty else layer_map(run, probe, points, "label")


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    return [by_label(run, probe)]


def section(scope: Scope) -> Section:
    return Section("Maps", scope.each(by_label))
