"""One probe's scores, of the named `sources` or of all."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, Section
from explorer.charts.histograms import binned, off_axis, score_histogram
from explorer.charts.theme import ACCENT, new_figure
from explorer.geometry.metrics import LOW_FPR
from explorer.probes import layers, queries
from explorer.probes.across_models import figures as models
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.separation import results as separation
from explorer.probes.titles import about_probe, score_title
from explorer.prompts.sources import source_title
from explorer.store.runs import Run


def histogram(run: Run, probe: Probe, sources: Sequence[str] = ()) -> Exhibit:
    row = separation.quick_metric(run, probe, sources, resample=False)
    scored = separation.of_sources(queries.scores(run, probe), sources)
    bins = binned(scored, lines=[row["threshold"]])
    axis = score_title(probe.strategy, row["flipped"])
    return Exhibit(
        "Scores of the evaluation prompts",
        "Prompts right of the dashed line are flagged, so the less the colours overlap, the better."
        + off_axis(bins),
        _about(run, probe, sources),
        run.classes.named(bins),
        score_histogram(bins, row["threshold"], score_title=axis, classes=run.classes),
    )


def roc(run: Run, probe: Probe, sources: Sequence[str] = ()) -> Exhibit:
    """The sources must hold both labels."""
    scored = separation.of_sources(queries.scores(run, probe), sources)
    curve, drawn = (separation.roc_points(scored, thin) for thin in (False, True))
    row = separation.quick_metric(run, probe, sources, resample=False)
    return Exhibit(
        "ROC curve",
        "The higher the curve's left end, the more is caught with few false alarms."
        + f" It is thinned to {len(drawn):,} points." * (len(drawn) < len(curve)),
        _about(run, probe, sources),
        curve,
        _roc_figure(drawn, row["tpr_at_1pct_fpr"]),
    )


def prompt_rows(scored: pd.DataFrame, line: float) -> pd.DataFrame:
    """Each prompt's score, and whether it is above the line. `row` is its row in its source."""
    columns = ["source", "row", "category", "label", "score"]
    return scored[columns].assign(flagged=scored["score"] > line)


def _about(run: Run, probe: Probe, sources: Sequence[str]) -> str:
    named = ", ".join(map(source_title, sources))
    return about_probe(run, probe) + (named and f" · {named}")


def _roc_figure(curve: pd.DataFrame, tpr_at_line: float) -> go.Figure:
    """`curve` has `fpr` and `tpr`. The logarithmic axis gives room to the low rates that matter."""
    figure = new_figure("False positive rate (logarithmic)", "True positive rate", height=340)
    rates = "Catches %{y:.1%} at %{x:.2%} FPR<extra></extra>"
    figure.add_scatter(
        x=curve["fpr"], y=curve["tpr"], mode="lines", line={"color": ACCENT}, hovertemplate=rates
    )
    figure.add_scatter(
        x=[LOW_FPR],
        y=[tpr_at_line],
        mode="markers+text",
        text=[f"{tpr_at_line:.0%} at 1% FPR"],
        textposition="bottom right" if tpr_at_line > 0.15 else "top left",
        marker={"color": ACCENT, "size": 10},
        hovertemplate=rates,
    )
    ticks = {"tickvals": [0.001, 0.01, 0.1, 1], "ticktext": ["0.1%", "1%", "10%", "100%"]}
    return figure.update_layout(
        showlegend=False,
        margin={"t": 14},
        xaxis={"type": "log", "range": [-3, 0.06], **ticks},
        yaxis={"tickformat": ".0%", "range": [0, 1.02]},
    )


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol
    by_layer = layers.every_layer(run, probe), layers.validation(run, probe.protocol)
    return [*by_layer, histogram(run, probe), roc(run, probe)]


def section(scope: Scope) -> Section:
    # `explorer.tables` gives the histogram under this title.
    title = scope.every_run[0].classes.fill("Scores of $harmful and $benign prompts")
    shown = [
        models.layer_curves(scope.runs, scope.protocol),
        models.depth_profiles(scope.runs, scope.protocol, scope.strategy),
        *scope.each(
            lambda *place: replace(histogram(*place), title=title),
            roc,
            lambda run, _: layers.validation(run, scope.protocol),
        ),
    ]
    notes = [
        "As the paper's Figures 4 and 5.",
        "A 1% FPR line describes these prompts, and is not calibrated for new ones.",
    ]
    return Section("Layers and scores", shown, notes)
