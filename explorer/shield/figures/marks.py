"""ShieldBench's own plots: of the probe's scores, the weights, and the deployment conditions."""

from collections.abc import Mapping

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.heat_maps import TINTS, heat_maps
from explorer.charts.histograms import add_line, histogram_bars, on_axis, score_axis, share_axis
from explorer.charts.panels import Measure, Panel, named_axis
from explorer.charts.theme import ACCENT, LABEL_COLOURS, NEUTRAL, new_figure
from explorer.shield.conditions import CONDITIONS


def overlaid_histograms(bins: pd.DataFrame, lines: Mapping[str, float]) -> go.Figure:
    """The stage `after` is filled and `before` is outlined. `lines` has each one's 1% FPR line."""
    figure = new_figure(None, "Share of the class")
    figure.update_xaxes(score_axis(bins, lines.values(), "Score (projection)"))
    for bars in histogram_bars(bins[bins["stage"] == "after"]):
        faint = {"name": f"{bars['name']}, after", "marker": bars["marker"] | {"opacity": 0.5}}
        figure.add_trace(bars | faint)
    for label, rows in on_axis(bins[bins["stage"] == "before"]).groupby("label"):
        figure.add_scatter(
            x=[rows["low"].iloc[0], *rows["low"], rows["high"].iloc[-1]],
            y=[0, *rows["share"], 0],
            mode="lines",
            line={"color": LABEL_COLOURS[label], "shape": "hv", "width": 2},
            name=f"{label.capitalize()}, before",
            hoverinfo="skip",
        )
    add_line(figure, lines["before"], "1% FPR before", NEUTRAL, "dot")
    add_line(figure, lines["after"], "1% FPR after", ACCENT, height=0.93)
    return figure.update_layout(
        barmode="overlay", yaxis=share_axis(bins), legend_traceorder="normal"
    )


def condition_map(cells: pd.DataFrame, y: str, harm: Measure, help: Measure) -> go.Figure:
    """Each `y` by `condition`. A cell's `mark` stands beside its harmfulness."""
    order = list(CONDITIONS).index
    cells = cells.sort_values("condition", key=lambda names: names.map(order), kind="stable")
    cells = cells.assign(condition=[CONDITIONS[name].title for name in cells["condition"]])
    panels = [Panel(harm.title, cells, harm), Panel(help.title, cells.assign(mark=""), help)]
    return heat_maps(panels, y, "condition", across=1)


def locality_map(weights: pd.DataFrame) -> go.Figure:
    """Each `module` by `layer`, coloured by `relative_norm`. Untouched weights are blank."""
    modules = list(weights["module"].unique())
    touched = weights.assign(change=weights["relative_norm"].where(weights["changed"] > 0))
    cells = touched.pivot(index="module", columns="layer", values="change").loc[modules]
    figure = new_figure("Layer", None, 100 + 34 * len(modules))
    figure.add_heatmap(
        z=cells,
        x=cells.columns,
        zmin=0,
        zmax=weights["relative_norm"].max(),
        colorscale=(TINTS[0], ACCENT),
        colorbar={"title": "Change", "thickness": 12, "tickformat": ".2~%", "outlinewidth": 0},
        xgap=2,
        ygap=2,
        hoverongaps=False,
        hovertemplate="Layer %{x}: the change is %{z:.3~%} of the weight's norm<extra></extra>",
    )
    frame = {"showline": True, "mirror": True}
    layers = {"showgrid": False, "dtick": max(1, len(cells.columns) // 15)}
    return figure.update_layout(
        xaxis=layers | frame, yaxis=named_axis(modules, down=True) | frame, margin_t=10
    )
