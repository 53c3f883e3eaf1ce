from pathlib import Path
from typing import Annotated

import typer

from explorer.charts.drawing import Format
from explorer.cli import common
from explorer.geometry.strategies import MAIN_STRATEGY, STRATEGIES
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.report.contents import report_of
from explorer.report.files import write_report
from explorer.store.folder import Store


def report(
    models: Annotated[
        list[str] | None, typer.Argument(help="Models or run ids. All models, if none is given.")
    ] = None,
    to: Annotated[Path, typer.Option(help="The folder to write to.")] = Path("report"),
    suite: common.SuiteName = None,
    protocol: common.ProtocolName = MAIN_PROTOCOL,
    strategy: Annotated[
        str, typer.Option(help=f"For figures of one strategy: {', '.join(STRATEGIES)}.")
    ] = MAIN_STRATEGY,
    figures: Annotated[
        Format | None, typer.Option(help="Also save each plot, for a paper. It needs Chrome.")
    ] = None,
) -> None:
    found = report_of(Store(), models or [], suite, protocol, strategy)
    with common.progress_bar() as progress:
        page = write_report(found, to, figures, progress)
    print(page)
