"""Files that users send through the app, on disk only while a page, a job or a run needs them."""

import hashlib
import json
import re
import shutil
import uuid
import weakref
from contextlib import suppress
from pathlib import Path, PurePosixPath

from filelock import BaseFileLock, FileLock, Timeout

from explorer import settings
from explorer.errors import ExplorerError
from explorer.store.folder import Store
from explorer.writing import write_errors, writing

_LONGEST_STEM = 50
_HOLDERS = ".holders"


class Upload:
    """`path` is known at once, so a page can name it in a command before anything is written.

    Each content has a folder, so the file keeps its name and replaces no other.
    """

    def __init__(self, store: Store, name: str, content: bytes) -> None:
        given = PurePosixPath(re.sub(r"[^\w ./()-]", "_", name.replace("\\", "/")))
        stem = given.stem.strip(". -")[:_LONGEST_STEM] or "prompts"
        folder = store.root / "uploads" / hashlib.sha256(content).hexdigest()[:16]
        self.path = folder / f"{stem}{given.suffix[:10]}"
        self._store, self.content = store, content

    def write(self) -> "Upload":
        """The file stays while this object lives, and after that while a job or a run names it."""
        if settings.read_only():
            raise ExplorerError("This app is read-only, so it takes no uploads.")
        # A lock marks the file as in use, because the system frees it if the app is killed.
        hold = FileLock(self.path.parent / _HOLDERS / uuid.uuid4().hex, thread_local=False)
        with self._store.lock("uploads"), write_errors(self.path.parent):
            hold.acquire()
            weakref.finalize(self, _release, self._store, hold)
            if not self.path.exists():
                with writing(self.path) as partial:
                    partial.write_bytes(self.content)
        return self


def remove_unneeded(store: Store) -> None:
    """Delete the uploads that nothing needs. Any that is busy is left for the next call."""
    if not (store.root / "uploads").is_dir():
        return
    with suppress(ExplorerError, OSError, ValueError), store.lock("uploads", wait=False):
        free = [folder for folder in (store.root / "uploads").iterdir() if not _is_held(folder)]
        named = _named(store) if free else b""
        for folder in free:
            if folder.name.encode() not in named:
                shutil.rmtree(folder, ignore_errors=True)


def _named(store: Store) -> bytes:
    """The runs' manifests and the unfinished jobs' commands."""
    jobs = (path for path in store.root.glob("jobs/*/job.json") if not _succeeded(path.parent))
    return b"".join(path.read_bytes() for path in (*jobs, *store.root.glob("runs/*.json")))


def _release(store: Store, hold: BaseFileLock) -> None:
    hold.release()
    remove_unneeded(store)


def _is_held(folder: Path) -> bool:
    try:
        for holder in folder.glob(f"{_HOLDERS}/*"):
            with FileLock(holder, timeout=0):
                pass
    except Timeout:
        return True
    return False


def _succeeded(job: Path) -> bool:
    """A job that failed or was cancelled can be started again, until it is dismissed."""
    outcome = job / "outcome.json"
    return outcome.exists() and not json.loads(outcome.read_bytes())["error"]
