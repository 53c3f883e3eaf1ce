"""Square tables of the angles, in degrees, between directions."""

from collections.abc import Hashable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from explorer.errors import ExplorerError
from explorer.geometry.angles import angle_matrix
from explorer.probes import queries
from explorer.probes.across_models.directions import directions
from explorer.store.naming import names
from explorer.store.runs import Run


def across(
    what: str | None, runs: list[Run], protocol: str, strategy: str, layer: int | None
) -> pd.DataFrame:
    """Vary the strategy, protocol, layer or model, and keep the others, which `attrs` names."""
    run, found = runs[0], directions(runs, protocol, strategy, layer)
    tables = {
        "strategies": partial(across_strategies, run, protocol, found.layer),
        "protocols": partial(across_protocols, run, strategy, found.layer),
        "layers": partial(across_layers, run, protocol, strategy),
        "models": partial(_across_models, runs, found.vectors),
    }
    what = what or ("models" if len(runs) > 1 else "strategies")
    if what not in tables:
        raise ExplorerError(f"Angles go across {', '.join(tables)}, not {what!r}.")
    if (what == "models") != (len(runs) > 1):
        needed = "two or more models" if what == "models" else "one model"
        raise ExplorerError(f"Angles across {what} need {needed}.")
    square = tables[what]()
    square.attrs = {"suite": run.suite, "layer": None if what == "layers" else found.layer}
    return square


def across_strategies(run: Run, protocol: str, layer: int) -> pd.DataFrame:
    """Every strategy's direction, and the harmful prompts' first principal component."""
    queries.check_place(run, protocol, layer)
    shown = [
        *(name for name in queries.strategies(run) if name != "random"),
        queries.HARMFUL_PC1,
        "random",
    ]
    return _square({name: queries.directions(run, protocol, name)[layer] for name in shown})


def across_protocols(run: Run, strategy: str, layer: int) -> pd.DataFrame:
    protocols = queries.protocols(run)
    return _square({name: queries.directions(run, name, strategy)[layer] for name in protocols})


def across_layers(run: Run, protocol: str, strategy: str) -> pd.DataFrame:
    return _square(dict(enumerate(queries.directions(run, protocol, strategy))))


def noise_floors(run: Run, protocol: str, layer: int) -> dict[str, float]:
    """By strategy: all of them at the operating layer, and the mean difference elsewhere."""
    layers = queries.layers(run, protocol)
    floors = {"mean_diff": layers["noise_floor"][layer]}
    if layers["operating"][layer]:
        floors |= queries.metrics(run, protocol).set_index("strategy")["noise_floor"].to_dict()
    # The random direction is seeded, not fitted, so its two halves always agree.
    return {name: float(floor) for name, floor in floors.items() if name != "random"}


def _across_models(runs: list[Run], vectors: np.ndarray) -> pd.DataFrame:
    titles = names(runs)
    titles = titles if len(set(titles)) == len(runs) else [run.id for run in runs]
    if len(set(titles)) < len(runs):
        raise ExplorerError("Angles across models need different models.")
    return _square(dict(zip(titles, vectors, strict=True)))


def _square(vectors: Mapping[Hashable, np.ndarray]) -> pd.DataFrame:
    return pd.DataFrame(angle_matrix(np.stack(list(vectors.values()))), [*vectors], [*vectors])
