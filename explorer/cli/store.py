"""Commands that look after the store."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from explorer import features, plugins
from explorer.cli import common
from explorer.cli.runs import SHOWN, show_runs
from explorer.errors import ExplorerError
from explorer.prompts.sources import fetch_sources
from explorer.store import housekeeping, views
from explorer.store.folder import Store
from explorer.store.housekeeping import run_table
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs, less

_LIST_VIEWS = """
    SELECT table_name AS view, string_agg(column_name, ', ' ORDER BY ordinal_position) AS columns
    FROM information_schema.columns WHERE table_schema = 'main' GROUP BY ALL ORDER BY ALL"""
RunId = Annotated[str, typer.Argument(help="A run's id, as `runs` lists it.")]


def resume(
    run_id: RunId,
    trust_remote_code: common.TrustRemoteCode = False,
    ray: common.Ray = None,
    plugin: common.Plugins = None,
    as_json: common.AsJson = False,
) -> None:
    plugins.load(plugin or ())
    store = Store()
    with common.progress_bar() as progress:
        run = features.resume(store, store.by_id(run_id).trusting(trust_remote_code), progress, ray)
    show_runs([run], as_json)
    common.raise_failures([run])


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
    without: Annotated[
        list[str] | None,
        typer.Option(help="An analysis, protocol or edit to leave out. Repeatable."),
    ] = None,
) -> None:
    store = Store()
    chosen = {
        run.id: run for name in runs for run in store.named(name) if suite in (None, run.suite)
    }
    if not chosen:
        raise ExplorerError(f"None of those runs is on {suite}.")
    export_runs(
        [less(run, without or ()) for run in chosen.values()],
        to,
        with_text=with_text,
        compact=compact,
    )
    show_runs(list(chosen.values()), as_json=False)


def import_(
    source: Annotated[Path, typer.Argument(help="A .zip file or folder that `export` wrote.")],
    as_json: common.AsJson = False,
) -> None:
    outcomes = import_runs(Store(), source)
    rows = run_table(list(outcomes)).assign(outcome=list(outcomes.values()))
    common.show(rows, as_json, [*SHOWN, "outcome"])


def prune(
    models: Annotated[
        list[str] | None, typer.Argument(help="Models or run ids. All, if none is given.")
    ] = None,
) -> None:
    store = Store()
    runs = [run for name in models for run in store.named(name, every=True)] if models else None
    print(f"Freed {housekeeping.prune(store, runs) / 1e6:,.0f} MB.")


def delete(
    run_id: RunId, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False
) -> None:
    store = Store()
    if damaged := [path for path in store.listing().problems if path.stem == run_id]:
        which = f"the unreadable run {run_id}"
        remove = partial(housekeeping.delete_damaged, store, damaged[0])
    else:
        run = store.by_id(run_id)
        which = common.printable(f"the {run.origin} run of {run.model.name} on {run.suite}")
        remove = partial(housekeeping.delete, store, run)
    if not yes:
        typer.confirm(f"Delete {which}?", abort=True, err=True)
    remove()
    print(f"Deleted {which}.")


def sql(
    query: Annotated[str | None, typer.Argument(help="Leave it out to list the views.")] = None,
    as_json: common.AsJson = False,
) -> None:
    common.show(views.query(Store(), query or _LIST_VIEWS), as_json)


def fetch() -> None:
    for path in fetch_sources():
        print(path)
