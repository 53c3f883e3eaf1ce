"""Where a typed prompt falls among the mapped prompts of a layer."""

import pandas as pd

from explorer import models
from explorer.errors import ExplorerError
from explorer.models.protocols import MAIN_PROTOCOL, REFUSAL_PROTOCOL
from explorer.probes import queries
from explorer.probes.maps.embedding import place
from explorer.probes.maps.results import sketch_of
from explorer.prompts.text import checked
from explorer.store.runs import Run

NEIGHBOURS = 8


def nearest(run: Run, protocol: str, layer: int, text: str) -> pd.DataFrame:
    """The `position` and `distance` of the nearest mapped prompts. This loads the model."""
    text = checked(text)
    queries.check_place(run, protocol, layer)
    stored = sketch_of(run, protocol, layer)
    if stored is None:
        raise ExplorerError(
            f"Layer {layer} of {protocol} is not mapped. Map it with "
            f"`harm-explorer map {run.model.name} --protocol {protocol} --layer {layer}`."
        )
    sketch, positions = stored
    pooled = models.extract(models.shared(run.model), [text], [protocol], depth=layer + 1)[protocol]
    rows, distances = sketch.nearest(pooled[0, layer], NEIGHBOURS)
    return pd.DataFrame({"position": positions[rows], "distance": distances})


def place_among(neighbours: pd.DataFrame) -> tuple[float, float]:
    """A place on a map, from neighbours with their `x`, `y` and `distance`."""
    x, y = place(neighbours[["x", "y"]].to_numpy(), neighbours["distance"].to_numpy())
    return float(x), float(y)


def nearest_known(run: Run, probe: queries.Probe, text: str) -> pd.DataFrame:
    """The nearest evaluation prompts, with `score` and `distance`; none without a map."""
    scored = queries.scores(run, probe)
    preferred = (probe.protocol, "mean/chat", "mean/raw", REFUSAL_PROTOCOL, MAIN_PROTOCOL)
    for protocol in (name for name in preferred if name and name in queries.protocols(run)):
        layer = queries.operating_layer(run, protocol)
        if sketch_of(run, protocol, layer):
            found = nearest(run, protocol, layer, text).merge(scored, on="position")
            return found.assign(protocol=protocol, layer=layer)
    return scored[:0]
