"""Matrices of angles. The stronger the colour, the closer the two directions."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit
from explorer.charts.panels import named_axis
from explorer.charts.theme import ACCENT, new_figure, translucent
from explorer.probes.angles import results as angles
from explorer.probes.queries import Probe
from explorer.probes.titles import about, protocol_title, strategy_title
from explorer.store.runs import Run

# See-through colours suit both themes, and keep the theme's own text legible on top.
_SHADING = {
    "zmin": 0,
    "zmax": 90,
    "colorscale": [[0, translucent(ACCENT, 0.95)], [1, translucent(ACCENT, 0.05)]],
    "colorbar": {"ticksuffix": "°", "dtick": 30, "thickness": 12, "outlinewidth": 0},
}


def across_strategies(run: Run, protocol: str, layer: int) -> Exhibit:
    matrix = angles.across_strategies(run, protocol, layer)
    floors = angles.noise_floors(run, protocol, layer)
    return Exhibit(
        "Across strategies",
        "Stronger colour means closer directions; an angle no larger than the noise floor on the "
        "diagonal may be chance."
        + ("" if len(floors) > 1 else " The other strategies' floors are at the operating layer."),
        f"Angles · {about([run], protocol)} · layer {layer}",
        matrix.assign(noise_floor=floors).reset_index(names="strategy"),
        named_matrix(matrix, lambda name: strategy_title(name, run.classes), floors),
    )


def across_protocols(run: Run, strategy: str, layer: int) -> Exhibit:
    matrix = angles.across_protocols(run, strategy, layer)
    known = {name: angles.noise_floors(run, name, layer) for name in matrix.index}
    floors = {name: one[strategy] for name, one in known.items() if strategy in one}
    return Exhibit(
        "Across protocols",
        f"Each direction is {strategy_title(strategy, run.classes)} at layer {layer}, so a wide "
        "angle means that the pooling or the template alone changes what is found."
        + " Other floors are at their own operating layers."
        * (len(floors) < len(matrix)),
        f"Angles · {about([run], strategy=strategy)} · layer {layer}",
        matrix.assign(noise_floor=floors).reset_index(names="protocol"),
        named_matrix(matrix, protocol_title, floors),
    )


def across_layers(run: Run, protocol: str, strategy: str) -> Exhibit:
    matrix = angles.across_layers(run, protocol, strategy)
    figure = new_figure("Layer", "Layer", height=480)
    hover = "Layers %{y} and %{x}: %{z:.1f}°<extra></extra>"
    figure.add_heatmap(z=matrix.to_numpy(), hovertemplate=hover, **_SHADING)
    axis = {"showgrid": False, "dtick": 1 if len(matrix) < 10 else 5}
    return Exhibit(
        "Across layers",
        "A block of strong colour is a stretch of layers that share one direction.",
        f"Angles · {about([run], protocol, strategy)}",
        matrix.reset_index(names="layer"),
        figure.update_layout(xaxis=axis, yaxis=axis | {"autorange": "reversed"}, margin_t=14),
    )


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol and probe.layer is not None
    return [
        across_strategies(run, probe.protocol, probe.layer),
        across_protocols(run, probe.strategy, probe.layer),
        across_layers(run, probe.protocol, probe.strategy),
    ]


def named_matrix(
    matrix: pd.DataFrame, title: Callable[[str], str], floors: Mapping[str, float]
) -> go.Figure:
    """Each cell holds its angle, and the diagonal holds the noise floors that are known."""
    names, count = [title(name) for name in matrix.index], len(matrix)
    values = matrix.to_numpy(copy=True)
    text = [[f"{value:.0f}°" for value in row] for row in values]
    for place, name in enumerate(matrix.index):
        text[place][place] = f"<i>floor {floors[name]:.0f}°</i>" if name in floors else ""
    np.fill_diagonal(values, np.nan)
    figure = new_figure(height=90 + 38 * count)
    hover = {"hoverongaps": False, "hovertemplate": "%{y}<br>%{x}<br>%{z:.1f}°<extra></extra>"}
    figure.add_heatmap(z=values, xgap=2, ygap=2, **hover, **_SHADING)
    down, along = np.divmod(range(count**2), count)
    figure.add_scatter(x=along, y=down, text=np.ravel(text), mode="text", hoverinfo="skip")
    columns = named_axis(names, wrap=13) | {"side": "top", "tickangle": 0}
    return figure.update_layout(xaxis=columns, yaxis=named_axis(names, down=True))
