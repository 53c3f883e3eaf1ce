"""The store: the user's own runs, with imported ones and the example beside them."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from explorer import settings
from explorer.errors import ExplorerError
from explorer.models.spec import as_folder
from explorer.store.runs import Origin, Run, RunKind, read_manifest
from explorer.writing import write_errors


@dataclass(frozen=True)
class Listing:
    """Runs, the preferred ones first, and a message for each manifest that could not be read."""

    runs: list[Run]
    problems: dict[Path, str]


@dataclass(frozen=True)
class Store:
    root: Path = field(default_factory=settings.cache_folder)
    example: Path | None = field(default_factory=lambda: settings.EXAMPLE_FOLDER)

    @property
    def imported(self) -> Path:
        return self.root / "imported"

    def listing(self) -> Listing:
        """Own runs come first, then imported ones, then the example; the newest first in each."""
        shelves: dict[Origin, Path | None] = {
            "own": self.root,
            "imported": self.imported,
            "example": self.example,
        }
        runs: list[Run] = []
        problems = {}
        for origin, root in shelves.items():
            found = []
            for path in (root / "runs").glob("*.json") if root else ():
                try:
                    found.append(_beside(runs, read_manifest(path, origin)))
                except ExplorerError as error:
                    problems[path] = str(error)
            whole = {run.id for run in runs if run.complete}
            found.sort(key=lambda run: run.created, reverse=True)
            runs += [run for run in found if run.id not in whole]
        return Listing(runs, problems)

    def runs(self, kind: RunKind | None = None) -> list[Run]:
        """The runs that have results to show, each id once, the preferred ones first."""
        chosen: dict[str, Run] = {}
        for run in self.listing().runs:
            if kind in (None, run.kind) and run.has_results:
                chosen.setdefault(run.id, run)
        return list(chosen.values())

    def find(
        self,
        kind: RunKind,
        model: str,
        suite: str | None = None,
        run_id: str | None = None,
        *,
        prefer: tuple[str, ...] = (),
    ) -> Run:
        """A model's newest run on `suite`, or on the first preferred one that it has, or on any."""
        found = [
            run
            for run in self.runs(kind)
            if (is_called(run, model) or run.id == model)
            and (not suite or run.suite in (suite, Path(suite).name))
            and run_id in (None, run.id)
        ]
        if not found:
            raise _no_run(kind, model, suite, run_id, self.listing())
        found = [run for run in found if run.model.name == model] or found
        best = by_suite(found, prefer or kind.preferred)[0]
        if len(models := sorted({r.model.name for r in found if r.origin == best.origin})) > 1:
            raise ExplorerError(f"{model} could be {' or '.join(models)}. Give the whole name.")
        warn_of_faults([best])
        return best

    def named(self, name: str, *, every: bool = False) -> list[Run]:
        """The run with this id, or else this model's runs.

        Where the user has a run of some kind and suite, shared ones like it are left out. With
        `every`, all of the model's runs count, finished or not.
        """
        listed = self.listing().runs
        found = [run for run in (listed if every else self.runs()) if is_called(run, name)]
        first = {(run.kind, run.suite): run.origin for run in reversed(found)}
        found = [run for run in found if every or run.origin == first[run.kind, run.suite]]
        if found := [run for run in listed if run.id == name][:1] or found:
            return found
        raise ExplorerError(f"{name} is no stored model or run. `harm-explorer runs` lists them.")

    def by_id(self, run_id: str) -> Run:
        for run in self.listing().runs:
            if run.id == run_id:
                return run
        raise ExplorerError(f"No run has the id {run_id}. `harm-explorer runs` lists them.")

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[None]:
        """Wait for other jobs, or else raise. The system frees the lock of one that is killed."""
        lock = FileLock(self.root / "locks" / f"{name}.lock")
        with write_errors(self.root):
            lock.acquire(blocking=wait)
        try:
            yield
        finally:
            lock.release()


def warn_of_faults(runs: Iterable[Run]) -> None:
    for run in runs:
        for fault in run.faults:
            logging.getLogger(__name__).warning("Warning, run %s: %s", run.id, fault)


def _beside(listed: Sequence[Run], run: Run) -> Run:
    """Give a run a new id if a listed run has its id but lacks some of its results."""
    first = next((one for one in listed if one.id == run.id and one.has_results), None)
    if first is None or run.kind.measured(run) <= first.kind.measured(first):
        return run
    return replace(run, id=run.sibling_id(run.origin), stored_as=run.id)


def by_suite(runs: Iterable[Run], preferred: Sequence[str]) -> list[Run]:
    """Sort runs by their suite's place in `preferred`, and then those about harm first."""
    ranks = {suite: rank for rank, suite in enumerate(preferred)}
    return sorted(runs, key=lambda run: (ranks.get(run.suite, len(ranks)), run.classes.are_own))


def is_called(run: Run, name: str) -> bool:
    """Whether this names the run's model: its Hub id, its folder, or the last part of either."""
    folder, is_there = as_folder(name)
    names = () if is_there else (run.model.name, run.model.short_name)
    return run.model.name == folder or name.removesuffix("@main") in names


def _no_run(
    kind: RunKind, model: str, suite: str | None, run_id: str | None, listing: Listing
) -> ExplorerError:
    for run in listing.runs:
        if run.id in (model, run_id) and run.kind != kind:
            return ExplorerError(
                f"{run.id} is a {run.kind.title} run, and this needs a {kind.title} run. "
                "`harm-explorer runs` lists them."
            )
    command = f"{kind.command} {model}" + (f" --{kind.suite_noun} {suite}" if suite else "")
    which = (f" on {suite}" if suite else "") + (f" with the id {run_id}" if run_id else "")
    advice = f"{model} has no complete run{which}. Make one with `harm-explorer {command}`."
    return ExplorerError(" ".join([advice, *listing.problems.values()]))
