"""From model names and a suite to complete runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import pandas as pd

from explorer import plugins
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.catalogue import VARIANTS
from explorer.models.spec import at_revision
from explorer.pipeline.execution import Progress, execute, silent
from explorer.pipeline.options import RunOptions, with_lineage
from explorer.pipeline.steps import Plan, Step
from explorer.probes import own_strategies
from explorer.probes.analyses import ANALYSES
from explorer.probes.extracting import check_room, extraction_steps, possible_protocols
from explorer.probes.fitting import fitting_steps
from explorer.probes.kind import GEOMETRY
from explorer.probes.maps.results import MAPS
from explorer.probes.tables import PROMPTS, SHOWCASE, TEXTS
from explorer.probes.transfer.steps import transfer_within_family
from explorer.prompts.suites.builtin import SUITES, Suite, load_suite
from explorer.prompts.suites.checks import require_enough
from explorer.prompts.suites.suite import suite_table
from explorer.store.activations import EXTRACTION_VERSION, forget_blocks
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Tables

_SHOWCASE_EACH = 3


@dataclass(frozen=True)
class Options(RunOptions):
    """`family` and `variant` describe a model that the catalogue does not know."""

    dtype: str | None = None
    family: str | None = None
    variant: str | None = None
    maps: bool = True
    revision: str | None = None
    plugins: Sequence[str | Path] = ()


def precompute(
    store: Store,
    models: Sequence[str],
    suite: Suite,
    options: Options = Options(),
    progress: Progress = silent,
) -> list[Run]:
    """Extract, fit, evaluate and store. Whatever the store already holds is not done again."""
    if options.variant not in (None, *VARIANTS):
        raise ExplorerError(f"The variant must be one of {', '.join(VARIANTS)}.")
    require_enough(suite)
    plugins.load(options.plugins)
    progress(0.0, "Finding the models")
    runs = [_new_run(store, name, suite, options) for name in dict.fromkeys(models)]
    return _compute(store, runs, suite, options.maps, progress, options.ray)


def resume(store: Store, run: Run, progress: Progress = silent, ray: str | None = None) -> Run:
    """Finish a run from its own manifest and prompts, whatever has become of their file."""
    plugins.load()
    maps = bool(run.steps_of(MAPS.group))
    return _compute(store, [run], suite_of(run), maps, progress, ray)[0]


def suite_of(run: Run) -> Suite:
    """The run's suite: from its stored texts, or else rebuilt if it is a built-in one."""
    if len(texts := run.read(TEXTS)):
        prompts = run.read(PROMPTS).merge(texts, on="position")
        return Suite(
            run.suite, suite_table(prompts[prompts["split"] != SHOWCASE]), classes=run.classes
        )
    if run.suite in SUITES and (suite := load_suite(run.suite)).key == run.settings["suite_key"]:
        return suite
    raise ExplorerError(f"This run does not hold the text of its prompts. Precompute {run.suite}.")


def _compute(
    store: Store, runs: list[Run], suite: Suite, maps: bool, progress: Progress, ray: str | None
) -> list[Run]:
    check_room(runs, suite.prompts["text"].tolist())
    try:
        done = execute(store, [plan(run, suite, maps) for run in runs], progress, ray=ray)
        for run in done:
            transfer_within_family(store, run)
    finally:
        forget_blocks()
    return [store.by_id(run.id) for run in done]


def plan(run: Run, suite: Suite, maps: bool) -> Plan:
    prompts = pd.concat([suite.prompts, _showcase(suite)], ignore_index=True)
    described = prompts.drop(columns="text").astype(str).to_numpy().tolist()
    listing = Step("prompts", "", key_of(described), "listing the prompts", partial(_list, prompts))
    shards = extraction_steps(run, prompts["text"].tolist())
    # Later steps hang on this one, whose key ignores how the prompts fell into shards.
    inputs = Step(
        "inputs",
        "",
        key_of(run.model.key, EXTRACTION_VERSION, listing.key),
        "gathering the activations",
        _nothing,
        needs=(listing.key, *(shard.key for shard in shards)),
    )
    own = own_strategies.of_run(run)
    fits = {name: fitting_steps(inputs, name, own) for name in possible_protocols(run)}
    steps = [step for protocol_steps in fits.values() for step in protocol_steps]
    steps += [step for analysis in ANALYSES for step in analysis.plan(inputs, fits)]
    steps = [step for step in steps if maps or step.group != MAPS.group]
    # After a prune `inputs` is done while the shards are not, so each step waits for those too.
    waiting = [replace(step, needs=step.needs + inputs.needs) for step in steps]
    return Plan(run, [listing, *shards, inputs, *waiting])


def _new_run(store: Store, name: str, suite: Suite, options: Options) -> Run:
    spec, shape = options.find_model(at_revision(name, options.revision), options.dtype)
    run_id = key_of(spec.name, spec.key, suite.name, suite.key)[:12]
    earlier = next((r for r in store.listing().runs if (r.id, r.origin) == (run_id, "own")), None)
    stored = {"suite_key": suite.key} | suite.classes.as_setting()
    stored |= own_strategies.as_setting(earlier)
    run = Run(run_id, GEOMETRY, spec, shape, suite.name, store.root, settings=stored)
    return with_lineage(store, run, options.family, options.variant)


def _showcase(suite: Suite) -> pd.DataFrame:
    """A few prompts of each class that the app can offer with no model loaded."""
    prompts = (suite if suite.classes.are_own else load_suite("starter")).prompts
    held_out = prompts[prompts["split"] == "evaluation"]
    return held_out.groupby("label").head(_SHOWCASE_EACH).assign(split=SHOWCASE)


def _list(prompts: pd.DataFrame, run: Run) -> Tables:
    return {table: table.pick(prompts.reset_index(names="position")) for table in (PROMPTS, TEXTS)}


def _nothing(run: Run) -> Tables:
    return {}
