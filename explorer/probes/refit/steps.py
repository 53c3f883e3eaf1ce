"""Steps that refit: the paper's cases in every run, and any other on demand."""

from functools import partial

import pandas as pd

from explorer.geometry.strategies import calling
from explorer.models.protocols import REFUSAL_PROTOCOL
from explorer.pipeline.execution import Progress, extend, silent
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.fitting import Fits
from explorer.probes.refit import results
from explorer.probes.refit.projection import project_and_refit
from explorer.probes.refit.results import REFITS
from explorer.probes.run_data import RunData
from explorer.store.folder import Store
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables


def plan(inputs: Step, fits: Fits) -> list[Step]:
    layers = [steps[0] for steps in fits.values()]
    return [
        derived(
            layers,
            "refit",
            name,
            f"refitting {name}",
            partial(_papers_refits, name),
            version=calling("soft_auc"),
        )
        for name in fits
    ]


def refit(
    store: Store,
    run: Run,
    protocol: str,
    layer: int | None,
    removed: str | None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """One case's rows, which are computed and stored if the run lacks them."""
    removed = removed or protocol
    layer = queries.operating_layer(run, removed) if layer is None else layer
    queries.check_place(run, protocol, layer)
    if results.refit(run, protocol, layer, removed).empty:
        run = extend(store, run, [refit_step(run, protocol, layer, removed)], progress)
    return results.refit(run, protocol, layer, removed)


def refit_step(run: Run, protocol: str, layer: int, removed: str) -> Step:
    """Remove the mean difference of the protocol `removed` from `protocol`, at any layer."""
    for name in (protocol, removed):
        queries.check_place(run, name, layer)
    return derived(
        run.steps[step_name("refit", protocol)],
        "refit",
        f"{protocol} {layer} {removed}",
        f"refitting {protocol} at layer {layer}",
        partial(_refit, protocol, layer, removed),
        version=calling("soft_auc"),
    )


def _papers_refits(protocol: str, run: Run) -> Tables:
    removals = dict.fromkeys([protocol, REFUSAL_PROTOCOL] if run.shape.has_chat else [protocol])
    cases = [_refit(protocol, queries.operating_layer(run, name), name, run) for name in removals]
    return {REFITS: pd.concat([case[REFITS] for case in cases])}


def _refit(protocol: str, layer: int, removed: str, run: Run) -> Tables:
    data = RunData(run)
    points = data.layer(protocol, layer)
    case = project_and_refit(
        data.classes(points),
        data.classes(points if removed == protocol else data.layer(removed, layer)),
        points[data.splits["evaluation"]],
    )
    rows = [
        {"condition": condition} | data.evaluate(scores, intervals=True)
        for condition, scores in case.scores.items()
    ]
    place = {"protocol": protocol, "layer": layer, "removed": removed}
    found = pd.DataFrame(rows).assign(**place, norm_left=case.norm_left, angle=case.angle)
    return {REFITS: REFITS.pick(found)}
