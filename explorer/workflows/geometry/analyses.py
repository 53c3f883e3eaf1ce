"""The geometry paper's analyses of one run: refits, cross-scoring and sample efficiency."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from explorer.geometry.refit import project_and_refit
from explorer.geometry.strategies import STRATEGIES
from explorer.models.protocols import PROTOCOLS, REFUSAL_PROTOCOL
from explorer.store import queries
from explorer.store.files import Tables
from explorer.store.runs import Run
from explorer.workflows.run_data import RunData
from explorer.workflows.steps import Step, derived, following

FIT_SIZES = (10, 25, 50, 75, 100)
SUBSAMPLES = 5


def analysis_steps(fits: dict[str, list[Step]]) -> list[Step]:
    """`fits` holds each protocol's fitting steps, the one that chooses its layer first."""
    layer_steps = [steps[0] for steps in fits.values()]
    every_fit = [step for steps in fits.values() for step in steps]
    steps = [derived(every_fit, "cross", "scoring across protocols", _cross_scores)]
    for protocol in fits:
        refits = partial(_papers_refits, protocol)
        steps.append(derived(layer_steps, f"refit:{protocol}", f"refitting {protocol}", refits))
        if PROTOCOLS[protocol].in_paper:
            title, compute = f"varying the fit size on {protocol}", partial(_efficiency, protocol)
            steps.append(derived(fits[protocol], f"efficiency:{protocol}", title, compute, cost=1))
    return steps


def refit_step(run: Run, protocol: str, layer: int, removed: str) -> Step:
    """Remove the mean difference of the protocol `removed` from `protocol`, at any layer."""
    for name in (protocol, removed):
        queries.check_place(run, name, layer)
    return following(
        run,
        "inputs",
        f"refit:{protocol} {layer} {removed}",
        f"refitting {protocol} at layer {layer}",
        partial(_refit, protocol, layer, removed),
    )


def _papers_refits(protocol: str, run: Run) -> Tables:
    removals = dict.fromkeys([protocol, REFUSAL_PROTOCOL] if run.shape.has_chat else [protocol])
    cases = [_refit(protocol, queries.operating_layer(run, name), name, run) for name in removals]
    return {"refits": pd.concat([case["refits"] for case in cases])}


def _refit(protocol: str, layer: int, removed: str, run: Run) -> Tables:
    data = RunData(run)
    points = data.layer(protocol, layer)
    refit = project_and_refit(
        data.classes(points),
        data.classes(points if removed == protocol else data.layer(removed, layer)),
        points[data.splits["evaluation"]],
    )
    rows = [
        {"condition": condition} | data.evaluate(scores, intervals=True)
        for condition, scores in refit.scores.items()
    ]
    case = {"protocol": protocol, "layer": layer, "removed": removed}
    return {
        "refits": pd.DataFrame(rows).assign(**case, norm_left=refit.norm_left, angle=refit.angle)
    }


def _cross_scores(run: Run) -> Tables:
    """Each direction, from its own operating layer and from the other's, on other protocols."""
    data = RunData(run)
    layers = {name: queries.operating_layer(run, name) for name in queries.protocols(run)}
    rows = []
    for target, target_layer in layers.items():
        points = data.layer(target, target_layer)[data.splits["evaluation"]]
        scored = {"scored_protocol": target, "scored_layer": target_layer}
        for (protocol, own_layer), name in product(layers.items(), STRATEGIES):
            for layer in sorted({own_layer, target_layer}):
                scores = queries.fitted(run, queries.Probe(protocol, name, layer)).score(points)
                probe = {"protocol": protocol, "strategy": name, "layer": layer}
                rows.append(probe | scored | data.evaluate(scores))
    return {"cross_scores": pd.DataFrame(rows)}


def _efficiency(protocol: str, run: Run) -> Tables:
    data, layer = RunData(run), queries.operating_layer(run, protocol)
    points = data.layer(protocol, layer)
    classes, evaluation = data.classes(points), points[data.splits["evaluation"]]
    available = min(map(len, classes))
    sizes = sorted({min(size, available) for size in FIT_SIZES})
    supervised = [strategy for strategy in STRATEGIES.values() if strategy.supervised]
    rows = []
    for size, subsample in product(sizes, range(SUBSAMPLES)):
        rng = np.random.default_rng([size, subsample])
        harmful, benign = (rng.choice(side, size, replace=False) for side in classes)
        for strategy in supervised:
            scores = strategy.score(evaluation, strategy.fit(harmful, benign))
            case = {"strategy": strategy.name, "size": size, "subsample": subsample}
            rows.append(case | data.evaluate(scores))
    return {"efficiency": pd.DataFrame(rows).assign(protocol=protocol, layer=layer)}
