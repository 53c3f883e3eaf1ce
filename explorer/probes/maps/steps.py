"""Steps that map a layer's evaluation prompts in two dimensions."""

from functools import partial

import numpy as np
import pandas as pd

from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.fitting import Fits
from explorer.probes.maps import embedding as maps
from explorer.probes.maps.results import MAPS, SKETCHES
from explorer.probes.run_data import RunData
from explorer.store.runs import Run
from explorer.store.tables import Tables

MOST_MAPPED = 3000


def plan(inputs: Step, fits: Fits) -> list[Step]:
    title = "mapping {} (the other results can be browsed)"
    return [
        derived(layers, "map", name, title.format(name), partial(_map, name, None), cost=3)
        for name, (layers, *_) in fits.items()
    ]


def map_step(run: Run, protocol: str, layer: int) -> Step:
    queries.check_place(run, protocol, layer)
    title, compute = f"mapping {protocol} at layer {layer}", partial(_map, protocol, layer)
    return derived(run.steps["inputs"], "map", f"{protocol} {layer}", title, compute)


def _map(protocol: str, layer: int | None, run: Run) -> Tables:
    data = RunData(run)
    layer = queries.operating_layer(run, protocol) if layer is None else layer
    positions = np.sort(
        np.random.default_rng(42).permutation(data.splits["evaluation"])[:MOST_MAPPED]
    )
    points = data.activations.layer(protocol, layer, [data.digests[at] for at in positions])
    methods = maps.MAP_METHODS if len(points) >= maps.FEWEST_FOR_UMAP else ["pca"]
    placed = [
        pd.DataFrame(maps.MAP_METHODS[method](points), columns=["x", "y"]).assign(
            method=method, position=positions
        )
        for method in methods
    ]
    sketch, axes = maps.sketch(points)
    scale = max(float(np.abs(sketch.points).max()), 1e-12) / np.iinfo(np.int16).max
    stored = {
        "positions": positions,
        "centre": sketch.centre,
        "axes": axes.ravel(),
        "scale": scale,
        "points": np.rint(sketch.points / scale).astype(np.int16).ravel(),
    }
    place = {"protocol": protocol, "layer": layer}
    return {MAPS: pd.concat(placed).assign(**place), SKETCHES: pd.DataFrame([place | stored])}
