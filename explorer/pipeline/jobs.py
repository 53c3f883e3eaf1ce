"""Commands that the app runs in child processes, one at a time.

A job is a folder, so it outlives page reloads and the app itself.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import psutil

from explorer import settings
from explorer.errors import ExplorerError
from explorer.store import uploads
from explorer.store.folder import Store
from explorer.writing import write_errors, writing

State = Literal["queued", "running", "done", "failed", "cancelled"]

_QUEUE_POLL_SECONDS = 0.5


@dataclass(frozen=True)
class Job:
    folder: Path
    title: str
    arguments: tuple[str, ...]
    state: State
    share: float = 0.0
    doing: str = ""
    error: str = ""

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def started(self) -> datetime:
        return datetime.fromtimestamp(int(self.id) / 1e9, UTC)

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def warnings(self) -> list[str]:
        """Those that its command has printed."""
        with suppress(OSError):
            log = (self.folder / "log.txt").read_text(encoding="utf-8", errors="replace")
            return re.findall(r"^Warning: .*", log, re.MULTILINE)
        return []


def start(store: Store, title: str, arguments: Sequence[str]) -> Job:
    """Queue `harm-explorer ARGUMENTS`, unless the same command is already queued or running."""
    if settings.read_only():
        raise ExplorerError("This app is read-only, so it starts no jobs.")
    with store.lock("jobs"), write_errors(store.root):
        for job in list_jobs(store):
            if job.active and job.arguments == tuple(arguments):
                return job
        folder = store.root / "jobs" / str(time.time_ns())
        folder.mkdir(parents=True)
        # A checkout need not be installed, so the child is told where the package is.
        paths = [str(Path(settings.__file__).parent.parent), os.environ.get("PYTHONPATH", "")]
        told = {"EXPLORER_CACHE": str(store.root), settings.JOB_VARIABLE: str(folder)}
        # Threads that spin while they wait slow a job eightfold once the app wants a core too.
        told["OMP_WAIT_POLICY"] = "PASSIVE"
        with (folder / "log.txt").open("wb") as log:
            child = psutil.Popen(
                [sys.executable, "-m", "explorer", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | told | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
                start_new_session=True,
            )
        process = {"pid": child.pid, "born": child.create_time()}
        _write(folder / "job.json", {"title": title, "arguments": list(arguments), **process})
    return Job(folder, title, tuple(arguments), "queued")


def list_jobs(store: Store) -> list[Job]:
    """Oldest first."""
    found = (_job(path.parent) for path in sorted((store.root / "jobs").glob("*/job.json")))
    return [job for job in found if job]


def cancel(job: Job) -> None:
    """Finished steps stay in the store."""
    if process := _process(_read(job.folder / "job.json")):
        members = [process]
        with suppress(psutil.NoSuchProcess):
            members += process.children(recursive=True)
        for member in members:
            with suppress(psutil.NoSuchProcess):  # one that has just ended must not save the rest
                member.kill()
        _write(job.folder / "cancelled.json", {})


def dismiss(job: Job) -> None:
    if not job.active:
        shutil.rmtree(job.folder, ignore_errors=True)
        uploads.remove_unneeded(Store(job.folder.parent.parent))


@contextmanager
def taking_turns() -> Iterator[None]:
    """In a job's own process: wait for the earlier jobs, then record how this one ends."""
    folder = _own_folder()
    if folder is None:
        yield
        return
    store = Store(folder.parent.parent)
    while any(job.active and job.id < folder.name for job in list_jobs(store)):
        time.sleep(_QUEUE_POLL_SECONDS)
    report(0.0, "Starting")
    try:
        yield
    except Exception as error:
        _write(folder / "outcome.json", {"error": str(error) or type(error).__name__})
        raise
    _write(folder / "outcome.json", {"error": ""})
    uploads.remove_unneeded(store)


def report(share: float, doing: str) -> None:
    """Tell the app how far this process is, if it is a job."""
    if folder := _own_folder():
        _write(folder / "progress.json", {"share": share, "doing": doing})


def _own_folder() -> Path | None:
    return Path(os.environ[settings.JOB_VARIABLE]) if settings.JOB_VARIABLE in os.environ else None


def _job(folder: Path) -> Job | None:
    job = _read(folder / "job.json")
    if not job:
        return None
    alive = _process(job) is not None
    progress, outcome = _read(folder / "progress.json"), _read(folder / "outcome.json")
    error = outcome.get("error", "")
    state: State
    if outcome:
        state = "failed" if error else "done"
    elif (folder / "cancelled.json").exists():
        state = "cancelled"
    elif alive:
        state = "running" if progress else "queued"
    else:
        state, error = "failed", "It was stopped, or ran out of memory or disk. Start it again."
    return Job(folder, job["title"], tuple(job["arguments"]), state, **progress, error=error)


def _process(job: dict[str, Any]) -> psutil.Process | None:
    """The job's process if it still runs, and not a later one that was given its id."""
    with suppress(psutil.Error, KeyError):
        process = psutil.Process(job["pid"])
        if (
            abs(process.create_time() - job["born"]) < 1
            and process.status() != psutil.STATUS_ZOMBIE
        ):
            return process
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}


def _write(path: Path, content: dict[str, Any]) -> None:
    with writing(path) as partial:
        partial.write_text(json.dumps(content), encoding="utf-8")
