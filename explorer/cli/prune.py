from typing import Annotated

import typer

from explorer.store import housekeeping
from explorer.store.folder import Store


def prune(
    models: Annotated[
        list[str] | None, typer.Argument(help="Models or run ids. All, if none is given.")
    ] = None,
) -> None:
    """Free the room that activations take. Results stay, and `precompute` makes them again."""
    store = Store()
    runs = [run for name in models for run in store.named(name, every=True)] if models else None
    print(f"Freed {housekeeping.prune(store, runs) / 1e6:,.0f} MB.")
