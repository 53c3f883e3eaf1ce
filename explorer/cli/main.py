"""`harm-explorer`: the table of commands, and the one place where errors become messages."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Container
from contextlib import nullcontext
from importlib import import_module
from pkgutil import resolve_name
from typing import Annotated

import typer

from explorer import __version__
from explorer.cli.output import note
from explorer.errors import ExplorerError
from explorer.settings import JOB_VARIABLE
from explorer.start_up import collect_less_often

# By panel and name: where a command is, and its help. Only the one that is asked for is imported.
PANELS = {
    "Look": {
        "app": ("app:app", "Start the app, for this machine alone."),
        "precompute": (
            "precompute:precompute",
            "Extract, fit, evaluate and store. A rerun does only what is missing.",
        ),
        "runs": ("runs:runs", "List the store."),
        "resume": (
            "store:resume",
            "Finish a stopped or failed run, with the settings and prompts that it began with.",
        ),
        "results": (
            "analyses:results",
            "Metrics at each protocol's operating layer, or at all layers.",
        ),
        "suite": ("suite:suite", "Look at a suite of prompts."),
        "angles": ("analyses:angles", "The angles between directions, in degrees."),
        "map": (
            "analyses:map_layer",
            "Map a layer with UMAP and PCA, for the Map page. --json prints the points.",
        ),
        "mechanism": (
            "mechanism:mechanism",
            "See what a direction stands for, what writes it, and if it is used.",
        ),
    },
    "Compare": {
        "compare": (
            "analyses:compare",
            "Probe A's metrics minus B's, with paired intervals, their angle and their layers.",
        ),
        "refit": (
            "analyses:refit",
            "Project the mean difference out and fit again, with two controls.",
        ),
        "transfer": (
            "analyses:transfer",
            "Score each model's directions on the others, at the first one's operating layer.",
        ),
        "guard": (
            "analyses:guard",
            "Score a run's prompts with a guard model, and list it with the baselines.",
        ),
        "report": (
            "report:report",
            "Write one HTML page with every figure and table, and the tables as CSV and LaTeX.",
        ),
        "sql": ("store:sql", "Query the whole store, read-only, in DuckDB's SQL."),
    },
    "Try": {
        "score": ("score:score", "Score prompts with the detector, in input order."),
        "evaluate": (
            "evaluate:evaluate",
            "How well the detector does on labelled prompts, beside baselines or a second one.",
        ),
        "calibrate": (
            "calibrate:calibrate",
            "Set the detector's threshold on your own traffic, and show each source's rates at it.",
        ),
        "robustness": (
            "robustness:robustness",
            "The detector's recall and FPR under padding, role-play, capitals and typing errors.",
        ),
        "detector": ("detector:detector", "Train a detector, or take one away."),
        "serve": ("serve:serve", "Serve the detector over HTTP, as OpenAI's moderation endpoint."),
    },
    "Defend": {
        "shield": (
            "shield:shield",
            "Check a fine-tune against its base, or see whether a safety edit lasts.",
        ),
        "judge": ("judge:judge", "Label each completion as refusal, compliance or degenerate."),
    },
    "Keep and share": {
        "fetch": (
            "store:fetch",
            "Download the benchmark files, so that shared runs show their prompts' text.",
        ),
        "export": (
            "store:export",
            "Write runs' results, without activations, for `import` to read.",
        ),
        "import": ("store:import_", "Add exported runs to the store, read-only."),
        "prune": (
            "store:prune",
            "Free the room that activations take. Results stay, and `precompute` makes them again.",
        ),
        "delete": ("store:delete", "Delete a run, after asking."),
    },
}
COMMANDS = {name: entry for commands in PANELS.values() for name, entry in commands.items()}
# These need no feature's tables or analyses, and are worth starting quickly.
_SELF_CONTAINED = {"app", "runs", "score"}


def command_line(loaded: Container[str] = COMMANDS) -> typer.Typer:
    """The commands that are not `loaded` are only listed."""
    cli = typer.Typer(
        help="See where a language model represents harmful intent, and whether safety edits last.",
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    cli.callback()(_options)
    for panel, commands in PANELS.items():
        for name, (home, help) in commands.items():
            if name in loaded and name not in _SELF_CONTAINED:
                import_module("explorer.features")
            command = resolve_name(f"explorer.cli.{home}") if name in loaded else lambda: None
            if isinstance(command, typer.Typer):
                cli.add_typer(command, name=name, help=help, rich_help_panel=panel)
            else:
                cli.command(name, help=help, rich_help_panel=panel)(command)
    return cli


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"harm-explorer {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    collect_less_often()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a console's code page may lack a character
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = sys.argv[1:] or ["--help"]
    cli = command_line([word for word in arguments if not word.startswith("-")][:1])
    is_job = JOB_VARIABLE in os.environ
    try:
        with import_module("explorer.pipeline.jobs").taking_turns() if is_job else nullcontext():
            status = cli(arguments, prog_name="harm-explorer", standalone_mode=False)
    except ExplorerError as error:
        note(f"Error: {error}" + (f" See {error.flags}." if error.flags else ""))
        status = 1
    except typer.Abort:
        status = 1
    except typer.TyperException as error:
        note(f"Error: {getattr(error, 'format_message', error.__str__)()} See --help.")
        status = 2
    atexit.register(gc.freeze)  # the last collections would take a second once torch is loaded
    sys.exit(status)
