"""The store: the user's own runs, with imported ones and the example beside them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from filelock import FileLock

from explorer import settings
from explorer.errors import ExplorerError
from explorer.models.spec import as_folder
from explorer.store import files
from explorer.store.runs import Kind, Origin, Run, has_baseline, read_manifest, write_manifest


@dataclass(frozen=True)
class Listing:
    """Runs, the preferred ones first, and a message for each manifest that could not be read."""

    runs: list[Run]
    problems: list[str]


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
        problems = []
        for origin, root in shelves.items():
            found = []
            for path in (root / "runs").glob("*.json") if root else ():
                try:
                    found.append(read_manifest(path, origin))
                except ExplorerError as error:
                    problems.append(str(error))
            found.sort(key=lambda run: run.created, reverse=True)
            runs += [run for run in found if not _superseded(run, runs)]
        return Listing(runs, problems)

    def runs(self, kind: Kind = "geometry") -> list[Run]:
        """The run that stands for each model and suite: the first that can be shown."""
        chosen: dict[tuple[str, str], Run] = {}
        for run in self.listing().runs:
            if run.kind == kind and _showable(run):
                chosen.setdefault((run.model.name, run.suite), run)
        return list(chosen.values())

    def find(
        self,
        model: str,
        suite: str | None = None,
        *,
        kind: Kind = "geometry",
        prefer: tuple[str, ...] = ("paper",),
        run_id: str | None = None,
    ) -> Run:
        """A model's newest run on `suite`, or on the first of `prefer` that it has, or on any."""
        listing = self.listing()
        suites = {suite, Path(suite).name} if suite else set()
        found = [
            run
            for run in listing.runs
            if run.kind == kind
            and _showable(run)
            and _is_called(run, model)
            and (not suites or run.suite in suites)
            and run_id in (None, run.id)
        ]
        if not found:
            raise _no_run(model, suite, kind, run_id, listing.problems)
        found = [run for run in found if run.model.name == model] or found
        ranks = {name: rank for rank, name in enumerate(prefer)}
        best = min(found, key=lambda run: ranks.get(run.suite, len(ranks)))
        _require_one_model(model, [run for run in found if run.origin == best.origin])
        return best

    def named(self, name: str, *, every: bool = False) -> list[Run]:
        """The run with this id, or the runs of both kinds that stand for this model.

        With `every`, also the model's unfinished and earlier runs.
        """
        listed = self.listing().runs
        shown = listed if every else self.runs("geometry") + self.runs("shield")
        found = [run for run in listed if run.id == name][:1]
        if found := found or [run for run in shown if _is_called(run, name)]:
            return found
        raise ExplorerError(f"{name} is no stored model or run. `harm-explorer runs` lists them.")

    def by_id(self, run_id: str) -> Run:
        for run in self.listing().runs:
            if run.id == run_id:
                return run
        raise ExplorerError(f"No run has the id {run_id}. `harm-explorer runs` lists them.")

    def record(self, run: Run, *, drop_unfinished: bool = False) -> Run:
        """Write a run's manifest, keeping the steps that it already names, or the finished ones."""
        with self.lock(f"run-{run.id}"):
            if run.manifest.exists():
                earlier = read_manifest(run.manifest)
                kept = earlier.as_it_stands() if drop_unfinished else earlier
                run = replace(run, steps=kept.steps | run.steps)
            write_manifest(run)
        return run

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        """Wait for other jobs. The system frees the lock of one that is killed."""
        lock = FileLock(self.root / "locks" / f"{name}.lock")
        with files.write_errors(self.root):
            lock.acquire()
        try:
            yield
        finally:
            lock.release()


def _is_called(run: Run, name: str) -> bool:
    """By its Hub id, its folder, or the last part of either."""
    folder, is_there = as_folder(name)
    names = () if is_there else (run.model.name, run.model.short_name)
    return run.model.name == folder or name in names


def _require_one_model(name: str, runs: list[Run]) -> None:
    if len(models := sorted({run.model.name for run in runs})) > 1:
        raise ExplorerError(f"{name} could be {' or '.join(models)}. Give the whole name.")


def _showable(run: Run) -> bool:
    # Each ShieldBench edit stands alone, so the finished ones show while others run or fail.
    return has_baseline(run) if run.kind == "shield" else run.complete


def _superseded(run: Run, preferred: list[Run]) -> bool:
    return any(other.id == run.id and other.complete for other in preferred)


def _no_run(
    model: str, suite: str | None, kind: Kind, run_id: str | None, problems: list[str]
) -> ExplorerError:
    command = f"precompute {model}" if kind == "geometry" else f"shield run {model}"
    if suite:
        command += f" --suite {suite}" if kind == "geometry" else f" --preset {suite}"
    which = (f" on {suite}" if suite else "") + (f" with the id {run_id}" if run_id else "")
    advice = f"{model} has no complete run{which}. Make one with `harm-explorer {command}`."
    return ExplorerError(" ".join([advice, *problems]))
