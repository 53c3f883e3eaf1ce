"""Several models' directions, which can be compared only at one layer and on one suite."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from explorer.errors import ExplorerError
from explorer.probes import queries, vectors
from explorer.probes.kind import GEOMETRY
from explorer.probes.transfer.results import why_no_transfer
from explorer.store.folder import Store, by_suite, warn_of_faults
from explorer.store.runs import Run


@dataclass(frozen=True)
class Directions:
    """`vectors` is (model, dim)."""

    runs: list[Run]
    layer: int
    vectors: np.ndarray

    @property
    def place(self) -> str:
        return f"layer {self.layer} of the run{'s' * (len(self.runs) > 1)} on {self.runs[0].suite}"


def directions(runs: list[Run], protocol: str, strategy: str, layer: int | None) -> Directions:
    """At the first run's operating layer, unless another is given."""
    layer = queries.probe(runs[0], protocol, strategy, layer).layer
    assert layer is not None
    for run in runs[1:]:
        if reason := why_no_transfer(runs[0], run):
            raise ExplorerError(reason)
        queries.probe(run, protocol, strategy, layer)
    found = [vectors.oriented(run, protocol, strategy)[layer] for run in runs]
    return Directions(runs, layer, np.stack(found))


def on_one_suite(
    store: Store, models: Sequence[str], suite: str | None, run_id: str | None = None
) -> list[Run]:
    """A run of each model, on the first suite that all have. `run_id` is the first model's."""
    if not models:
        raise ExplorerError("Give at least one model.")
    ids = [run_id, *[None] * len(models)]
    own = [store.find(GEOMETRY, model, suite, one) for model, one in zip(models, ids, strict=False)]
    stored = by_suite(store.runs(GEOMETRY), GEOMETRY.preferred)
    choices = [
        [run] + [one for one in stored if one.model == run.model and suite is None]
        if run.id not in (model, run_id)
        else [run]
        for model, run in zip(models, own, strict=True)
    ]
    for first in choices[0]:
        key = first.settings["suite_key"]
        alike = [[one for one in runs if one.settings["suite_key"] == key] for runs in choices]
        if all(alike):
            warn_of_faults(runs[0] for runs in alike if runs[0] not in own)
            return [runs[0] for runs in alike]
    found = ", ".join(f"{run.model.short_name} on {run.suite}" for run in own)
    raise ExplorerError(
        f"Directions compare only on the same prompts, and these differ: {found}. Precompute each "
        "model on one suite."
    )
