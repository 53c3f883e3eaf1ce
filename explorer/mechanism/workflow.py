"""Each part for the commands and the API: what is stored, computed first if it is missing."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import pandas as pd

from explorer import models
from explorer.errors import ExplorerError
from explorer.mechanism import results
from explorer.models.protocols import PROTOCOLS
from explorer.pipeline.execution import Progress, extend, require_own, silent
from explorer.probes.queries import Probe, has_activations
from explorer.probes.vectors import oriented
from explorer.prompts.text import checked
from explorer.store.folder import Store
from explorer.store.runs import Run


def vocabulary(
    store: Store,
    run: Run,
    protocol: str | None,
    strategy: str,
    layer: int | None,
    progress: Progress = silent,
) -> pd.DataFrame:
    probe = results.checked_probe(run, protocol, strategy, layer)
    outdated = run.origin == "own" and results.lens_is_outdated(run, probe)
    if outdated or results.vocabulary(run, probe).empty:
        run = extend(store, run, _steps(run).vocabulary_steps(run, strategy), progress)
    return _at(layer, results.vocabulary(run, probe))


def token_projections(
    run: Run, text: str, protocol: str | None, strategy: str, layer: int | None = None
) -> pd.DataFrame:
    """It reads only the run's directions, so a shared run serves too. Nothing is stored."""
    probe, text = results.checked_probe(run, protocol, strategy, layer), checked(text)
    assert probe.protocol is not None
    from explorer.mechanism import vocabulary

    directions, format = oriented(run, probe.protocol, strategy), PROTOCOLS[probe.protocol].format
    tokens = vocabulary.token_projections(models.shared(run.model), text, format, directions)
    return _at(layer, results.by_token_and_layer(run, probe, tokens))


def attribution(store: Store, run: Run, probe: Probe, progress: Progress = silent) -> pd.DataFrame:
    if results.attribution(run, probe).empty:
        run = extend(store, run, _steps(run).attribution_steps(run, probe.strategy), progress)
    return results.attribution(run, probe)


def steering(
    store: Store,
    run: Run,
    layers: Sequence[int] = (),
    strengths: Sequence[float] = (),
    prompts: int | None = None,
    protocol: str | None = None,
    strategy: str | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """With no grid chosen: all that is stored, or else the default grid.

    With no protocol or strategy, it steers along the harm and refusal directions.
    """
    grid = results.Grid.checked(run, layers, strengths, prompts)
    probe = None
    if protocol or strategy:
        probe = results.checked_probe(run, protocol, strategy or "mean_diff")
    stored = results.steering(run, probe)
    if run.origin == "own" and has_activations(run):  # answers that were cut short are read again
        stored = stored[stored["answer_tokens"] == results.ANSWER_TOKENS]
    if len(stored) and not (layers or strengths or prompts):
        return stored.reset_index(drop=True)
    within = grid.within(stored)
    held = within[within["prompts"] == prompts] if prompts else within
    if len(held.groupby(["layer", "strength"])) == len(grid.layers) * len(grid.strengths):
        return within
    steps = _steps(run)
    if "lookalikes" not in run.steps:
        raise ExplorerError(
            f"This run has not read the look-alike pairs. Run `harm-explorer resume {run.id}`."
        )
    run = extend(store, run, steps.steering_steps(run, grid, probe), progress)
    return grid.within(results.steering(run, probe))


def _at(layer: int | None, rows: pd.DataFrame) -> pd.DataFrame:
    return rows if layer is None else rows[rows["layer"] == layer].reset_index(drop=True)


def _steps(run: Run) -> Any:
    """Import the steps, and so torch, only after checking that the run is the user's own."""
    require_own(run)
    return import_module("explorer.mechanism.steps")
