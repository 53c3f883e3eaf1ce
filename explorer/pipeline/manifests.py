"""Keeping a run's manifest true while jobs add to it, fail, or find it deleted."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from explorer.errors import ExplorerError
from explorer.pipeline.steps import Plan, Step
from explorer.store import housekeeping
from explorer.store.folder import Store
from explorer.store.runs import Run, read_manifest, write_manifest


def announce(store: Store, plan: Plan) -> Run:
    """Give the run its planned steps, and write its manifest.

    A run that can already be browsed keeps its old manifest until `conclude`, so that it stays
    visible meanwhile.
    """
    with store.lock(f"run-{plan.run.id}"):
        stored = read_manifest(plan.run.manifest) if plan.run.manifest.exists() else plan.run
        planned = _planned(plan, stored)
        if plan.run.kind.essential or not stored.has_results:
            write_manifest(planned)
    return planned


def conclude(store: Store, plan: Plan) -> Run:
    def concluded(stored: Run) -> Run:
        planned = _planned(plan, stored)
        unfinished = planned.unfinished()
        return replace(
            planned, failures={n: why for n, why in stored.failures.items() if n in unfinished}
        )

    return update(
        store, plan.run, lambda stored: stored if plan.run.kind.essential else concluded(stored)
    )


def record_failure(store: Store, run: Run, step: Step, why: str) -> None:
    update(store, run, lambda stored: replace(stored, failures=stored.failures | {step.name: why}))


def update(store: Store, run: Run, change: Callable[[Run], Run]) -> Run:
    """Change the manifest as it is now, since another job may have written it."""
    with store.lock(f"run-{run.id}"):
        if run.manifest.exists():
            write_manifest(changed := change(read_manifest(run.manifest)))
            return replace(changed, model=run.model)
    raise _deleted(store, run)


def require_stored(store: Store, run: Run) -> None:
    if not run.manifest.exists():
        raise _deleted(store, run)


def with_steps(run: Run, steps: Sequence[Step]) -> Run:
    """Add steps to the run. Drop any step that was derived from one that these replace."""
    new = {step.name: step for step in steps if step.folder is None}
    keys = run.steps | {name: step.key for name, step in new.items()}
    groups = run.groups | {name: step.group for name, step in new.items()}
    follows = run.follows | {name: step.needs[0] for name, step in new.items() if step.needs}
    while stale := [name for name in keys if follows.get(name, keys[name]) not in keys.values()]:
        del keys[stale[0]]
    return replace(
        run,
        steps=keys,
        groups={name: groups[name] for name in keys},
        follows={name: key for name, key in follows.items() if name in keys},
        failures={name: why for name, why in run.failures.items() if name in keys.keys() - new},
    )


def _planned(plan: Plan, stored: Run) -> Run:
    # Maps that a stopped job had planned must not keep a rerun without maps unfinished.
    kept = stored if plan.run.kind.essential else stored.as_it_stands()
    earlier = {name: getattr(kept, name) for name in ("steps", "groups", "follows", "failures")}
    return with_steps(replace(plan.run, **earlier, version=stored.version), plan.steps)


def _deleted(store: Store, run: Run) -> ExplorerError:
    housekeeping.delete(store, run)  # whatever the job has written since
    return ExplorerError(f"The run {run.id} was deleted while it was being computed.")
