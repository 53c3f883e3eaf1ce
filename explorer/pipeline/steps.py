"""A step: work that ends in one immutable file, and is never done twice."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

from explorer.digests import key_of
from explorer.store import files
from explorer.store.folder import Store
from explorer.store.runs import PRIVATE, Run, step_name
from explorer.store.tables import Tables


@dataclass(frozen=True)
class Step:
    """`key` digests the inputs, the parameters and the version of every algorithm that it calls.

    The steps of a `group` are read together, and share a file in an export.
    `compute` takes the run, with every planned step in its manifest, and may read the steps whose
    keys are in `needs`. It must be a module's function, or a `partial` of one, to travel to a
    worker. `cost` is its rough share of the progress bar. A step with a `folder` of its own holds
    activations, and stays out of the manifest.
    """

    group: str
    part: str
    key: str
    title: str
    compute: Callable[[Run], Tables]
    needs: tuple[str, ...] = ()
    uses_model: bool = False
    cost: float = 1.0
    folder: Path | None = None

    @property
    def name(self) -> str:
        return step_name(self.group, self.part)

    def path(self, run: Run) -> Path:
        return self.folder / f"{self.key}.duckdb" if self.folder else run.path(self.key)

    def is_done(self, run: Run) -> bool:
        """It raises where the file is damaged, so that the user hears of it."""
        return self.path(run).exists() and bool(files.table_names(self.path(run)))


Submit = Callable[[Run, Step], Future[None]]


@dataclass(frozen=True)
class Plan:
    """A run's steps, each after those that it needs."""

    run: Run
    steps: Sequence[Step]


def derived(
    needs: Step | Sequence[Step] | str,
    group: str,
    part: str,
    title: str,
    compute: Callable[[Run], Tables],
    *,
    version: object = 1,
    cost: float = 0.2,
) -> Step:
    """A step that is redone whenever one that it needs is. A string in `needs` is a step's key."""
    needs = [needs] if isinstance(needs, Step) else needs
    keys = (needs,) if isinstance(needs, str) else tuple(step.key for step in needs)
    key = key_of(step_name(group, part), version, needs if isinstance(needs, str) else keys)
    return Step(group, part, key, title, compute, keys, cost=cost)


def perform(store: Store, run: Run, step: Step) -> None:
    with store.lock(step.key):
        if step.is_done(run):
            return
        tables = step.compute(run).items()
        # The results file marks the step as done, so it comes last.
        if private := {table: rows for table, rows in tables if table.private}:
            files.write_tables(run.path(step.key, PRIVATE), private)
        results = {table: rows for table, rows in tables if not table.private}
        files.write_tables(step.path(run), results, compress=step.folder is None)
