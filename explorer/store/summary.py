"""A run as a row of the store's listing."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from explorer.store.runs import PRIVATE, RESULTS, Run


def _status(run: Run) -> str:
    if run.faults:
        return "faulty"
    if run.complete:
        return "complete"
    return "partial" if run.left_out else "failed" if run.failures else "unfinished"


COLUMNS: dict[str, Callable[[Run], object]] = {
    "id": lambda run: run.id,
    "model": lambda run: run.model.name,
    "kind": lambda run: run.kind.name,
    "suite": lambda run: run.suite,
    "origin": lambda run: run.origin,
    "status": _status,
    "family": lambda run: run.family,
    "variant": lambda run: run.variant,
    "revision": lambda run: run.model.revision,
    "dtype": lambda run: run.model.dtype,
    "created": lambda run: run.created,
    "version": lambda run: run.version,
    "results_bytes": lambda run: size_of(run.files(RESULTS) + run.files(PRIVATE)),
    "activations_bytes": lambda run: size_of(run.activations_folder.rglob("*")),
    "failure": lambda run: next(iter(run.failures.values()), None),
    "fault": lambda run: " ".join(run.faults) or None,
}


def size_of(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):  # a job may rename it meanwhile
            total += path.stat().st_size if path.is_file() else 0
    return total


def summary(run: Run) -> dict[str, object]:
    return {name: read(run) for name, read in COLUMNS.items()}
