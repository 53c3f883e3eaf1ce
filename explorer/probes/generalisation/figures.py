"""A probe by source, by category and by the size of its fit set."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from explorer.charts.exhibit import Exhibit, Section, set_table, with_spread
from explorer.charts.heat_maps import heat_maps
from explorer.charts.marks import curves, dots
from explorer.charts.panels import AUROC, TPR, Measure, Panel, by_measure
from explorer.charts.theme import LABEL_COLOURS
from explorer.probes.generalisation import results as generalisation
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.titles import about, about_probe, strategy_colours, titled
from explorer.prompts.classes import Classes
from explorer.prompts.sources import source_title
from explorer.store.runs import Run

MOST_CATEGORIES = 30

_PAIR = ("harmful_source", "benign_source")
_HELD_OUT = "A dagger marks pairs of which neither source is in the fit set."
_SHARE = Measure("share", "Above the line", ("low", "high"), ".0%", axis=(-0.03, 1.03))
_BY_LABEL = {
    "harmful": ("Which kinds of $harm are caught", "Share caught", "The most missed"),
    "benign": ("Which $benign prompts raise alarms", "Share flagged", "The most flagged"),
}


def sources(run: Run, probe: Probe) -> Exhibit:
    found = generalisation.source_pairs(run, probe)
    rows = titled_pairs(found)
    classes = run.classes
    return Exhibit(
        f"Every {classes.positive} source against every {classes.negative} source",
        "A faint cell is a pair that the probe confuses; the 1% FPR is that column's own. "
        f"{_HELD_OUT}{_largest_only(found)}",
        about_probe(run, probe),
        classes.named(found),
        heat_maps(by_measure(rows), *_PAIR),
        set_table(rows, headings(classes, "source") | headings(classes, "prompts"), AUROC, TPR),
    )


def sources_over_models(runs: Sequence[Run], protocol: str, strategy: str) -> Exhibit:
    found = generalisation.source_pairs_by_model(runs, protocol, strategy)
    means = titled_pairs(generalisation.mean_over_models(found))
    means["note"] = [f"Worst model's AUROC: {worst:.3f}" for worst in means["worst_auroc"]]
    return Exhibit(
        "Source against source, averaged over models",
        f"The mean of {len(runs)} models, each at its own operating layer; the table has each "
        f"model. {_HELD_OUT}{_largest_only(found)}",
        about(runs, protocol, strategy),
        runs[0].classes.named(found),
        heat_maps(by_measure(means), *_PAIR),
        set_table(
            titled_pairs(found),
            {"model": "Model"} | headings(runs[0].classes, "source"),
            AUROC,
            TPR,
        ),
    )


def categories(run: Run, probe: Probe, label: str) -> Exhibit | None:
    """None where no evaluation prompt with this label has a category."""
    found = generalisation.categories(run, probe)
    found = found[found["label"] == label]
    if found.empty:
        return None
    title, measured, worst = _BY_LABEL[label]
    measure, rows = replace(_SHARE, title=measured), titled(found, run.classes)
    rows["category"] = [name[0].upper() + name[1:].replace("_", " ") for name in rows["category"]]
    several = rows["source"].nunique() > 1
    rows["row"] = rows["category"] + " · " + rows["source"] if several else rows["category"]
    cut = (
        f" The plot has {MOST_CATEGORIES} of {len(rows):,}." if len(rows) > MOST_CATEGORIES else ""
    )
    panel = Panel(measured, rows.head(MOST_CATEGORIES), measure)
    figure = dots(
        [panel], "row", "label", {run.classes.title(label): LABEL_COLOURS[label]}, legend=False
    )
    return Exhibit(
        run.classes.fill(title),
        "The share of each category above the whole evaluation set's 1% FPR line, with 95% "
        f"intervals. {worst} come first; sources without categories are left out.{cut}",
        about_probe(run, probe),
        run.classes.named(found),
        figure.update_layout(xaxis_tickformat=".0%"),
        set_table(
            rows, {"category": "Category", "source": "Source", "prompts": "Prompts"}, measure
        ),
    )


def fit_sizes(runs: Sequence[Run], protocol: str) -> Exhibit | None:
    """None for a protocol that is not one of the paper's."""
    found = generalisation.efficiency(runs, protocol)
    if found.empty:
        return None
    rows = titled(found.sort_values("strategy", kind="stable"), runs[0].classes)
    table = set_table(rows, {"strategy": "Strategy", "size": "Prompts of each class"})
    for measure in (AUROC, TPR):
        assert measure.interval
        mean, spread = rows[measure.column], rows[f"{measure.column}_sd"]
        for bound, sign in zip(measure.interval, (-1, 1), strict=True):
            rows[bound] = (mean + sign * spread).clip(0, 1)
        table[f"{measure.title}, mean ± SD"] = with_spread(rows, measure)
    size = Measure("size", "Fit prompts of each class", format="d")
    ticks = {"tickvals": sorted(set(found["size"]))}
    over = "the models" if len(runs) > 1 else "random subsamples of the fit set"
    return Exhibit(
        "How many prompts a direction needs" + (", averaged over models" if len(runs) > 1 else ""),
        "Where a curve flattens, more labelled prompts add little. Bands are one standard "
        f"deviation over {over}, at the operating layer.",
        about(runs, protocol),
        found,
        curves(by_measure(rows), size, "strategy", strategy_colours(runs[0].classes), x_axis=ticks),
        table,
    )


def headings(classes: Classes, noun: str) -> dict[str, str]:
    """As in {"harmful_source": "Harmful source"}, for both classes."""
    return {f"{label}_{noun}": f"{classes.title(label)} {noun}" for label in _BY_LABEL}


def titled_pairs(pairs: pd.DataFrame) -> pd.DataFrame:
    titles = {side: pairs[side].map(source_title) for side in _PAIR}
    return pairs.assign(**titles, mark=np.where(pairs["held_out"], " †", ""))


def _largest_only(pairs: pd.DataFrame) -> str:
    full = any(pairs[side].nunique() >= generalisation.MOST_SOURCES for side in _PAIR)
    return f" Only each label's {generalisation.MOST_SOURCES} largest sources show." if full else ""


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol
    by_label = (categories(run, probe, label) for label in _BY_LABEL)
    return [sources(run, probe), *by_label, fit_sizes([run], probe.protocol)]


def section(scope: Scope) -> Section:
    shown = [
        sources_over_models(scope.runs, scope.protocol, scope.strategy),
        fit_sizes(scope.runs, scope.protocol),
        *scope.each(*(partial(categories, label=label) for label in _BY_LABEL)),
    ]
    return Section("Generalisation", shown, ["As the paper's Figure 7, Tables 3, 13 and 14."])
