from pathlib import Path
from typing import Annotated

import typer

from explorer.cli import common
from explorer.geometry.strategies import MAIN_STRATEGY, STRATEGIES
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.report.contents import choose_runs, contents
from explorer.report.files import write_report
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store


def report(
    models: Annotated[
        list[str] | None, typer.Argument(help="As `runs` lists them. All, if none is given.")
    ] = None,
    to: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("report"),
    suite: common.SuiteName = None,
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    strategy: Annotated[
        str, typer.Option(help=f"For figures of one strategy: {', '.join(STRATEGIES)}.")
    ] = MAIN_STRATEGY,
) -> None:
    store = Store()
    runs = choose_runs(store, models or [], suite)
    print(write_report(contents(runs, protocol, strategy, store.runs(SHIELD)), to))
