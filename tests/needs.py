"""What some tests need. Without it they skip for users, and fail in CI."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from explorer.errors import ExplorerError

REAL_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def missing(reason):
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)


def real_model(name=REAL_MODEL):
    from explorer.models.identity import resolve

    try:
        return resolve(name, dtype="float32")
    except ExplorerError as error:
        missing(str(error))


def real_data():
    return _folder("EXPLORER_DATA", "the benchmark files")


def reference_results():
    return _folder("EXPLORER_REFERENCE", "reference results, as JSON")


def chromium():
    # The shell has no windows of its own to draw, so it is the quickest.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None) or missing("Chromium is not on PATH")


def kaleido():
    return chromium() if find_spec("kaleido") else missing("Kaleido is not installed")


def _folder(variable, holds):
    if not os.environ.get(variable):
        missing(f"Set {variable} to a folder of {holds}")
    return Path(os.environ[variable]).resolve()
