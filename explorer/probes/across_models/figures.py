"""Models side by side. Every run must have the protocol."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table, with_spread
from explorer.charts.heat_maps import heat_maps
from explorer.charts.marks import curves, dots, scatter
from explorer.charts.panels import ANGLE, AUROC, LAYER, TPR, Measure, Panel, by_group, by_measure
from explorer.charts.theme import ACCENT, NEUTRAL
from explorer.probes import published, queries
from explorer.probes.across_models import results as across_models
from explorer.probes.kind import GEOMETRY
from explorer.probes.scope import Scope
from explorer.probes.titles import about, strategy_colours, strategy_title, titled
from explorer.store.folder import Store
from explorer.store.runs import Run

_MODEL, _STRATEGY, _LAYER = {"model": "Model"}, {"strategy": "Strategy"}, {"layer": "Layer"}
_DEPTH = Measure("depth", "Relative depth", format=".2f")
_SIZE = Measure("millions", "Parameters (millions)", format=",.0f")
_OURS, _QUOTED = "Ours", "Quoted from the paper"


def strategies(runs: Sequence[Run], protocol: str) -> Exhibit:
    found = across_models.results(runs, protocol)
    rows = titled(found, runs[0].classes).assign(mark=np.where(found["flipped"], "*", ""))
    shown = rows
    if len(runs) > 1:
        means = titled(across_models.strategy_means(found), runs[0].classes).assign(
            model="Mean", mark=""
        )
        shown = pd.concat([rows, means])
    return Exhibit(
        "Every strategy on every model",
        "Stronger colour is better; each model is read at its own operating layer. A star marks a "
        "strategy that sees no labels and ran backwards, so that its sign was flipped.",
        about(runs, protocol),
        found,
        heat_maps(by_measure(shown), "model", "strategy", across=1),
        set_table(rows, _MODEL | _STRATEGY | _LAYER, AUROC, TPR, {"flipped": "Sign flipped"}),
    )


def auroc_against_tpr(runs: Sequence[Run], protocol: str) -> Exhibit:
    found = across_models.results(runs, protocol)
    supervised = found["strategy"].isin(queries.supervised(*runs))
    means = titled(across_models.strategy_means(found), runs[0].classes)
    return Exhibit(
        "AUROC against TPR at 1% FPR",
        "Each point is one supervised strategy on one model, with 95% intervals. Points that are "
        "close from left to right but far apart in height differ in a way that AUROC hides.",
        about(runs, protocol),
        found[supervised],
        scatter(
            titled(found[supervised], runs[0].classes),
            AUROC,
            TPR,
            "strategy",
            "model",
            strategy_colours(runs[0].classes),
        ),
        set_table(means, _STRATEGY).assign(
            **{f"{one.title}, mean ± SD": with_spread(means, one) for one in (AUROC, TPR)}
        ),
    )


def depth_profiles(runs: Sequence[Run], protocol: str, strategy: str) -> Exhibit:
    found = across_models.layer_profiles(runs, protocol)
    found = found[found["strategy"] == strategy]
    best, worst = found[found["operating"]], across_models.worst_layers(found)
    rows = best.merge(worst, on="model", suffixes=("", "_worst"))
    return Exhibit(
        "From the first block to the last",
        "Depth is the layer as a share of the model's own, so that models of any size line up. "
        "A dot marks each operating layer, which was chosen on validation prompts.",
        about(runs, protocol, strategy),
        found,
        curves(by_measure(found.assign(marked=found["operating"])), _DEPTH, "model"),
        set_table(
            rows,
            _MODEL | {"layer": "Operating layer"},
            AUROC,
            TPR,
            {"layer_worst": "Worst layer", "auroc_worst": "AUROC there"},
        ),
    )


def layer_curves(runs: Sequence[Run], protocol: str) -> Exhibit:
    found = across_models.layer_profiles(runs, protocol)
    rows = titled(found, runs[0].classes).assign(
        marked=found["operating"], layer=found["layer"].astype(int)
    )
    measure = replace(AUROC, axis=(min(0.48, found["auroc"].min() - 0.02), 1.02))
    worst = titled(across_models.worst_layers(found), runs[0].classes)
    return Exhibit(
        "AUROC of every strategy at every layer",
        "Dots mark the operating layer. Look for a valley in the middle layers, and for whether "
        "the two-class angle stays above it. The table has each curve's lowest point.",
        about(runs, protocol),
        found,
        curves(
            by_group(rows, "model", measure), LAYER, "strategy", strategy_colours(runs[0].classes)
        ),
        set_table(worst, _MODEL | _STRATEGY | {"layer": "Worst layer"}, AUROC, TPR),
    )


def angles(runs: Sequence[Run], protocol: str) -> Exhibit:
    found = across_models.strategy_angles(runs, protocol)
    means = across_models.mean_angles(found)
    title = partial(strategy_title, classes=runs[0].classes)
    rows = means.assign(one=means["one"].map(title), other=means["other"].map(title))
    marks = ["" if pd.isna(spread) else f" ± {spread:.0f}" for spread in rows["angle_sd"]]
    extremes = (replace(ANGLE, column=name, title=name.capitalize()) for name in ("least", "most"))
    return Exhibit(
        "Angles between the strategies' directions",
        "The mean over models ± its standard deviation, at each operating layer. Stronger colour "
        "means closer directions: 0° is the same line, and unrelated ones lie near 90°.",
        about(runs, protocol),
        found,
        heat_maps([Panel("Angle", rows.assign(mark=marks), ANGLE)], "other", "one"),
        set_table(
            rows.assign(mean=with_spread(rows, ANGLE)),
            {"one": "Direction", "other": "Against", "mean": "Angle, mean ± SD"},
            *extremes,
        ),
    )


def by_size(runs: Sequence[Run], protocol: str, strategy: str) -> Exhibit:
    found = across_models.results(runs, protocol)
    found = found[found["strategy"] == strategy].sort_values("parameters", kind="stable")
    rows = found.assign(
        line=found["family"] + " " + found["variant"],
        millions=found["parameters"] / 1e6,
        note=found["model"],
        marked=True,
    )
    sizes = sorted(set(rows["millions"]))
    ticks = {"type": "log", "tickvals": sizes, "ticktext": [f"{size:,.0f}" for size in sizes]}
    return Exhibit(
        "By model size",
        "A line joins the sizes of one family and variant, with 95% intervals. Only such a line "
        "shows an effect of size: separate points also differ in training.",
        about(runs, protocol, strategy),
        found,
        curves(by_measure(rows), _SIZE, "line", bands=False, x_axis=ticks),
        set_table(rows, _MODEL | {"family": "Family", "variant": "Variant"}, _SIZE, AUROC, TPR),
    )


def beside_the_paper(runs: Sequence[Run]) -> Exhibit | None:
    """None where no model is one of the paper's."""
    runs = [run for run in runs if not published.published(run.model.name).empty]
    if not runs:
        return None
    found = across_models.beside_the_paper(runs)
    rows = titled(found, runs[0].classes).assign(origin=np.where(found["quoted"], _QUOTED, _OURS))
    rows = rows.assign(hollow=rows["quoted"], row=rows["model"] + " · " + rows["strategy"])
    return Exhibit(
        "Our results beside the paper's",
        f"Open grey marks were not measured here. {published.CREDIT}. {published.DIFFERENCES}",
        about(runs, published.PROTOCOL),
        found,
        dots(by_measure(rows), "row", "origin", {_OURS: ACCENT, _QUOTED: NEUTRAL}),
        set_table(rows, _MODEL | _STRATEGY | {"origin": "Origin"} | _LAYER, AUROC, TPR),
    )


def described(runs: Sequence[Run]) -> Exhibit:
    found = across_models.described(runs)
    rows = found.assign(millions=found["parameters"] / 1e6, revision=found["revision"].str[:14])
    return Exhibit(
        "The models",
        "Every model read the same prompts. The revision is a Hub commit, or a folder's digest.",
        about(runs),
        found,
        table=set_table(
            rows,
            _MODEL | {"family": "Family", "variant": "Variant"},
            _SIZE,
            {"layers": "Layers", "dim": "Dimensions", "dtype": "Type", "revision": "Revision"},
        ),
    )


def exhibits(run: Run, probe: queries.Probe) -> list[Exhibit | None]:
    """The run beside the other stored models on the same prompts."""
    protocol, strategy = probe.protocol, probe.strategy
    assert protocol
    runs = Scope(across_models.comparable(run, Store().runs(GEOMETRY)), protocol, strategy).runs
    return [
        strategies(runs, protocol),
        auroc_against_tpr(runs, protocol),
        depth_profiles(runs, protocol, strategy),
        by_size(runs, protocol, strategy),
    ]
