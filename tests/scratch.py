"""Folders that take a while to fill, and that all the workers of a test run share."""

import os
import shutil
import tempfile
from pathlib import Path

from filelock import FileLock

_VARIABLE = "EXPLORER_TEST_SCRATCH"

# The first process makes the folder and removes it. Its workers inherit the name.
if _VARIABLE not in os.environ:
    _own = tempfile.TemporaryDirectory(prefix="explorer-tests-")
    os.environ[_VARIABLE] = _own.name


def filled_once(name, fill):
    """A folder that the first worker to ask has passed to `fill`. Copy it before changing it."""
    folder = Path(os.environ[_VARIABLE], name)
    done = folder.with_name(f"{name}.done")
    with FileLock(folder.with_name(f"{name}.lock")):
        if not done.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fill(folder)
            done.touch()
    return folder
