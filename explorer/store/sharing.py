"""Exports. They, imports and the example have one layout, that of a store."""

import json
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import pyarrow as pa

from explorer.digests import file_digest, key_of
from explorer.errors import ExplorerError
from explorer.models.protocols import MAIN_PROTOCOL, PROTOCOLS
from explorer.store import files, housekeeping
from explorer.store.runs import PRIVATE, RESULTS, Run, read_manifest, write_manifest
from explorer.store.tables import Table
from explorer.writing import writing


def export_runs(
    runs: Sequence[Run], destination: Path, with_text: bool = False, compact: bool = False
) -> None:
    """Write a .zip file, or add to a folder, where files that would not change are left alone."""
    if early := [run.id for run in runs if not run.has_results]:
        raise ExplorerError(f"The run is unfinished. Run `harm-explorer resume {early[0]}` first.")
    if destination.suffix.lower() != ".zip":
        for run in runs:
            _export(run.as_it_stands(), destination, with_text, compact)
        return
    if destination.exists():
        raise ExplorerError(f"{destination} exists. Choose another name, or delete it first.")
    with writing(destination) as partial, tempfile.TemporaryDirectory() as scratch:
        export_runs(runs, Path(scratch, "runs"), with_text, compact)
        shutil.move(shutil.make_archive(f"{scratch}/all", "zip", Path(scratch, "runs")), partial)


def less(run: Run, groups: Sequence[str]) -> Run:
    """The run without these analyses, protocols or edits. A folder keeps its earlier copy of them.

    A protocol takes with it the steps that are named after it, such as its map.
    """
    if needed := {run.kind.essential, MAIN_PROTOCOL}.intersection(groups):
        raise ExplorerError(f"A run cannot be read without {needed.pop()}.")
    steps = {
        name: key
        for name, key in run.steps.items()
        if {run.groups[name], *PROTOCOLS.keys() & re.split("[: ]", name)}.isdisjoint(groups)
    }
    return replace(run, steps=steps)


def joined_settings(new: Run, old: Run, taken: Container[str]) -> dict[str, Any]:
    """Merge two copies' settings, which describe users' own strategies and edits by name.

    Where both describe one, `new` wins if that group's results were `taken` from it.
    """
    joined = old.settings | new.settings
    for key in new.settings.keys() & old.settings.keys():
        ours, theirs = old.settings[key], new.settings[key]
        if isinstance(ours, dict) and isinstance(theirs, dict):
            joined[key] = ours | theirs
        elif _are_named(ours) and _are_named(theirs):
            named = {one["name"]: one for one in ours}
            named |= {o["name"]: o for o in theirs if o["name"] in taken or o["name"] not in named}
            joined[key] = list(named.values())
    return joined


def _are_named(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(v, dict) and "name" in v for v in value)


def _export(run: Run, root: Path, with_text: bool, compact: bool) -> None:
    # Only a working store has locks. An export must not replace its manifests.
    if root.resolve() == run.root.resolve() or (root / "locks").exists():
        raise ExplorerError(f"{root} is a store. Export to another folder, and `import` that.")
    groups = {run.groups[name]: run.steps_of(run.groups[name]) for name in run.steps}
    # A group's steps share one file: each file has a fixed cost larger than most steps' rows.
    # Runs share files, so a file that holds text must not have the name of one without.
    form = (compact, PRIVATE) if with_text else (compact,)
    rounded = {group for group in groups if compact and group in run.kind.rounded_groups}
    keys = {
        group: key_of(steps, *form, *[run.kind.compact_version] * (group in rounded))
        for group, steps in groups.items()
    }
    steps = {name: keys[group] for group, steps in groups.items() for name in steps}
    shared = _with_other_groups(replace(run, root=root, steps=steps, follows={}, stored_as=None))
    for (group, key), area in product(keys.items(), (RESULTS, PRIVATE)[: 1 + with_text]):
        if (parts := run.files(area, group)) and not shared.path(key, area).exists():
            tables = _merged(parts)
            shrink = resolve_name(run.kind.compact)
            smaller = shrink(tables) if group in rounded and area == RESULTS else tables
            files.write_tables(shared.path(key, area), smaller)
    _supersede(shared)
    members = [shared.manifest, *shared.files(), *shared.files(PRIVATE)]
    sums = {path.relative_to(root).as_posix(): file_digest(path) for path in members}
    with writing(shared.manifest.with_suffix(".sums")) as partial:
        partial.write_text(json.dumps(sums, indent=1) + "\n", encoding="utf-8")


def _with_other_groups(run: Run) -> Run:
    """A folder is added to, so it keeps the analyses or edits that only its copy of the run has."""
    old = read_manifest(run.manifest) if run.manifest.exists() else run
    exported = {run.groups[name] for name in run.steps}
    steps = {
        n: key for n, key in old.steps.items() if old.groups[n] not in exported or n in run.steps
    }
    steps |= run.steps
    left_out = tuple(name for name in run.left_out if name not in steps)
    groups = {name: (old.groups | run.groups)[name] for name in (*steps, *left_out)}
    settings = joined_settings(run, old, exported)
    return replace(run, steps=steps, groups=groups, left_out=left_out, settings=settings)


def _supersede(run: Run) -> None:
    """Write its manifest, then delete the files that only the one it replaces had named."""
    earlier = read_manifest(run.manifest).steps if run.manifest.exists() else {}
    write_manifest(run)
    housekeeping.remove_unused(run.root, earlier.values())


def _merged(parts: Sequence[Path]) -> dict[Table, pa.Table]:
    pieces = defaultdict(list)
    for part in parts:
        for table in files.declared_tables(part):
            pieces[table].append(files.read_table(part, table))
    return {table: pa.concat_tables(rows) for table, rows in pieces.items()}
