"""What the commands share: options, progress on standard error, results on standard output."""

import math
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated

import pandas as pd
import typer
from rich import progress as bars
from rich.console import Console

from explorer.cli.output import AsJson as AsJson
from explorer.cli.output import note as note
from explorer.cli.output import print_json, print_table
from explorer.cli.output import printable as printable
from explorer.errors import ExplorerError
from explorer.models.protocols import PROTOCOLS
from explorer.pipeline import jobs
from explorer.pipeline.execution import Progress
from explorer.store.runs import Run

_PROTOCOLS = "; ".join(f"{name} ({one.title})" for name, one in PROTOCOLS.items())
Model = Annotated[str, typer.Argument(help="A Hub id or a folder, as `runs` lists it.")]
Models = Annotated[
    list[str], typer.Argument(help="Hub ids or folders, of models or PEFT adapters.")
]
SuiteName = Annotated[
    str | None, typer.Option("--suite", help="The run's suite: paper, where there is such a run.")
]
RunId = Annotated[str | None, typer.Option("--run", help="A run's id, in place of the newest.")]
ProtocolName = Annotated[str, typer.Option("--protocol", help=f"{_PROTOCOLS}.")]
Layer = Annotated[int | None, typer.Option(help="The operating layer, unless given.")]
Ray = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Run on this Ray cluster, or on `local`.")
]
ChatTemplate = Annotated[
    typer.FileText | None, typer.Option(encoding="utf-8-sig", help="A Jinja chat template.")
]
Thinking = Annotated[bool, typer.Option("--thinking", help="Turn thinking mode on.")]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Let the model run code of its own.")
]
Plugins = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin",
        metavar="FILE_OR_MODULE",
        help="Your own code, which registers strategies or edits. Repeatable.",
    ),
]

_FOR_FILES = "For a file of prompts, where a guess would be wrong"
TextColumn = Annotated[str | None, typer.Option(help="Holds the text.", rich_help_panel=_FOR_FILES)]
LabelColumn = Annotated[str | None, typer.Option(help="Holds labels.", rich_help_panel=_FOR_FILES)]
SourceColumn = Annotated[
    str | None, typer.Option(help="Holds sources.", rich_help_panel=_FOR_FILES)
]
SplitColumn = Annotated[str | None, typer.Option(help="Holds splits.", rich_help_panel=_FOR_FILES)]
HarmfulValue = Annotated[
    str | None, typer.Option(help="The label that means harmful.", rich_help_panel=_FOR_FILES)
]
PositiveClass = Annotated[
    str | None,
    typer.Option(
        help="Of two other classes, the one that scores high.", rich_help_panel=_FOR_FILES
    ),
]

_LONGEST_SHOWN = 200


def read_template(file: typer.FileText | None) -> str | None:
    if file is None:
        return None
    try:
        return file.read()
    except UnicodeDecodeError as error:
        raise ExplorerError(f"{file.name} is not UTF-8 text. Save it as UTF-8.") from error


def show(
    rows: pd.DataFrame,
    as_json: bool,
    columns: Sequence[str] | None = None,
    abridged: bool = False,
    stderr: bool = False,
) -> None:
    """JSON has everything. The table has the columns named, with long cells `abridged`."""
    if as_json:
        # JSON has no infinity.
        finite = rows.notna() & ~rows.isin([math.inf, -math.inf])
        print_json(rows.astype(object).where(finite, None).to_dict("records"))
        return
    shown = rows[list(columns or rows.columns)]
    numeric = [name for name, values in shown.items() if pd.api.types.is_numeric_dtype(values)]
    cells = ([_cell(value, abridged) for value in row] for row in shown.itertuples(index=False))
    print_table(list(shown.columns), cells, numeric, stderr)


def narrowed(columns: Sequence[str], at_each_end: int = 7) -> list[str]:
    """Of a user's many columns, those that a table has room for."""
    if len(columns) <= 2 * at_each_end:
        return list(columns)
    note("The table leaves out some of the file's columns. --json has them all.")
    return [*columns[:at_each_end], *columns[-at_each_end:]]


def raise_failures(runs: Sequence[Run], groups: Container[str] | None = None) -> None:
    """For runs that went on after a step failed. Only the `groups` that were asked for count."""
    failures = [
        (run, step, problem)
        for run in runs
        for step, problem in run.failures.items()
        if groups is None or run.groups[step] in groups
    ]
    if failures:
        failed, step, problem = failures[0]
        count = f" (and {len(failures) - 1} more)" if len(failures) > 1 else ""
        raise ExplorerError(f"{step} failed on {failed.model.short_name}{count}. {problem}")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, a line for each step elsewhere, and a report to the app for a job."""
    console = Console(stderr=True)
    doing_column = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.BarColumn(), bars.TaskProgressColumn(), bars.TimeElapsedColumn(), doing_column)
    # Rich would otherwise send results that are printed meanwhile to standard error.
    with bars.Progress(
        *columns, console=console, disable=not console.is_terminal, redirect_stdout=False
    ) as bar:
        task, said = bar.add_task("", total=1.0), [""]

        def progress(share: float, doing: str) -> None:
            jobs.report(share, doing)
            bar.update(task, completed=share, description=printable(doing))
            if not console.is_terminal and (line := f"{share:4.0%} {doing}") != said[0]:
                note(line)
                said[0] = line

        yield progress


def _cell(value: object, abridged: bool) -> str:
    if abridged and isinstance(value, str) and len(value) > _LONGEST_SHOWN:
        value = f"{value[:_LONGEST_SHOWN]}…"
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:.3f}" if isinstance(value, float) else str(value)
