"""Taking in an export. An import only ever adds to the store, and changes no number in it."""

import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import chain, count, product
from pathlib import Path

from explorer.digests import file_digest
from explorer.errors import ExplorerError
from explorer.store import files, housekeeping
from explorer.store.folder import Store
from explorer.store.runs import PRIVATE, RESULTS, Run, read_manifest, write_manifest
from explorer.store.sharing import joined_settings
from explorer.writing import write_errors

MAX_IMPORT_BYTES = 8 * 2**30
_MEMBER = re.compile(rf"runs/[0-9a-f]+\.(json|sums)|({RESULTS}|{PRIVATE})/[0-9a-f]+\.duckdb")


def import_runs(store: Store, source: Path) -> dict[Run, str]:
    """Each run, with a sentence on what became of it. A bad export changes nothing."""
    with write_errors(store.root), tempfile.TemporaryDirectory() as scratch:
        folder = source if source.is_dir() else _unpacked(source, Path(scratch))
        try:
            runs = [_verified(path) for path in sorted(folder.glob("runs/*.json"))]
            if not runs:
                raise ExplorerError(f"{source} holds no runs. Give what `export` wrote.")
            with store.lock("import"):
                return _added(store, runs)
        except ExplorerError as error:
            raise ExplorerError(str(error).replace(scratch, str(source))) from error


def _added(store: Store, runs: Sequence[Run]) -> dict[Run, str]:
    held = {run.id: run for run in Store(store.imported, None).listing().runs}
    had = {run.id: run.files() + run.files(PRIVATE) for run in held.values()}
    copies = [_copied(run, store.imported) for run in runs]
    keys = [key for run in (*held.values(), *copies) for key in run.steps.values()]
    outcomes = {}
    for copy in copies:
        run = _placed(copy, held)
        write_manifest(run)
        held[run.id] = run
        shown = next((one for one in store.runs() if one.manifest == run.manifest), None)
        if shown is None:
            outcome = "You have this run yourself. The import shows once yours is deleted."
        elif had.get(run.id) == run.files() + run.files(PRIVATE):
            outcome = "Already imported, with all that this export holds. Nothing changed."
        elif shown.id != copy.id and run.id not in had:
            outcome = f"Imported beside the run {copy.id}, which holds other results."
        else:
            outcome = "Imported."
        outcomes[shown or run] = outcome
    housekeeping.remove_unused(store.imported, keys)
    return outcomes


def _placed(new: Run, held: Mapping[str, Run]) -> Run:
    """Merge the run into an earlier import of it, or keep it apart if their results differ."""
    for old in sorted(filter(new.is_sibling, held.values()), key=lambda old: old.id != new.id):
        if joined := _joined(new, old):
            return joined
    ids = chain([new.id], map(new.sibling_id, count()))
    return replace(new, id=next(one for one in ids if one not in held))


def _joined(new: Run, old: Run) -> Run | None:
    """Merge two copies of a run, taking each group from the fuller. None if a group conflicts."""
    groups, taken = old.groups | new.groups, set()
    steps: dict[str, str] = {}
    for group in dict.fromkeys(groups.values()):
        if _holds(old, new, group):
            steps |= old.steps_of(group)
        elif _holds(new, old, group):
            steps |= new.steps_of(group)
            taken.add(group)
        else:
            return None
    left_out = tuple(name for name in groups if name not in steps)
    return replace(
        max(new, old, key=lambda run: run.created),
        id=old.id,
        origin="imported",
        version=old.version,
        settings=joined_settings(new, old, taken),
        steps=steps,
        groups=groups,
        left_out=left_out,
        failures={n: why for n, why in (old.failures | new.failures).items() if n in left_out},
    )


def _holds(run: Run, other: Run, group: str) -> bool:
    """Whether `run` has every step and every row that `other` has in this group."""
    if not run.steps_of(group).keys() >= other.steps_of(group).keys():
        return False
    return all(
        files.includes(run.read_arrow(table, group), files.read_table(path, table))
        for area in (RESULTS, PRIVATE)
        for path in set(other.files(area, group)) - set(run.files(area, group))
        for table in files.declared_tables(path)
    )


def _unpacked(archive: Path, folder: Path) -> Path:
    if not archive.is_file():
        raise ExplorerError(f"There is no file or folder {archive}.")
    try:
        with zipfile.ZipFile(archive) as zipped:
            members = [one for one in zipped.infolist() if _MEMBER.fullmatch(one.filename)]
            if sum(one.file_size for one in members) > MAX_IMPORT_BYTES:
                raise ExplorerError(f"{archive} unpacks to over {MAX_IMPORT_BYTES >> 30} GB.")
            zipped.extractall(folder, members)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ExplorerError(f"{archive} is not a whole export. Copy it again.") from error
    return folder


def _verified(manifest: Path) -> Run:
    run = read_manifest(manifest, "imported")
    try:
        sums = dict(json.loads(manifest.with_suffix(".sums").read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise ExplorerError(f"{manifest} has no checksums. Give what `export` wrote.") from error
    present = [path.relative_to(run.root).as_posix() for path in (manifest, *run.files(PRIVATE))]
    for member in {*present, *(f"{RESULTS}/{key}.duckdb" for key in run.steps.values()), *sums}:
        path = run.root / member
        found = _MEMBER.fullmatch(member) and path.is_file()
        if not found or file_digest(path) != sums.get(member):
            raise ExplorerError(
                f"{path} was changed or lost after the export. Nothing was imported."
            )
    return run


def _copied(run: Run, root: Path) -> Run:
    """Files are named again by their contents, so that no import can replace another's."""
    keys = {key: file_digest(run.path(key))[:20] for key in run.steps.values()}
    copy = replace(run, root=root, steps={name: keys[key] for name, key in run.steps.items()})
    for (old, new), area in product(keys.items(), (PRIVATE, RESULTS)):
        if run.path(old, area).exists() and not copy.path(new, area).exists():
            tables = files.read_untrusted(run.path(old, area)).items()
            belong = {table: rows for table, rows in tables if table.private == (area == PRIVATE)}
            files.write_tables(copy.path(new, area), belong)
    return copy
