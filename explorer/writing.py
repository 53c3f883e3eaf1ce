"""A file or folder that is written whole or not at all."""

import errno
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from explorer.errors import ExplorerError

# DuckDB and safetensors report a full disk, or a quota, in words alone. The last are Windows'.
_NO_ROOM = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "not enough space")
_WAITS_FOR_READERS = (0.05, 0.1, 0.2, 0.5, 1, 2, 4)


@contextmanager
def writing(path: Path, *failures: type[Exception]) -> Iterator[Path]:
    """Give a scratch path that becomes `path` once it is whole. One writer at a time.

    The caller makes a file or a folder there. `failures` are a library's own errors for a disk that
    cannot be written.
    """
    partial = path.with_name(path.name + ".partial")
    try:
        with write_errors(path.parent, *failures):
            path.parent.mkdir(parents=True, exist_ok=True)
            _discard(partial)
            yield partial
            for written in filter(Path.is_file, (partial, *partial.rglob("*"))):
                with written.open("rb+") as file:
                    os.fsync(file.fileno())
            _replace(partial, path)
    finally:
        _discard(partial)


@contextmanager
def write_errors(folder: Path, *failures: type[Exception]) -> Iterator[None]:
    caught: tuple[type[Exception], ...] = (OSError, *failures)
    try:
        yield
    except caught as e:
        reason = getattr(e, "strerror", None) or _first_line(e)
        if any(words in str(e) for words in _NO_ROOM):
            remedy = "Free some space"
        elif isinstance(e, PermissionError) and e.filename2:  # a rename has two files
            remedy = f"Close any program that has {Path(e.filename2).name} open"
        else:
            remedy = "Choose a writable folder"
        raise ExplorerError(
            f"Cannot write to {folder}: {reason.rstrip('.')}. {remedy}; finished work is kept."
        ) from e


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses to replace a file while anyone, such as the app, is reading it."""
    for seconds in _WAITS_FOR_READERS:
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(seconds)
    partial.replace(path)


def _discard(partial: Path) -> None:
    shutil.rmtree(partial, ignore_errors=True)
    for leftover in (partial, partial.with_name(partial.name + ".wal")):
        with suppress(OSError):
            leftover.unlink()


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]
