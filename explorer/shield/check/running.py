"""Starting a check, and resuming one. A later check of the same base adds to its run."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import product

import pandas as pd

from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.geometry.strategies import calling
from explorer.pipeline.execution import Progress, execute, silent
from explorer.pipeline.options import RunOptions, with_lineage
from explorer.pipeline.steps import Plan, Step
from explorer.shield.check.finding import find_models, named
from explorer.shield.check.kind import BASE, CHECK, SETTING, Checked, checked_models
from explorer.shield.check.measuring import Checker
from explorer.shield.check.results import results
from explorer.shield.conditions import AS_IS, CONDITIONS, Condition, find_conditions
from explorer.shield.data.roles import assign_roles
from explorer.shield.judges.catalogue import find_judge
from explorer.shield.names import DATASET_TITLES
from explorer.shield.settings import Data, Settings
from explorer.store.folder import Store
from explorer.store.runs import Run, read_manifest

# Raise it when what a step measures changes, the margin's phrases included.
_VERSION = 1
_UNGATED = ("harmbench", "strongreject")


@dataclass(frozen=True)
class Options(RunOptions):
    dtype: str | None = None
    conditions: Sequence[str] = ()


def run_check(
    store: Store,
    base: str,
    models: Sequence[str],
    settings: Settings,
    options: Options = Options(),
    progress: Progress = silent,
) -> pd.DataFrame:
    """The `results` that were asked for. It raises if any could not be measured."""
    conditions = [AS_IS, *find_conditions(options.conditions)]
    if not models:
        raise ExplorerError("Give at least one model to check against the base.")
    if settings.data.test_sets == Data().test_sets:
        data = settings.data.model_copy(update={"test_sets": _UNGATED})
        settings = settings.model_copy(update={"data": data})
    progress(0.0, "Gathering the prompts and models")
    checker = _checker(settings, options.trust_remote_code)
    if settings.data.prompts != "starter":
        for name, why in checker.roles.not_run.items():
            logging.getLogger(__name__).warning(
                "Not run: %s. %s", DATASET_TITLES.get(name, name), why
            )
    spec, shape, others = find_models(base, models, options, options.dtype)
    run_id = key_of(CHECK.name, spec.name, spec.key, settings.preset, _inputs(checker))[:12]
    run = Run(run_id, CHECK, spec, shape, settings.preset, store.root)
    known = checked_models(read_manifest(run.manifest)) if run.manifest.exists() else []
    asked = named(others, spec, known)
    every = {one.name: one for one in (*known, *asked)}.values()
    stored = {
        "settings": settings.model_dump(mode="json", include={*Settings.model_fields}),
        SETTING: [vars(one) | {"model": one.model.to_json()} for one in every],
    }
    run = with_lineage(store, replace(run, settings=stored))
    run = _execute(store, run, _steps(run, checker, asked, conditions), progress)
    return results(run, asked, conditions)


def resume(store: Store, run: Run, progress: Progress = silent) -> Run:
    trusted = run.model.trust_remote_code
    checker = _checker(Settings.model_validate(run.settings["settings"]), trusted)
    every = _steps(run, checker, checked_models(run), CONDITIONS.values())
    steps = [step for step in every if step.name in run.steps]
    if any(run.steps[step.name] != step.key for step in steps):
        raise ExplorerError(
            "This check's prompts, judge or methods have changed since it began, so it cannot go "
            f"on. Start another with `harm-explorer shield check {run.model.name} MODEL`."
        )
    return _execute(store, run, steps, progress)


def _checker(settings: Settings, trust_remote_code: bool) -> Checker:
    if len(set(settings.judges)) > 1:
        raise ExplorerError("A check has one judge. Run it again for another.")
    roles = assign_roles(settings.data)
    if quiz := next((test.name for test in roles.tests if test.kind == "choice"), None):
        raise ExplorerError(f"{quiz} is multiple choice, and a check needs responses to judge.")
    return Checker(settings, roles, find_judge(settings.judges[0], trust_remote_code))


def _inputs(checker: Checker) -> tuple[object, ...]:
    """All that decides a model's results, besides its weights and the base's."""
    roles, how, count = checker.roles, checker.settings.decoding, checker.settings.probe.prompts
    sides = (roles.fit.first(count), roles.select.first(count))
    prompts = [*map(asdict, roles.tests), *map(asdict, sides)]
    version = calling("mean_diff", version=_VERSION)
    return version, prompts, how.new_tokens, how.stop_early, checker.judge.key


def _steps(
    run: Run, checker: Checker, models: Sequence[Checked], conditions: Collection[Condition]
) -> list[Step]:
    """Model by model, so that each is loaded once. All need the first: the base as it is."""
    first = key_of(CHECK.name, run.model.key, _inputs(checker))
    groups = {BASE: ("the base", run.model)}
    for one in models:
        # No stored file can grant trust.
        spec = replace(one.model, trust_remote_code=run.model.trust_remote_code)
        groups.setdefault(one.group, (one.name, spec))
    steps: list[Step] = []
    for (group, (name, spec)), condition in product(groups.items(), conditions):
        part, title = condition.name * (condition != AS_IS), f"{name} {condition.phrase}".strip()
        key, needs = (key_of(first, group, condition.key), (first,)) if steps else (first, ())
        compute = partial(checker.measure, group, spec, condition)
        steps.append(Step(group, part, key, title, compute, needs, uses_model=True))
    return steps


def _execute(store: Store, run: Run, steps: Sequence[Step], progress: Progress) -> Run:
    (run,) = execute(store, [Plan(run, steps)], progress, keep_going=True)
    if failed := [step for step in steps if step.name in run.failures]:
        more = f" (and {len(failed) - 1} more)" * (len(failed) > 1)
        raise ExplorerError(
            f"Measuring {failed[0].title}{more} failed. {run.failures[failed[0].name]}"
        )
    return run
