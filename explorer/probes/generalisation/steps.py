"""Steps that fit directions on fewer prompts."""

from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from explorer.geometry.ascent import Classes
from explorer.geometry.strategies import STRATEGIES, Strategy
from explorer.models.protocols import PROTOCOLS
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.fitting import Fits, strategies_of
from explorer.probes.generalisation.results import EFFICIENCY
from explorer.probes.run_data import RunData
from explorer.store.runs import Run
from explorer.store.tables import Tables

FIT_SIZES = (10, 25, 50, 75, 100)
SUBSAMPLES = 5


def plan(inputs: Step, fits: Fits) -> list[Step]:
    """A user's strategy gets separate steps, so a process without its code can skip them."""
    steps = []
    for protocol in (name for name in fits if PROTOCOLS[name].in_paper):
        built_in, own = fits[protocol][: 1 + len(STRATEGIES)], fits[protocol][1 + len(STRATEGIES) :]
        cases = [(protocol, built_in)] + [(f"{protocol} {step.part}", [step]) for step in own]
        for part, needs in cases:
            compute = partial(_efficiency, protocol, strategies_of(needs))
            title = f"varying the fit size on {part}"
            steps.append(derived(needs, "efficiency", part, title, compute, cost=1))
    return steps


def _efficiency(protocol: str, strategies: list[Strategy], run: Run) -> Tables:
    data, layer = RunData(run), queries.operating_layer(run, protocol)
    points = data.layer(protocol, layer)
    classes, evaluation = data.classes(points), points[data.splits["evaluation"]]
    available = min(map(len, classes))
    sizes = sorted({min(size, available) for size in FIT_SIZES})
    supervised = [one for one in strategies if one.supervised]
    if not supervised:
        return {}
    rows = []
    for size, strategy in product(sizes, supervised):
        cases = (_subsample(classes, size, subsample) for subsample in range(SUBSAMPLES))
        for subsample, direction in enumerate(strategy.fit_each(cases)):
            case = {"strategy": strategy.name, "size": size, "subsample": subsample}
            rows.append(case | data.evaluate(strategy.score(evaluation, direction)))
    return {EFFICIENCY: EFFICIENCY.pick(pd.DataFrame(rows).assign(protocol=protocol, layer=layer))}


def _subsample(classes: Classes, size: int, subsample: int) -> Classes:
    rng = np.random.default_rng([size, subsample])
    harmful, benign = (rng.choice(side, size, replace=False) for side in classes)
    return harmful, benign
