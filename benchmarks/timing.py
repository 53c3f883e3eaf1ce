"""How long some work takes."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from explorer import settings

Result = TypeVar("Result")


def timed(
    work: Callable[[], Result], clock: Callable[[], float] = time.perf_counter
) -> tuple[Result, float]:
    started = clock()
    return work(), clock() - started


def checkouts(against: Path | None) -> dict[str, Path]:
    return {"this": settings.APP_FOLDER} | ({"other": against.resolve()} if against else {})


def medians(times: pd.DataFrame, by: str) -> str:
    """The median `seconds` of each `side`, with their ratio where there are two."""
    found = times.pivot_table("seconds", by, "side", "median", sort=False)
    ratio = {"ratio": found["this"] / found["other"]} if "other" in found else {}
    return found.assign(**ratio).round(3).to_string()


def started(
    checkout: Path, store: str | Path, *arguments: str, **pipes: Any
) -> "subprocess.Popen[str]":
    # An installed package has its bytecode, so both sides keep theirs.
    told = {
        "PYTHONPATH": str(checkout),
        "EXPLORER_CACHE": str(store),
        "PYTHONDONTWRITEBYTECODE": "",
    }
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE} | pipes
    return subprocess.Popen(
        [sys.executable, *arguments],
        cwd=tempfile.gettempdir(),
        env=os.environ | told,
        text=True,
        **pipes,
    )
