"""Users' own code, which registers strategies and edits. Browsing never runs it."""

import inspect
import linecache
import os
import runpy
from collections.abc import Callable, Iterable
from functools import cache, partial
from importlib import import_module, metadata
from pathlib import Path

from explorer.digests import key_of
from explorer.errors import ExplorerError

VARIABLE, ENTRY_POINTS = "EXPLORER_PLUGINS", "harm_explorer"


def load(names: Iterable[str | Path] = ()) -> None:
    """Run these files or modules, those in `VARIABLE` and those of installed packages, once."""
    installed = [point.module for point in metadata.entry_points(group=ENTRY_POINTS)]
    listed = filter(None, os.environ.get(VARIABLE, "").split(os.pathsep))
    for name in map(str, (*installed, *listed, *names)):
        try:
            if name.endswith(".py"):
                path = Path(name).expanduser().resolve()
                _run_file(path, path.stat().st_mtime_ns)
            else:
                import_module(name)
        except Exception as error:
            why = error if isinstance(error, ExplorerError) else f"{type(error).__name__}: {error}"
            raise ExplorerError(f"The plugin {name} could not be loaded. {why}") from error


def source_digest(function: Callable[..., object]) -> str:
    """It changes with the file or notebook cell that defines the function, and what is bound."""
    if isinstance(function, partial):
        return key_of(source_digest(function.func), repr((function.args, function.keywords)))
    function = inspect.unwrap(function)
    code = getattr(function, "__code__", None) or type(function).__call__.__code__
    linecache.checkcache(code.co_filename)
    return key_of(linecache.getlines(code.co_filename) or code.co_code.hex())


@cache
def _run_file(path: Path, changed_at: int) -> None:
    # Its functions belong to no importable module, so Ray sends their code to its workers.
    runpy.run_path(str(path))
