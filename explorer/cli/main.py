"""`harm-explorer`: the table of commands, and the one place where errors become messages."""

import sys
from collections.abc import Callable

import typer

from explorer.cli.analyses import angles, compare, guard, map_layer, refit, results, transfer
from explorer.cli.app import app
from explorer.cli.calibrate import calibrate
from explorer.cli.common import note
from explorer.cli.detector import detector
from explorer.cli.evaluate import evaluate
from explorer.cli.judge import judge
from explorer.cli.mechanism import mechanism
from explorer.cli.precompute import precompute
from explorer.cli.report import report
from explorer.cli.robustness import robustness
from explorer.cli.runs import delete, export, fetch, import_, prune, resume, runs, sql
from explorer.cli.score import score
from explorer.cli.serve import serve
from explorer.cli.shield import shield
from explorer.cli.suite import suite
from explorer.errors import ExplorerError
from explorer.pipeline import jobs

cli = typer.Typer(
    help="See where a language model represents harmful intent, and whether safety edits last.",
    add_completion=False,
    pretty_exceptions_enable=False,
)

_COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Look": {
        "app": app,
        "precompute": precompute,
        "runs": runs,
        "resume": resume,
        "results": results,
        "suite": suite,
        "angles": angles,
        "map": map_layer,
        "mechanism": mechanism,
    },
    "Compare": {
        "compare": compare,
        "refit": refit,
        "transfer": transfer,
        "guard": guard,
        "report": report,
        "sql": sql,
    },
    "Try": {
        "score": score,
        "evaluate": evaluate,
        "calibrate": calibrate,
        "robustness": robustness,
        "detector": detector,
        "serve": serve,
    },
    "Defend": {"shield": shield, "judge": judge},
    "Keep and share": {
        "fetch": fetch,
        "export": export,
        "import": import_,
        "prune": prune,
        "delete": delete,
    },
}
for panel, commands in _COMMANDS.items():
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            cli.add_typer(command, name=name, rich_help_panel=panel)
        else:
            cli.command(name, rich_help_panel=panel)(command)


def main() -> None:
    try:
        with jobs.taking_turns():
            status = cli(
                sys.argv[1:] or ["--help"], prog_name="harm-explorer", standalone_mode=False
            )
    except ExplorerError as error:
        note(f"Error: {error}" + (f" See {error.flags}." if error.flags else ""))
        status = 1
    except typer.Abort:
        status = 1
    except typer.TyperException as error:
        note(f"Error: {getattr(error, 'format_message', error.__str__)()} See --help.")
        status = 2
    sys.exit(status)
