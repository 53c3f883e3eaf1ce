"""Carry plans out, in this process or on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from explorer.errors import ExplorerError
from explorer.pipeline import manifests
from explorer.pipeline.cluster import ray_workers
from explorer.pipeline.steps import Plan, Step, Submit, perform
from explorer.store.folder import Store
from explorer.store.runs import Run

# Told the share that is done, from 0 to 1, and what is being done now.
Progress = Callable[[float, str], None]


def silent(share: float, doing: str) -> None:
    """Report no progress."""


@dataclass(frozen=True)
class _Task:
    run: Run
    step: Step


def execute(
    store: Store,
    plans: Sequence[Plan],
    progress: Progress = silent,
    *,
    ray: str | None = None,
    keep_going: bool = False,
) -> list[Run]:
    """Do the steps that are not done. A failure is kept in its run's manifest.

    The first failure is raised, unless `keep_going` asks to skip only the steps that need it.
    """
    runs = [manifests.announce(store, plan) for plan in plans]
    tasks = [_Task(run, step) for run, plan in zip(runs, plans, strict=True) for step in plan.steps]
    tasks.sort(key=lambda task: task.step.group in task.run.kind.late)
    for task, error in _run_tasks(store, tasks, progress, ray):
        manifests.record_failure(store, task.run, task.step, _describe(error))
        if not keep_going:
            raise error
    return [manifests.conclude(store, plan) for plan in plans]


def require_own(run: Run) -> None:
    if run.origin != "own":
        # Suggest a suite only for kinds of run that have several.
        suite = f" --{run.kind.suite_noun} {run.suite}" if run.kind.preferred else ""
        raise ExplorerError(
            f"The {run.origin} run is read-only. Compute your own first, with "
            f"`harm-explorer {run.kind.command} {run.model.name}{suite}`."
        )


def extend(store: Store, run: Run, steps: Sequence[Step], progress: Progress = silent) -> Run:
    """Add steps to a finished run. It names them only once they are done, so it stays complete."""
    require_own(run)
    extended = manifests.with_steps(run, steps)
    for _, error in _run_tasks(store, [_Task(extended, step) for step in steps], progress, None):
        raise error
    return manifests.update(store, run, lambda stored: manifests.with_steps(stored, steps))


def _run_tasks(
    store: Store, tasks: Sequence[_Task], progress: Progress, ray: str | None
) -> Iterator[tuple[_Task, BaseException]]:
    """Do the tasks, and yield each that fails."""
    waiting = {task.step.key: task for task in tasks if not task.step.is_done(task.run)}
    unfinished = set(waiting)
    total, done = sum(task.step.cost for task in waiting.values()), 0.0
    running: dict[Future[None], _Task] = {}
    with _workers(store, ray if waiting else None) as submit:
        while True:
            ready = [task for task in waiting.values() if unfinished.isdisjoint(task.step.needs)]
            for task in ready if ray else ready[:1]:
                progress(done / total, f"{task.run.model.short_name}: {task.step.title}")
                running[submit(task.run, task.step)] = waiting.pop(task.step.key)
            if not running:
                break
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                done += task.step.cost
                manifests.require_stored(store, task.run)
                if error := future.exception():
                    yield task, error
                else:
                    unfinished.remove(task.step.key)
    progress(1.0, "Done" if total else "Already computed")


def _workers(store: Store, ray: str | None) -> AbstractContextManager[Submit]:
    if ray is None:
        return _in_this_process(store)
    return ray_workers(store, ray)


@contextmanager
def _in_this_process(store: Store) -> Iterator[Submit]:
    def submit(run: Run, step: Step) -> Future[None]:
        outcome: Future[None] = Future()
        try:
            perform(store, run, step)
        except Exception as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)
        return outcome

    yield submit


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, ExplorerError) else f"{type(error).__name__}: {error}"
