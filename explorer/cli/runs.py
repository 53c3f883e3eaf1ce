from collections.abc import Sequence

from explorer.cli.common import AsJson, note, show
from explorer.store.folder import Store
from explorer.store.housekeeping import run_table
from explorer.store.runs import Run


def runs(as_json: AsJson = False) -> None:
    """List the store."""
    listing = Store().listing()
    for problem in listing.problems:
        note(f"Warning: {problem}")
    show_runs(listing.runs, as_json)


def show_runs(listed: Sequence[Run], as_json: bool) -> None:
    show(run_table(listed), as_json, ["id", "model", "kind", "suite", "origin", "status"])
