"""One model's directions, scored on another model's activations."""

from functools import partial
from itertools import permutations

import pandas as pd

from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, extend, silent
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.run_data import RunData
from explorer.probes.transfer.results import TRANSFERS, why_no_transfer
from explorer.store.folder import Store
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables


def transfer(store: Store, runs: list[Run], progress: Progress = silent) -> list[Run]:
    """Score each run's directions on each other run, and give the runs back with the results."""
    for fitted, scored in permutations(runs, 2):
        if reason := why_no_transfer(fitted, scored):
            raise ExplorerError(reason)
    done = []
    for run in runs:
        others = [other for other in runs if other is not run]
        # A shared run cannot be added to, so it serves if it already holds the results.
        if run.origin == "own" or any(run.read(TRANSFERS, fitted_run=o.id).empty for o in others):
            run = extend(store, run, [_step(other, run) for other in others], progress)
        done.append(run)
    return done


def transfer_table(
    store: Store, runs: list[Run], protocol: str, layer: int | None, progress: Progress = silent
) -> pd.DataFrame:
    """Each pair's metrics at one layer: the first run's operating layer, unless given."""
    runs = list({run.id: run for run in runs}.values())
    if len(runs) < 2:
        raise ExplorerError("Transfer needs two different models.")
    for run in runs:
        queries.check_place(run, protocol, layer)
    layer = queries.operating_layer(runs[0], protocol) if layer is None else layer
    rows = pd.concat(
        run.read(TRANSFERS, protocol=protocol, layer=layer).assign(scored_on=run.model.name)
        for run in transfer(store, runs, progress)
    )
    rows["fitted_on"] = rows["fitted_run"].map({run.id: run.model.name for run in runs})
    return rows.dropna(subset="fitted_on", ignore_index=True)


def transfer_within_family(store: Store, run: Run) -> None:
    """Transfer both ways with the run's family, and with any run that holds a transfer from it."""
    for other in store.runs(GEOMETRY):
        related = run.family and other.family == run.family and other.model.name != run.model.name
        linked = other.id != run.id and step_name("transfer", run.id) in other.steps
        # An export may have left the step out.
        if (related or linked) and "cross" in other.steps and not why_no_transfer(other, run):
            extend(store, run, [_step(other, run)])
            if queries.has_activations(other):
                extend(store, other, [_step(run, other)])


def _step(fitted: Run, scored: Run) -> Step:
    return derived(
        scored.steps["cross"],
        "transfer",
        fitted.id,
        f"scoring the directions of {fitted.model.short_name}",
        partial(_transfer, fitted),
        version=fitted.steps["cross"],
    )


def _transfer(fitted: Run, scored: Run) -> Tables:
    data = RunData(scored)
    supervised = [name for name, one in queries.strategies(fitted).items() if one.supervised]
    rows = []
    for protocol in queries.protocols(scored):
        if protocol not in queries.protocols(fitted):
            continue
        every = [queries.fitted(fitted, queries.Probe(protocol, name, None)) for name in supervised]
        for layer, points in data.each_layer(protocol):
            evaluation = points[data.splits["evaluation"]]
            for strategy, direction in zip(
                supervised, (one.at(layer) for one in every), strict=True
            ):
                probe = {"protocol": protocol, "strategy": strategy, "layer": layer}
                rows.append(probe | data.evaluate(direction.score(evaluation)))
    return {TRANSFERS: TRANSFERS.pick(pd.DataFrame(rows).assign(fitted_run=fitted.id))}
