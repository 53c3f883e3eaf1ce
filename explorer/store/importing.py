"""Taking in an export. An import only ever adds to what the store has."""

import json
import re
import tempfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

from explorer.digests import file_digest
from explorer.errors import ExplorerError
from explorer.store import files, housekeeping
from explorer.store.folder import Store
from explorer.store.runs import PRIVATE, RESULTS, Run, read_manifest, write_manifest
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
    earlier = {run.id: run for run in Store(store.imported, None).listing().runs}
    had = {run.id: run.files() + run.files(PRIVATE) for run in earlier.values()}
    own = {run.id for run in store.runs() if run.origin == "own"}
    copies = [_copied(run, store.imported) for run in runs]
    outcomes = {}
    for run in (_fullest(copy, earlier.get(copy.id, copy)) for copy in copies):
        write_manifest(run)
        if run.id in own:
            outcomes[run] = "You have this run yourself. The import shows once yours is deleted."
        elif had.get(run.id) == run.files() + run.files(PRIVATE):
            outcomes[run] = "Already imported, with all that this export holds. Nothing changed."
        else:
            outcomes[run] = "Imported."
    keys = (key for run in (*earlier.values(), *copies) for key in run.steps.values())
    housekeeping.remove_unused(store.imported, keys)
    return outcomes


def _fullest(new: Run, old: Run) -> Run:
    """Each group of steps from the copy that has more of it, or else from the later one."""

    def extent(run: Run, group: str) -> tuple[int, int, str]:
        return len(run.steps_of(group)), len(run.files(PRIVATE, group)), run.created

    groups = old.groups | new.groups
    steps: dict[str, str] = {}
    for group in dict.fromkeys(groups.values()):
        steps |= max(new, old, key=partial(extent, group=group)).steps_of(group)
    left_out = tuple(name for name in groups if name not in steps)
    failures = {
        name: why for name, why in (old.failures | new.failures).items() if name in left_out
    }
    later = max(new, old, key=lambda run: run.created)
    return replace(
        later, origin="imported", steps=steps, groups=groups, left_out=left_out, failures=failures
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
