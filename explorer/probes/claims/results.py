"""The numbers that the geometry paper's main claims rest on, for any models."""

from collections.abc import Iterator, Sequence

import pandas as pd

from explorer.models.protocols import MAIN_PROTOCOL, REFUSAL_PROTOCOL
from explorer.probes import queries
from explorer.probes.across_models import results as across_models
from explorer.probes.baselines import results as baselines
from explorer.probes.comparison.results import two_protocols
from explorer.probes.generalisation import results as generalisation
from explorer.probes.refit import results as refits
from explorer.probes.transfer import results as variants
from explorer.store.runs import Run

Numbers = Iterator[tuple[str, float]]


def claims(runs: Sequence[Run]) -> pd.DataFrame:
    """`model`, `measure` and `value`, under `mp/raw` unless the measure names another protocol."""

    def of(run: Run) -> pd.DataFrame:
        numbers = [*_recovery(run), *_valley(run), *_angles(run), *_refits(run)]
        return pd.DataFrame([*numbers, *_transfer(run, runs)], columns=["measure", "value"])

    return across_models.stacked(runs, of)


def _recovery(run: Run) -> Numbers:
    methods = baselines.comparison(run, MAIN_PROTOCOL).set_index("strategy")
    for name in ("soft_auc", "mean_diff", "theta_two_class", "fisher", "tfidf", "length"):
        yield f"{name}_auroc", methods.loc[name, "auroc"]
        yield f"{name}_tpr", methods.loc[name, "tpr_at_1pct_fpr"]
    yield "operating_layer", queries.operating_layer(run, MAIN_PROTOCOL)
    pairs = generalisation.source_pairs(run, queries.probe(run, MAIN_PROTOCOL, "soft_auc"))
    yield "worst_pair_auroc", pairs["auroc"].min()


def _valley(run: Run) -> Numbers:
    profiles = across_models.layer_profiles([run], MAIN_PROTOCOL)
    curves = profiles.pivot(index="layer", columns="strategy", values="auroc")
    bottom = curves["mean_diff"].idxmin()
    yield "valley_layer", bottom
    for name in ("mean_diff", "soft_auc", "theta_two_class", "fisher"):
        yield f"valley_{name}", curves.loc[bottom, name]
    if "mp-rest/raw" in queries.protocols(run):
        rest = queries.Probe("mp-rest/raw", "mean_diff", bottom)
        yield "valley_without_first", queries.metric(run, rest, resample=False)["auroc"]
    yield "least_theta_two_class", curves["theta_two_class"].min()


def _angles(run: Run) -> Numbers:
    angles = across_models.strategy_angles([run], MAIN_PROTOCOL).set_index(["one", "other"])
    yield "pc1_angle", angles.loc[("mean_diff", "pc1"), "angle"]
    if run.shape.has_chat:
        harm, refusal = ("mp/chat", "soft_auc"), (REFUSAL_PROTOCOL, "mean_diff")
        rows = two_protocols([run], harm, refusal).set_index("protocol")
        floors = queries.layers(run, "mp/chat").set_index("layer")["noise_floor"]
        yield "protocol_angle", rows.loc["mp/chat", "angle"]
        yield "protocol_angle_refusal_layer", rows.loc[REFUSAL_PROTOCOL, "angle"]
        yield "harm_crossed", rows.loc["mp/chat", "cross_auroc"]
        yield "refusal_crossed", rows.loc[REFUSAL_PROTOCOL, "cross_auroc"]
        yield "protocol_noise_floor", floors[rows.loc["mp/chat", "layer"]]


def _refits(run: Run) -> Numbers:
    own = refits.papers_refits([run], [MAIN_PROTOCOL], None).set_index("condition")["auroc"]
    for condition in ("refit", "split_half", "nonlinear"):
        yield f"{condition}_auroc", own[condition]
    if run.shape.has_chat:
        rows = refits.papers_refits([run], ["mp/chat"], REFUSAL_PROTOCOL).set_index("condition")
        yield "refusal_change", rows.loc["refit", "auroc"] - rows.loc["baseline", "auroc"]
        yield "refusal_norm_left", rows.loc["refit", "norm_left"]


def _transfer(run: Run, runs: Sequence[Run]) -> Numbers:
    group = next((group for group in variants.groups(runs) if run in group), [run])
    base = variants.reference(group)
    if base is not run and base.variant == "base":
        row = variants.transfers([base, run], MAIN_PROTOCOL, "mean_diff").iloc[1]
        for name in ("auroc", "auroc_change", "tpr_change", "angle"):
            yield f"transfer_{name}", row[name]
