"""What the store holds, how much room it takes, and how to free some."""

import re
import shutil
from collections.abc import Iterable, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.store import files, uploads
from explorer.store.folder import Store
from explorer.store.runs import PRIVATE, RESULTS, Run
from explorer.store.summary import COLUMNS, size_of
from explorer.writing import write_errors


def run_table(runs: Sequence[Run]) -> pd.DataFrame:
    """A row for each run. A model's runs share its activations, and each row counts them."""
    return pd.DataFrame({name: [read(run) for run in runs] for name, read in COLUMNS.items()})


def disk_use(store: Store) -> dict[str, int]:
    """Bytes in each part of the user's own store."""
    parts = ("activations", RESULTS, PRIVATE, "imported", "downloads", "uploads")
    return {part: size_of((store.root / part).rglob("*")) for part in parts}


def prune(store: Store, runs: Sequence[Run] | None = None) -> int:
    """Delete the activations of these runs' models, or all. Results stay. Gives the bytes freed."""
    own = None if runs is None else {run.activations_folder for run in runs if run.origin == "own"}
    folders = [
        path for path in (store.root / "activations").glob("*") if own is None or path in own
    ]
    freed = sum(size_of(folder.rglob("*")) for folder in folders)
    with write_errors(store.root):
        for folder in folders:
            shutil.rmtree(folder)
    return freed


def delete(store: Store, run: Run) -> None:
    """Delete a run, and those of its files that no other run uses."""
    _delete(store, run.manifest, run.steps.values())
    listing = store.listing()
    users = [one for one in listing.runs if one.origin == "own" and one.model.key == run.model.key]
    if not users and not listing.problems:
        prune(store, [run])


def delete_damaged(store: Store, manifest: Path) -> None:
    """Delete an unreadable manifest, and the step files that can still be made out in it."""
    with write_errors(manifest.parent):
        keys = re.findall("[0-9a-f]{20}", manifest.read_text("latin-1"))
    _delete(store, manifest, keys)


def remove_unused(root: Path, keys: Iterable[str]) -> None:
    """Delete those of these steps' files that no manifest beside them names any more."""
    listing = Store(root, example=None).listing()
    if listing.problems:  # a manifest that cannot be read may need any file
        return
    kept = {key for other in listing.runs for key in other.steps.values()}
    with write_errors(root):
        for key, area in product(set(keys) - kept, (RESULTS, PRIVATE)):
            for path in (root / area).glob(f"{key}.*"):
                path.unlink(missing_ok=True)


def damage(run: Run) -> list[str]:
    """A message for each of the run's files that is damaged or of a newer format."""
    found = []
    for path in run.files(RESULTS) + run.files(PRIVATE):
        try:
            files.read_untrusted(path)
        except ExplorerError as error:
            found.append(str(error))
    return found


def _delete(store: Store, manifest: Path, keys: Iterable[str]) -> None:
    root = manifest.parent.parent
    if root == store.example:
        raise ExplorerError("The example is read-only, and its runs cannot be deleted.")
    with store.lock(f"run-{manifest.stem}"), write_errors(root):
        manifest.unlink(missing_ok=True)
    remove_unused(root, keys)
    uploads.remove_unneeded(store)
