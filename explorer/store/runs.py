"""A run: one model on one set of prompts, as a manifest that names its steps."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import StringConstraints, TypeAdapter

from explorer import __version__, store
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.faults import adapter_fault
from explorer.models.spec import ModelShape, ModelSpec
from explorer.prompts.classes import Classes
from explorer.store import disk
from explorer.store.migrations import migrated
from explorer.store.tables import Table
from explorer.writing import writing

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

Origin = Literal["own", "imported", "example"]
# Keys become file names, so nothing but digests may pass.
Key = Annotated[str, StringConstraints(pattern="^[0-9a-f]+$")]
RESULTS, PRIVATE = "results", "private"
_SIBLINGS_SHARE = 8
KINDS: dict[str, "RunKind"] = {}


@dataclass(frozen=True)
class RunKind:
    """What the store needs to know of a feature's runs.

    `command` makes one, `suite_noun` is its word for the `suite`, and `preferred` suites are found
    first. A run shows once its `essential` step is done, or with none named, once all are but those
    of the `late` groups, which are done last.
    `choices` gives what may tell a run from another on its model and suite. `compact` names the
    function that rounds the tables of a group in `rounded_groups` for sharing; raise
    `compact_version` when it changes. `measured` tells apart runs that share an id and hold
    different results. `faults` says what is known to be wrong with a run.
    """

    name: str
    title: str
    command: str
    suite_noun: str
    preferred: tuple[str, ...]
    choices: Callable[[Any], dict[str, Any]] = field(compare=False)
    essential: str | None = None
    late: tuple[str, ...] = ()
    compact: str = "builtins:dict"
    compact_version: int = 1
    rounded_groups: Mapping[str, Any] = field(default_factory=dict, compare=False)
    measured: Callable[[Any], set] = field(default=lambda run: set(), compare=False)
    faults: Callable[[Any], Iterable[str]] = field(default=lambda run: (), compare=False)

    def __post_init__(self) -> None:
        KINDS[self.name] = self


def step_name(group: str, part: str = "") -> str:
    return f"{group}:{part}" if part else group


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


@dataclass(frozen=True, eq=False)
class Run:
    """A run's manifest.

    `steps`, `groups` and `follows` map a step's name to its file's key, the group that it is read
    with, and the key of the step that it builds on. `left_out` names the steps that were unfinished
    at export. `version` is the release that began the run, if recorded. `stored_as` is the
    manifest's id, where the run is listed under another.
    """

    id: Key
    kind: RunKind
    model: ModelSpec
    shape: ModelShape
    suite: str
    root: Path
    family: str | None = None
    variant: str | None = None
    settings: dict[str, Any] = field(default_factory=dict)
    steps: dict[str, Key] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    follows: dict[str, Key] = field(default_factory=dict)
    left_out: tuple[str, ...] = ()
    failures: dict[str, str] = field(default_factory=dict)
    created: str = field(default_factory=now)
    version: str | None = __version__
    origin: Origin = "own"
    stored_as: str | None = None

    @cached_property
    def complete(self) -> bool:
        return bool(self.steps) and not self.unfinished()

    @property
    def classes(self) -> Classes:
        return Classes.in_settings(self.settings)

    @property
    def has_results(self) -> bool:
        if (essential := self.kind.essential) is None:
            missing = {self.groups.get(name) for name in self.unfinished()}
            return bool(self.steps) and missing <= set(self.kind.late)
        return essential in self.steps and self.path(self.steps[essential]).exists()

    @cached_property
    def faults(self) -> list[str]:
        """Sentences on what an earlier release is known to have got wrong, and what to do."""
        if fault := adapter_fault(self.model):
            return [
                f"This run's results are wrong: the adapter {self.model.short_name} {fault}. "
                "Compute it again, and delete this run."
            ]
        with suppress(ExplorerError, KeyError, TypeError):  # whatever reads it names the damage
            return [*self.kind.faults(self)]
        return []

    def sibling_id(self, *difference: object) -> str:
        """An id for a copy of this run with other results. It starts like this run's."""
        return self.id[:_SIBLINGS_SHARE] + key_of(self.id, difference)[:4]

    def is_sibling(self, other: "Run") -> bool:
        return self.id[:_SIBLINGS_SHARE] == other.id[:_SIBLINGS_SHARE]

    def unfinished(self) -> list[str]:
        """The names of the steps that are planned and have no results here."""
        absent = {key for key in set(self.steps.values()) if not self.path(key).exists()}
        return [*(name for name, key in self.steps.items() if key in absent), *self.left_out]

    def state(self) -> tuple[str, ...]:
        """The run's cache key, which changes when a job adds or finishes a step."""
        planned = (*self.steps.values(), *self.failures.values())
        return (str(self.root), self.id, self.created, *planned, *self.unfinished())

    def as_it_stands(self) -> "Run":
        """A snapshot that a running job cannot change. Unfinished steps become `left_out`."""
        unfinished = tuple(self.unfinished())
        steps = {name: key for name, key in self.steps.items() if name not in unfinished}
        return replace(self, steps=steps, left_out=unfinished)

    def trusting(self, trust_remote_code: bool) -> "Run":
        return replace(self, model=replace(self.model, trust_remote_code=trust_remote_code))

    @property
    def manifest(self) -> Path:
        return self.root / "runs" / f"{self.stored_as or self.id}.json"

    @property
    def activations_folder(self) -> Path:
        return self.root / "activations" / self.model.key

    def path(self, key: str, area: str = RESULTS) -> Path:
        return self.root.joinpath(area, f"{key}.duckdb")

    def steps_of(self, group: str | None) -> dict[str, str]:
        return {name: key for name, key in self.steps.items() if group in (None, self.groups[name])}

    def files(self, area: str = RESULTS, group: str | None = None) -> list[Path]:
        """The finished files of all steps, or of those in a group."""
        keys = dict.fromkeys(self.steps_of(group).values())
        return [path for key in keys if (path := self.path(key, area)).exists()]

    def read(self, table: Table, group: str | None = None, /, **equals: object) -> "pd.DataFrame":
        """A table's rows from all finished steps, or from those of one group."""
        return store.read_frame(self._files_for(table, group), table, equals)

    def read_arrow(self, table: Table, group: str | None = None) -> "pa.Table":
        return store.read_arrow(self._files_for(table, group), table)

    def _files_for(self, table: Table, group: str | None) -> list[Path]:
        return self.files(PRIVATE if table.private else RESULTS, group or table.group)


_checked = TypeAdapter(Run).validate_python


def read_manifest(path: Path, origin: Origin = "own") -> Run:
    try:
        stored = json.loads(path.read_bytes())
        disk.check_format(path, stored["format"])
        given = {"kind": KINDS[stored["kind"]], "model": ModelSpec.from_json(stored["model"])}
        given |= {"root": path.parent.parent, "origin": origin, "stored_as": None}
        run = _checked(migrated(stored) | given)
        datetime.fromisoformat(run.created)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise disk.damaged(path) from error
    except OSError as error:
        raise ExplorerError(f"Cannot read {path}: {error.strerror}.") from error
    if run.id != path.stem or not run.groups.keys() >= {*run.steps, *run.left_out}:
        raise disk.damaged(path)
    return run


def write_manifest(run: Run) -> None:
    stored = asdict(run) | {"kind": run.kind.name, "model": run.model.to_json()}
    del stored["root"], stored["origin"], stored["stored_as"]
    with writing(run.manifest) as partial:
        text = json.dumps({"format": disk.FORMAT, **stored}, indent=1)
        partial.write_text(text + "\n", encoding="utf-8")
