"""The step that scores each direction on other protocols' activations."""

from itertools import product

import numpy as np
import pandas as pd

from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.comparison.results import CROSS_SCORES
from explorer.probes.fitting import Fits
from explorer.probes.run_data import RunData
from explorer.store.runs import Run
from explorer.store.tables import Tables


def plan(inputs: Step, fits: Fits) -> list[Step]:
    every_fit = [step for steps in fits.values() for step in steps]
    return [derived(every_fit, "cross", "", "scoring across protocols", _cross_scores)]


def _cross_scores(run: Run) -> Tables:
    """Each direction, from its own operating layer and from the other's, on other protocols."""
    data = RunData(run)
    layers = {name: queries.operating_layer(run, name) for name in queries.protocols(run)}
    fitted = {
        (protocol, name): queries.fitted(run, queries.Probe(protocol, name, None))
        for protocol, name in product(layers, queries.strategies(run))
    }
    rows = []
    for target, target_layer in layers.items():
        points = data.layer(target, target_layer)[data.splits["evaluation"]].astype(np.float64)
        scored = {"scored_protocol": target, "scored_layer": target_layer}
        for (protocol, name), directions in fitted.items():
            for layer in sorted({layers[protocol], target_layer}):
                scores = directions.at(layer).score(points)
                probe = {"protocol": protocol, "strategy": name, "layer": layer}
                rows.append(probe | scored | data.evaluate(scores))
    return {CROSS_SCORES: CROSS_SCORES.pick(pd.DataFrame(rows))}
