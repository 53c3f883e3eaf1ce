from collections.abc import Sequence

import explorer.kinds  # noqa: F401
from explorer.cli.output import AsJson, note, print_json, print_table
from explorer.store.folder import Store, warn_of_faults
from explorer.store.runs import Run
from explorer.store.summary import COLUMNS, summary

SHOWN = ["id", "model", "kind", "suite", "origin", "status"]


def runs(as_json: AsJson = False) -> None:
    listing = Store().listing()
    for problem in listing.problems.values():
        note(f"Warning: {problem}")
    warn_of_faults(listing.runs)
    show_runs(listing.runs, as_json)


def show_runs(listed: Sequence[Run], as_json: bool) -> None:
    if as_json:
        print_json([*map(summary, listed)])
    else:
        print_table(SHOWN, ([str(COLUMNS[name](run)) for name in SHOWN] for run in listed))
