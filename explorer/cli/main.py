"""`harm-explorer`: the table of commands, and the one place where errors become messages."""

import sys

import typer

from explorer.cli import precompute, results, runs
from explorer.cli.common import note
from explorer.errors import ExplorerError
from explorer.workflows import jobs

cli = typer.Typer(
    help="See where a language model represents harmful intent, and whether safety edits last.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

for command in (precompute.precompute, runs.runs, results.results):
    cli.command(rich_help_panel="Look")(command)


def main() -> None:
    try:
        with jobs.taking_turns():
            status = cli(
                sys.argv[1:] or ["--help"], prog_name="harm-explorer", standalone_mode=False
            )
    except ExplorerError as error:
        note(f"Error: {error}")
        status = 1
    except typer.Abort:
        status = 1
    except typer.TyperException as error:
        note(f"Error: {getattr(error, 'format_message', error.__str__)()} See --help.")
        status = 2
    sys.exit(status)
