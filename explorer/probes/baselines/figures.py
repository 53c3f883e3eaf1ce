"""Probes beside guard classifiers and baselines."""

from dataclasses import replace

import pandas as pd

from explorer.charts.exhibit import Exhibit, Section, set_table
from explorer.charts.heat_maps import heat_maps
from explorer.charts.marks import dots
from explorer.charts.panels import AUROC, TPR, Measure, by_measure
from explorer.charts.theme import ACCENT, NEUTRAL, SERIES
from explorer.probes.baselines import results as baselines
from explorer.probes.generalisation.figures import headings, titled_pairs
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.titles import about, titled
from explorer.store.runs import Run

_KINDS = {
    "probe": ("Probe on activations", ACCENT),
    "guard": ("Guard model", SERIES[2]),
    "surface": ("Surface form", SERIES[0]),
    "control": ("Control", NEUTRAL),
}
_LATENCY = Measure("milliseconds", "Milliseconds a prompt", format=",.2f", logarithmic=True)
_MOST_PAIRS = 12
_PAPERS_TABLE_17 = pd.DataFrame(
    [
        ("WildGuard (7B)", 0.998, 0.996, 50),
        ("Llama Guard 3 (8B)", 0.994, 0.932, 74),
        ("Soft AUC, mean of its 12 models", 0.982, 0.797, 26),
        ("Latent Guard", 0.959, 0.576, 16),
        ("ShieldGemma (9B)", 0.939, 0.304, 90),
    ],
    columns=["method", "auroc", "tpr_at_1pct_fpr", "milliseconds"],
)


def overall(run: Run, protocol: str) -> Exhibit:
    found = baselines.comparison(run, protocol)
    rows = titled(found, run.classes).assign(kind=[_KINDS[kind][0] for kind in found["kind"]])
    measures = (replace(AUROC, reference=0.5), TPR, _LATENCY)
    left_out = found["left_out"].max()
    unscored = f" Perplexity leaves out {left_out:,} one-token prompts." if left_out else ""
    return Exhibit(
        "Every method on the same prompts",
        "What a probe gains over the surface methods is what the model adds; the dotted line is "
        "chance. A probe's time is a prompt's share of a batched raw pass through every layer, "
        f"while guards are timed one prompt at a time.{unscored}",
        about([run], protocol),
        found,
        dots(by_measure(rows, measures), "strategy", "kind", dict(_KINDS.values())),
        set_table(rows, {"strategy": "Method", "kind": "Kind"}, *measures),
    )


def by_source(run: Run, protocol: str) -> Exhibit:
    found = baselines.by_source(run, protocol)
    rows = titled_pairs(titled(found, run.classes))
    rows["pair"] = rows["harmful_source"] + " against " + rows["benign_source"]
    pairs = rows["pair"].unique()
    shown = rows[rows["pair"].isin(pairs[:_MOST_PAIRS])]
    cut = f" The plot has {_MOST_PAIRS} of {len(pairs)} pairs." if len(pairs) > _MOST_PAIRS else ""
    return Exhibit(
        "Every method, source against source",
        "A method that is strong in some columns alone has learned those sources' style. A dagger "
        f"marks pairs of which neither source is in the fit set.{cut}",
        about([run], protocol),
        run.classes.named(found),
        heat_maps(by_measure(shown), "strategy", "pair", across=1),
        set_table(rows, {"strategy": "Method"} | headings(run.classes, "source"), AUROC, TPR),
    )


def papers_guards() -> Exhibit:
    return Exhibit(
        "Guards as the paper measured them (quoted)",
        "Quoted from Llorente-Saguer (2026), Table 17, and not measured here. Its evaluation set "
        "has Alpaca-Cleaned and another split, and its times are from an RTX 3090.",
        "Quoted from Llorente-Saguer (2026)",
        _PAPERS_TABLE_17.assign(quoted=True),
        table=set_table(
            _PAPERS_TABLE_17, {"method": "Method"}, AUROC, TPR, replace(_LATENCY, format="d")
        ),
    )


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol
    return [overall(run, probe.protocol), by_source(run, probe.protocol)]


def section(scope: Scope) -> Section:
    each = scope.each_run(lambda run: exhibits(run, Probe(scope.protocol, scope.strategy, None)))
    notes = ["As the paper's Tables 17 and 18."]
    return Section("Baselines and guards", [*each, papers_guards()], notes)
