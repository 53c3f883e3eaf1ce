"""Steps that choose each protocol's layer, and fit and score every strategy at every layer."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import (
    STRATEGIES,
    Strategy,
    calling,
    first_component,
    mean_diff,
    project,
)
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.run_data import RunData, result_tables
from explorer.probes.tables import DIRECTIONS, LAYERS
from explorer.store.runs import Run
from explorer.store.tables import Tables

# Each protocol's fitting steps, the one that chooses its layer first.
Fits = dict[str, list[Step]]


def fitting_steps(inputs: Step, protocol: str, own: Mapping[str, Strategy]) -> list[Step]:
    """The step that chooses the layer, then one for each strategy, the user's `own` last."""
    layers = derived(
        inputs,
        protocol,
        "layers",
        f"choosing the layer for {protocol}",
        partial(_choose_layer, protocol),
        version=calling("mean_diff", "pc1"),
    )
    return [layers] + [
        derived(
            layers,
            protocol,
            name,
            f"fitting {name} on {protocol}",
            partial(_fit, protocol, strategy),
            version=strategy.own_code or calling(name),
            cost=0.5,
        )
        for name, strategy in {**STRATEGIES, **own}.items()
    ]


def strategies_of(steps: Iterable[Step]) -> list[Strategy]:
    """What these steps fit. A user's own has its code with it, so it can travel to a worker."""
    given = (one for step in steps for one in getattr(step.compute, "args", ()))
    return [one for one in given if isinstance(one, Strategy)]


def _choose_layer(protocol: str, run: Run) -> Tables:
    data = RunData(run)
    validation = data.splits["validation"]
    rows = []
    for layer, points in data.each_layer(protocol):
        harmful, benign = data.classes(points)
        scores = project(points[validation], mean_diff(harmful, benign))
        rows.append(
            {
                "layer": layer,
                "validation_auroc": auroc(scores, data.harmful[validation]),
                "noise_floor": STRATEGIES["mean_diff"].noise_floor(harmful, benign),
                "vector": first_component(harmful).astype(np.float32),
            }
        )
    layers = pd.DataFrame(rows).assign(protocol=protocol)
    quality = layers["validation_auroc"]
    layers["tied"] = quality == quality.max()
    layers["operating"] = layers.index == quality.idxmax()
    rows_of_both = layers.assign(strategy=queries.HARMFUL_PC1, scale=1.0)
    return {table: table.pick(rows_of_both) for table in (LAYERS, DIRECTIONS)}


def _fit(protocol: str, strategy: Strategy, run: Run) -> Tables:
    data = RunData(run)
    operating_layer = queries.operating_layer(run, protocol)
    results = []
    for layer, (points, fitted) in enumerate(data.each_fit(protocol, strategy)):
        direction = fitted.astype(np.float32)
        operating = layer == operating_layer
        result = data.result(
            strategy.score(points, direction)[data.scored],
            strategy.name,
            protocol,
            layer,
            operating=operating,
            supervised=strategy.supervised,
        )
        floor = strategy.noise_floor(*data.classes(points)) if operating else None
        results.append(result | {"vector": direction, "noise_floor": floor})
    return result_tables(results) | {DIRECTIONS: DIRECTIONS.pick(pd.DataFrame(results))}
