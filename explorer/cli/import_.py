from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.common import AsJson
from explorer.cli.runs import show_runs
from explorer.store.folder import Store
from explorer.store.sharing import import_runs


def import_(
    source: Annotated[Path, typer.Argument(help="A .zip file or folder that `export` wrote.")],
    as_json: AsJson = False,
) -> None:
    """Add exported runs to the store, read-only."""
    show_runs(import_runs(Store(), source), as_json)
