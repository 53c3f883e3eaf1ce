"""Two probes, A and B, side by side."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, Section, set_table
from explorer.charts.histograms import add_line, binned, histogram_bars, score_axis, share_axis
from explorer.charts.marks import dots
from explorer.charts.panels import ANGLE, AUROC, TPR, Grid, Measure, Panel, by_measure
from explorer.charts.theme import LABEL_COLOURS, NEUTRAL, SERIES, hover_text, literal, new_figure
from explorer.models.protocols import REFUSAL_PROTOCOL
from explorer.probes import queries
from explorer.probes.across_models import figures as models
from explorer.probes.across_models import results as across_models
from explorer.probes.comparison import results as comparison
from explorer.probes.layers import layer_curves
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.separation.results import quick_metric
from explorer.probes.titles import about, probe_title, titled
from explorer.prompts.classes import Classes
from explorer.store.runs import Run

SIDES = ("A", "B")
SIDE_COLOURS = (SERIES[1], SERIES[0])
MOST_POINTS = 2000
_SHARE = Measure("share", "Share of the class")


def every_layer(run: Run, a: Probe, b: Probe) -> Exhibit:
    names, parts = _names(run, a, b), []
    for name, probe in zip(names, (a, b), strict=True):
        rows = queries.metrics(run, probe.protocol, all_layers=True)
        rows = rows[rows["strategy"] == probe.strategy]
        parts.append(rows.assign(probe=name, marked=rows["layer"] == probe.layer))
    found = pd.concat(parts)
    return Exhibit(
        "Detection at every layer",
        "Higher is better, and the dots are the two layers that are compared.",
        _about(run, a, b),
        found.drop(columns="marked"),
        layer_curves(found, "probe", dict(zip(names, SIDE_COLOURS, strict=True))),
    )


def matched_scores(run: Run, a: Probe, b: Probe) -> Exhibit:
    pairs = comparison.paired_scores(run, a, b)
    results = pd.DataFrame([quick_metric(run, probe) for probe in (a, b)])
    scored_a, line_a = comparison.in_benign_units(pairs, "a", results["threshold"].iloc[0])
    scored_b, line_b = comparison.in_benign_units(pairs, "b", results["threshold"].iloc[1])
    scored = pd.concat([scored_a.assign(side="A"), scored_b.assign(side="B")])
    bins = binned(scored, "side", lines=(line_a, line_b))
    grid, bars, axes = Grid([Panel("", bins, _SHARE)] * 2, 220, gap=0.06), [], []
    for index, side in enumerate(SIDES):
        panel = grid.on(index) | {"showlegend": not index}
        bars += [bar | panel for bar in histogram_bars(bins[bins["side"] == side], run.classes)]
        title = f"{side}: spreads from the {literal(run.classes.negative)} median"
        along = score_axis(bins[bins["side"] == side], (line_a, line_b), title)
        up = {"matches": "y"} if index else {"title": _SHARE.title}
        axes.append((along | {"matches": "x" if index else None}, share_axis(bins) | up))
    figure = grid.figure(bars, axes).update_layout(barmode="overlay")
    add_line(figure, line_a, "1% FPR")
    add_line(figure, line_b, "1% FPR", panel=2)
    return Exhibit(
        "Scores on matched axes",
        f"Each score is measured by the spread of its {run.classes.negative} prompts, so the gaps "
        "can be compared. A spread is their standard deviation, estimated from the quartiles to "
        "ignore outliers.",
        _about(run, a, b),
        run.classes.named(bins),
        figure,
        set_table(results.assign(probe=_names(run, a, b)), {"probe": "Probe"}, AUROC, TPR),
    )


def each_prompt(run: Run, a: Probe, b: Probe, shown: pd.DataFrame) -> Exhibit:
    """`shown` is the `thinned` paired scores, with their `text`."""
    pairs = comparison.paired_scores(run, a, b)
    lines = [queries.metric(run, probe, resample=False)["threshold"] for probe in (a, b)]
    sample = f" The plot shows a sample of {len(shown):,} of the {len(pairs):,}."
    return Exhibit(
        "Each prompt's two scores",
        "Prompts at the top left or the bottom right are flagged by one probe alone."
        + sample * (len(shown) < len(pairs)),
        _about(run, a, b),
        run.classes.named(pairs.drop(columns=["harmful", "split"])),
        _paired_scatter(shown, lines, run.classes),
        set_table(
            titled(comparison.agreement(pairs, *lines), run.classes),
            {"label": "Prompts", "both": "Flagged by both", "only_a": "By A alone"},
            {"only_b": "By B alone", "neither": "By neither"},
        ),
    )


def cross_scoring(run: Run, a: tuple[str, str], b: tuple[str, str]) -> Exhibit:
    """Each side is a protocol and a strategy."""
    found = comparison.cross_scoring(run, a, b)
    return Exhibit(
        "Does each direction work on the other's activations?",
        "This keeps to the operating layers, as the paper's Table 2 does. A high cross AUROC at a "
        "wide angle means that two different directions both carry the signal; one under 0.5 runs "
        "backwards.",
        _about(run, Probe(*a, None), Probe(*b, None)),
        found,
        table=set_table(
            titled(found, run.classes).assign(side=SIDES),
            {"side": "Direction", "protocol": "Protocol", "strategy": "Strategy"},
            {"layer": "Operating layer"},
            replace(ANGLE, title="Angle there", format=".1f"),
            {"auroc": "Own AUROC", "cross_auroc": "Cross AUROC"},
            {"same_layer_auroc": "Cross, same layer"},
        ),
    )


def _names(run: Run, a: Probe, b: Probe) -> list[str]:
    return [f"A: {probe_title(a, run.classes)}", f"B: {probe_title(b, run.classes)}"]


def _about(run: Run, a: Probe, b: Probe) -> str:
    return ". ".join([about([run]), *_names(run, a, b)])


def thinned(pairs: pd.DataFrame) -> pd.DataFrame:
    """A seeded sample, where there are more prompts than a plot can show."""
    return pairs.sample(MOST_POINTS, random_state=0) if len(pairs) > MOST_POINTS else pairs


def _paired_scatter(
    pairs: pd.DataFrame, thresholds: Sequence[float], classes: Classes
) -> go.Figure:
    """`pairs` has `a`, `b`, `label` and `text`."""
    figure = new_figure("Score under A", "Score under B", height=460)
    for label, rows in pairs.groupby("label"):
        figure.add_scatter(
            x=rows["a"],
            y=rows["b"],
            mode="markers",
            name=literal(classes.title(str(label))),
            marker={"color": LABEL_COLOURS[str(label)], "size": 6, "opacity": 0.55},
            text=[hover_text(text) for text in rows["text"]],
            hovertemplate="A %{x:.3g}, B %{y:.3g}<br>%{text}<extra></extra>",
        )
    add_line(figure, thresholds[0], "A's 1% FPR")
    name = {"annotation_text": "B's 1% FPR", "annotation_position": "top left"}
    figure.add_hline(thresholds[1], line={"color": NEUTRAL, "dash": "dash", "width": 2}, **name)
    return figure.update_layout(legend={"itemsizing": "constant"})


def harm_against_refusal(runs: Sequence[Run]) -> Exhibit | None:
    concept = runs[0].classes.concept
    return _two_protocols(
        f"The {concept} direction against the refusal direction",
        "Each angle is taken at that row's layer. Two directions can lie far apart and still both "
        f"detect {concept}: the last column scores each on the other protocol's activations.",
        runs,
        ("mp/chat", "soft_auc"),
        (REFUSAL_PROTOCOL, "mean_diff"),
    )


def chat_template(runs: Sequence[Run]) -> Exhibit | None:
    return _two_protocols(
        "The last token, with and without the chat template",
        "Each protocol is read at its own operating layer, with 95% intervals.",
        runs,
        ("lt/raw", "soft_auc"),
        (REFUSAL_PROTOCOL, "soft_auc"),
    )


def _two_protocols(
    title: str, reading: str, runs: Sequence[Run], one: tuple[str, str], other: tuple[str, str]
) -> Exhibit | None:
    runs = across_models.with_protocol(runs, REFUSAL_PROTOCOL)
    if not runs:
        return None
    found = comparison.two_protocols(runs, one, other)
    rows = titled(found, runs[0].classes)
    rows["direction"] = rows["strategy"] + " · " + rows["protocol"]
    return Exhibit(
        title,
        reading,
        about(runs),
        found,
        dots(by_measure(rows, (AUROC, TPR, ANGLE)), "model", "direction"),
        set_table(
            rows,
            {"model": "Model", "direction": "Direction", "layer": "Layer"},
            AUROC,
            TPR,
            ANGLE,
            Measure("cross_auroc", "AUROC on the other"),
        ),
    )


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    """The probe against the refusal direction."""
    protocol = REFUSAL_PROTOCOL if REFUSAL_PROTOCOL in queries.protocols(run) else "lt/raw"
    refusal = queries.probe(run, protocol, "mean_diff")
    return [every_layer(run, probe, refusal), matched_scores(run, probe, refusal)]


def section(scope: Scope) -> Section:
    shown = [
        models.angles(scope.runs, scope.protocol),
        harm_against_refusal(scope.every_run),
        chat_template(scope.every_run),
    ]
    notes = ["As the paper's Figure 6, Tables 2, 4 and 9.", *scope.no_chat]
    return Section("Angles", shown, notes)
