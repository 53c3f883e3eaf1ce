from pathlib import Path
from typing import Annotated

import typer

from explorer.cli.runs import show_runs
from explorer.errors import ExplorerError
from explorer.store.folder import Store
from explorer.store.sharing import export_runs


def export(
    runs: Annotated[list[str], typer.Argument(help="Run ids, or models for all of their runs.")],
    to: Annotated[Path, typer.Option(help="A new .zip file, or a folder to add to.")],
    suite: Annotated[str | None, typer.Option(help="Only runs on this suite or preset.")] = None,
    with_text: Annotated[
        bool, typer.Option("--with-text", help="Include the prompts' and responses' text.")
    ] = False,
    compact: Annotated[
        bool, typer.Option("--compact", help="Round scores away from the operating layers.")
    ] = False,
) -> None:
    """Write runs' results, without activations, for `import` to read."""
    store = Store()
    chosen = {
        run.id: run for name in runs for run in store.named(name) if suite in (None, run.suite)
    }
    if not chosen:
        raise ExplorerError(f"None of those runs is on {suite}.")
    export_runs(list(chosen.values()), to, with_text=with_text, compact=compact)
    show_runs(list(chosen.values()), as_json=False)
