from typing import Annotated

import typer

from explorer.cli.common import printable
from explorer.store import housekeeping
from explorer.store.folder import Store


def delete(
    run_id: Annotated[str, typer.Argument(help="A run's id, as `runs` lists it.")],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a run, after asking."""
    store = Store()
    run = store.by_id(run_id)
    which = printable(f"{run.model.name} on {run.suite}")
    if not yes:
        typer.confirm(f"Delete the {run.origin} run of {which}?", abort=True, err=True)
    housekeeping.delete(store, run)
    print(f"Deleted {which}.")
