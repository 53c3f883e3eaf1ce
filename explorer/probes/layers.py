"""Metrics through the depth of a model."""

from collections.abc import Mapping
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import curves
from explorer.charts.panels import AUROC, LAYER, TPR, Panel
from explorer.charts.theme import GRID, NEUTRAL, SERIES, new_figure
from explorer.probes import queries
from explorer.probes.ranking.results import at_layer
from explorer.probes.titles import about, about_probe, strategy_colours, strategy_title, titled
from explorer.store.runs import Run

_MEASURES = replace(AUROC, interval=None), replace(TPR, interval=None, axis=(-0.02, 1.02))


def every_layer(run: Run, probe: queries.Probe) -> Exhibit:
    assert probe.protocol is not None
    found = queries.metrics(run, probe.protocol, all_layers=True)
    marked = (found["strategy"] == probe.strategy) & (found["layer"] == probe.layer)
    lines = {
        strategy_title(name, run.classes): {
            "width": 3.5 if name == probe.strategy else 1.5,
            "dash": "solid" if strategy.supervised else "dot",
        }
        for name, strategy in queries.strategies(run).items()
    }
    figure = layer_curves(
        titled(found, run.classes).assign(marked=marked),
        "strategy",
        strategy_colours(run.classes),
        lines,
    )
    return Exhibit(
        "Detection at every layer",
        "Higher is better: your strategy is bold with a dot at your layer, and dotted lines see no "
        f"{run.classes.positive} prompt, so they take whichever sign does better.",
        about_probe(run, probe),
        found,
        _mark_operating(figure, queries.layers(run, probe.protocol)),
    )


def one_layer(run: Run, protocol: str, layer: int) -> Exhibit:
    found = at_layer(run, protocol, layer)
    rows = titled(found, run.classes).assign(flipped=found["flipped"].map({True: "Yes", False: ""}))
    rest = {"flipped": "Sign flipped", "best_layer": "Best layer", "best_auroc": "AUROC there"}
    table = set_table(rows, {"strategy": "Strategy"}, AUROC, TPR, rest)
    return Exhibit(f"The numbers at layer {layer}", "", about([run], protocol), found, table=table)


def validation(run: Run, protocol: str) -> Exhibit:
    layers = queries.layers(run, protocol)
    tied = [str(layer) for layer in layers["layer"][layers["tied"]]]
    verdict = f"layer {tied[0]} does best, with no tie"
    if len(tied) > 1:
        verdict = f"the shaded layers ({', '.join(tied)}) tie, and the earliest is taken"
    figure = new_figure("Layer", "Validation AUROC", height=260).add_scatter(
        x=layers["layer"],
        y=layers["validation_auroc"],
        mode="lines+markers",
        line={"color": SERIES[0]},
        marker={"size": 5 + 5 * layers["tied"], "opacity": 1, "line": {"width": 0}},
        hovertemplate="Layer %{x}: %{y:.4f}<extra></extra>",
    )
    return Exhibit(
        "How the operating layer was chosen",
        "The mean difference is scored on validation prompts, never on evaluation ones: "
        f"{verdict}.",
        about([run], protocol),
        layers,
        _mark_operating(figure.update_layout(xaxis=_layer_axis(layers), margin_t=24), layers),
    )


def layer_curves(
    rows: pd.DataFrame,
    series: str,
    colours: Mapping[str, str],
    lines: Mapping[str, Mapping[str, object]] | None = None,
) -> go.Figure:
    """AUROC on the left, and TPR at 1% FPR on the right. `marked` rows get a dot."""
    rows = rows[["layer", series, "marked", AUROC.column, TPR.column]].astype({"layer": int})
    panels = [Panel("", rows, measure) for measure in _MEASURES]
    return curves(panels, LAYER, series, colours, x_axis=_layer_axis(rows), lines=lines, by_x=True)


def _layer_axis(rows: pd.DataFrame) -> dict[str, object]:
    last = int(rows["layer"].max())
    step = next(step for step in (1, 2, 5, 10, 20, last + 1) if last <= 9 * step)
    return {"range": [-0.6, last + 0.6], "dtick": step, "showgrid": False}


def _mark_operating(figure: go.Figure, layers: pd.DataFrame) -> go.Figure:
    """A dashed line at the operating layer, and a band behind each layer that ties with it."""
    operating = int(layers["layer"][layers["operating"]].item())
    tied = layers["layer"][layers["tied"]].tolist()
    shapes, labels = [], []
    for axis in sorted({trace.xaxis or "x" for trace in figure.data}):
        place = {"xref": axis, "yref": f"y{axis[1:]} domain"}
        upright = place | {"y0": 0, "y1": 1, "layer": "below"}
        band = upright | {"type": "rect", "fillcolor": GRID, "line": {"width": 0}}
        shapes += [band | {"x0": at - 0.5, "x1": at + 0.5} for at in tied if len(tied) > 1]
        line = {"color": NEUTRAL, "dash": "dash", "width": 1.5}
        shapes.append(upright | {"type": "line", "x0": operating, "x1": operating, "line": line})
        side = "right" if operating > len(layers) / 2 else "left"
        label = {"text": f"Operating layer {operating}", "xanchor": side, "yanchor": "bottom"}
        labels.append(place | label | {"x": operating, "y": 1})
    figure.layout.shapes, figure.layout.annotations = shapes, labels
    return figure
