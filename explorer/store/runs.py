"""A run: one model on one suite, as a manifest that names its steps."""

import json
import re
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from explorer.errors import ExplorerError
from explorer.models.spec import ModelShape, ModelSpec
from explorer.store import files
from explorer.store.schema import FORMAT, PRIVATE_TABLES

Kind = Literal["geometry", "shield"]
Origin = Literal["own", "imported", "example"]

RESULTS, PRIVATE = "results", "private"
# Among a manifest's `settings`, where every reader of format 1 accepts a new entry.
_LEFT_OUT = "steps_left_out"
_KEY = re.compile("[0-9a-f]+")
# Files with the time of their last change, so that a replaced file is read again.
_Stamped = tuple[tuple[Path, int], ...]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, eq=False)
class Run:
    """`steps` maps a step's name, `group` or `group:detail`, to the key of its file.

    A ShieldBench run has its preset as its `suite`.
    """

    id: str
    kind: Kind
    model: ModelSpec
    shape: ModelShape
    suite: str
    root: Path
    family: str | None = None
    variant: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, str] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=now)
    origin: Origin = "own"

    @cached_property
    def complete(self) -> bool:
        return not self.unfinished()

    @property
    def left_out(self) -> list[str]:
        """In a shared run, the steps that were not done when it was exported."""
        return self.settings.get(_LEFT_OUT, [])

    def unfinished(self) -> list[str]:
        """The names of the steps that are planned and have no results here."""
        absent = {key for key in set(self.steps.values()) if not self.path(key).exists()}
        return [name for name, key in self.steps.items() if key in absent] + self.left_out

    def state(self) -> tuple[str, ...]:
        """What a cache knows it by. Each listing makes new objects, and a job adds steps."""
        planned = (*self.steps.values(), *self.failures.values())
        return (str(self.root), self.id, self.created, *planned, *self.unfinished())

    def as_it_stands(self) -> "Run":
        """The steps that are done now, with the others as `left_out`. A job cannot add to it."""
        unfinished = self.unfinished()
        steps = {name: key for name, key in self.steps.items() if name not in unfinished}
        noted = {_LEFT_OUT: unfinished} if unfinished else {}
        return replace(self, steps=steps, settings=self.settings | noted)

    @property
    def manifest(self) -> Path:
        return self.root / "runs" / f"{self.id}.json"

    def path(self, key: str, area: str = RESULTS) -> Path:
        return self.root.joinpath(area, f"{key}.duckdb")

    def files(self, area: str = RESULTS, group: str | None = None) -> list[Path]:
        """The finished files of all steps, or of those in a group."""
        keys = (key for name, key in self.steps.items() if group in (None, group_of(name), name))
        return [path for key in dict.fromkeys(keys) if (path := self.path(key, area)).exists()]

    def read(self, table: str, group: str | None = None, /, **equals: object) -> pd.DataFrame:
        """A table's rows from all finished steps. Naming their `group` saves opening the rest.

        A shared run keeps a group's steps in one file, so only `equals` can pick one step's rows.
        """
        return _read_frame(self._stamped(table, group), table, *equals.items()).copy(deep=False)

    def read_arrow(self, table: str) -> pa.Table:
        return _read(self._stamped(table, None), table)

    def _stamped(self, table: str, group: str | None) -> _Stamped:
        paths = self.files(PRIVATE if table in PRIVATE_TABLES else RESULTS, group)
        return tuple((path, path.stat().st_ctime_ns) for path in paths)

    def to_json(self) -> dict[str, Any]:
        stored = {"format": FORMAT, **asdict(self), "model": self.model.to_json()}
        del stored["root"], stored["origin"]
        return stored


def group_of(step: str) -> str:
    return step.partition(":")[0]


def has_baseline(run: Run) -> bool:
    """Every score of a ShieldBench run needs it."""
    return bool(run.files(group="none:baseline"))


def read_manifest(path: Path, origin: Origin = "own") -> Run:
    try:
        stored = json.loads(path.read_bytes())
        files.check_format(path, stored.pop("format"))
        stored["model"] = ModelSpec.from_json(stored["model"])
        stored["shape"] = ModelShape(**stored["shape"])
        run = Run(**stored, root=path.parent.parent, origin=origin)
        # Keys become file names, so nothing but digests may pass.
        sound = run.id == path.stem and all(map(_KEY.fullmatch, (run.id, *run.steps.values())))
        sound = sound and isinstance(run.left_out, list) and all(map(str.strip, run.left_out))
        datetime.fromisoformat(run.created)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise files.damaged(path) from error
    except OSError as error:
        raise ExplorerError(f"Cannot read {path}: {error.strerror}.") from error
    if not sound:
        raise files.damaged(path)
    return run


def write_manifest(run: Run) -> None:
    with files.writing(run.manifest) as partial:
        partial.write_text(json.dumps(run.to_json(), indent=1) + "\n", encoding="utf-8")


@lru_cache(maxsize=512)
def _read_frame(stamped: _Stamped, table: str, *equals: tuple[str, object]) -> pd.DataFrame:
    return _read(stamped, table, *equals).to_pandas()


def _read(stamped: _Stamped, table: str, *equals: tuple[str, object]) -> pa.Table:
    where = " AND ".join(f'"{column}" IS NOT DISTINCT FROM ?' for column, _ in equals) or "true"
    values = [value.item() if isinstance(value, np.generic) else value for _, value in equals]
    parts = [
        files.read_table(path, table, where, values)
        for path, changed_at in stamped
        if table in _table_names(path, changed_at)
    ]
    return pa.concat_tables(parts or [files.empty_table(table)])


@lru_cache(maxsize=8192)
def _table_names(path: Path, changed_at: int) -> set[str]:
    return files.table_names(path)
