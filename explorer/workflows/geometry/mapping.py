"""Steps that map a layer's evaluation prompts in two dimensions."""

from functools import partial

import numpy as np
import pandas as pd

from explorer.geometry import maps
from explorer.store import queries
from explorer.store.files import Tables
from explorer.store.runs import Run
from explorer.workflows.run_data import RunData
from explorer.workflows.steps import Step, derived, following

MOST_MAPPED = 3000


def operating_map_step(layers: Step, protocol: str) -> Step:
    compute = partial(_map, protocol, None)
    return derived(layers, f"map:{protocol}", f"mapping {protocol}", compute, cost=3)


def map_step(run: Run, protocol: str, layer: int) -> Step:
    queries.check_place(run, protocol, layer)
    title, compute = f"mapping {protocol} at layer {layer}", partial(_map, protocol, layer)
    return following(run, "inputs", f"map:{protocol} {layer}", title, compute)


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
    return {"maps": pd.concat(placed).assign(**place), "sketches": pd.DataFrame([place | stored])}
