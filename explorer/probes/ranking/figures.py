"""Every strategy and baseline of one run, with intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, Section, set_table
from explorer.charts.marks import dots
from explorer.charts.panels import AUROC, TPR, Measure, Panel
from explorer.charts.theme import ACCENT, NEUTRAL, SERIES
from explorer.probes import published, queries
from explorer.probes.across_models import figures as models
from explorer.probes.queries import Probe
from explorer.probes.ranking import results as headline
from explorer.probes.scope import Scope
from explorer.probes.titles import about, titled
from explorer.store.runs import Run

_QUOTED = {"auroc_quoted": "Quoted AUROC", "tpr_at_1pct_fpr_quoted": "Quoted TPR"}


def ranking(run: Run, protocol: str) -> Exhibit:
    found, quoted = headline.ranking(run, protocol), headline.quoted(run, protocol)
    rows = found.merge(quoted, how="left", on="strategy", suffixes=("", "_quoted"))
    is_probe = rows["strategy"].isin([*queries.strategies(run), queries.DETECTOR])
    rows = titled(rows, run.classes).assign(kind=np.where(is_probe, "Probes", "Baselines"))
    notes = []
    if flipped := ", ".join(rows["strategy"][rows["flipped"]]):
        notes.append(f"Sign flipped, as it sees no labels and ran backwards: {flipped}.")
    for row in rows[rows["left_out"] > 0].itertuples():
        notes.append(f"{row.strategy} has no score for {row.left_out} prompts.")
    columns: list[dict[str, str] | Measure] = [{"strategy": "Strategy"}, AUROC, TPR]
    quoted_title = None
    if len(quoted):
        own = "layer" in quoted
        quoted_title = "The paper (quoted)" if own else "Mean of the paper's 12 models (quoted)"
        whose = "for this model" if own else "as means over its models, not this one"
        notes.append(f"{published.CREDIT}, {whose}. {published.DIFFERENCES}")
        columns += [_QUOTED, *[Measure("layer_quoted", "Quoted layer", format=".0f")] * own]
    return Exhibit(
        f"Which strategy detects {run.classes.concept} best?",
        "Further right is better, and bars are 95% intervals; a high AUROC can hide a low share "
        "caught when few false alarms are allowed.",
        f"{about([run], protocol)} · layer {queries.operating_layer(run, protocol)}",
        found,
        _figure(rows, quoted_title),
        set_table(rows, *columns),
        notes,
    )


def _figure(rows: pd.DataFrame, quoted_title: str | None) -> go.Figure:
    least = min(0.5, rows["auroc"].min())
    measures = replace(AUROC, axis=(least - 0.03, 1.015)), replace(TPR, axis=(-0.03, 1.03))
    panels = [Panel("", rows, measure) for measure in measures]
    figure = dots(panels, "strategy", "kind", {"Probes": ACCENT, "Baselines": NEUTRAL})
    figure.update_traces(marker_symbol="circle")
    for measure, axis in zip(measures, ("", "2"), strict=True) if quoted_title else ():
        figure.add_scatter(
            x=rows[f"{measure.column}_quoted"],
            name=quoted_title,
            legendgroup=quoted_title,
            showlegend=not axis,
            y=list(range(len(rows))),
            mode="markers",
            marker={"color": SERIES[0], "symbol": "diamond-open", "size": 9, "line_width": 1.5},
            hovertemplate="%{y}: %{x:.3f}<extra>%{fullData.name}</extra>",
            xaxis=f"x{axis}",
            yaxis=f"y{axis}",
        )
    return figure


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol
    return [ranking(run, probe.protocol)]


def section(scope: Scope) -> Section:
    shown = [
        models.strategies(scope.runs, scope.protocol),
        models.auroc_against_tpr(scope.runs, scope.protocol),
        models.beside_the_paper(scope.every_run),
        *scope.each(lambda run, _: ranking(run, scope.protocol)),
    ]
    skipped = scope.no_chat if len(scope.runs) < len(scope.every_run) else []
    notes = ["As the paper's Figures 1 to 3, Tables 7 and 8.", *skipped]
    return Section("Detection", shown, notes)
