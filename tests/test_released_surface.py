"""What programs were written against in each release. It shrinks only as `REMOVED` says."""

import inspect
import subprocess
import sys
from pathlib import Path
from pkgutil import resolve_name

import pytest
import typer

from explorer.cli.main import command_line
from tests.apps import open_page

RELEASES = ("fe99f20", "8db8dee", "865e2ed")
# Flags that were taken away on purpose. CHANGELOG.md gives the upgrade step.
REMOVED = {
    "detector export": {
        *("--attachable", "--system", "--benign"),
        *("--text-column", "--label-column", "--harmful-value"),
    }
}


def recorded(kind):
    """The lines of each release's record, once each."""
    paths = (Path(__file__).parent / "fixtures" / f"{kind}-{one}.txt" for one in RELEASES)
    return list(dict.fromkeys(line for path in paths for line in path.read_text().splitlines()))


# A line for each command: its arguments in order, then its flags.
COMMANDS = recorded("commands")
# A line for each function: its arguments in order, and after a star those given by name.
FUNCTIONS = recorded("functions")
PAGES = (
    *("overview", "layers", "scores", "angles", "map", "compare", "models", "generalisation"),
    *("refit", "baselines", "try_prompt", "own_prompts", "robustness", "before_after"),
    *("persistence", "runs"),
)


@pytest.mark.parametrize("line", COMMANDS, ids=lambda line: line.partition(":")[0])
def test_commands_keep_their_arguments_and_flags(line):
    path, _, released = line.partition(":")
    command = typer.main.get_command(command_line())
    for name in path.split():
        command = command.get_command(None, name)
    flags = {word for word in released.split() if word.startswith("--")}
    arguments = [one for one in command.params if one.param_type_name == "argument"]
    given = len(released.split()) - len(flags)
    flags -= REMOVED.get(path, set())
    assert flags <= {flag for one in command.params for flag in one.opts + one.secondary_opts}
    assert len(arguments) >= given
    assert not any(one.required for one in arguments[given:])


@pytest.mark.parametrize("line", FUNCTIONS, ids=lambda line: line.partition(" ")[0])
def test_functions_keep_their_arguments(line):
    name, _, released = line.partition(" ")
    signature = inspect.signature(resolve_name(name))
    placed, _, named = (part.split() for part in released.partition("*"))
    signature.bind(*placed, **dict.fromkeys(named))
    assert list(signature.parameters)[: len(placed)] == placed


def test_classes_keep_their_names():
    assert issubclass(resolve_name("explorer:ExplorerError"), Exception)
    assert {"model", "threshold", "calibrated", "data"} <= set(
        dir(resolve_name("explorer:Detector"))
    )


@pytest.mark.parametrize("address", PAGES)
def test_pages_keep_their_addresses(address):
    model = "HuggingFaceTB/SmolLM2-360M-Instruct"
    page = open_page(address, model=model, suite="paper", preset="quick")
    assert page.title
    assert not page.error
    assert page.query_params["model"] == model


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("from explorer import Detector", "duckdb plotly streamlit torch"),
        (
            "from explorer import *; import explorer.cli.main as m; m.command_line()",
            "torch transformers umap sklearn fastapi",
        ),
        ("import explorer.cli.main as m; m.command_line([])", "numpy pydantic"),
        ("import explorer.cli.main as m; m.command_line(['runs'])", "numpy pandas duckdb"),
        ("import explorer.cli.main as m; m.command_line(['score'])", "plotly openpyxl peft"),
    ],
)
def test_an_import_brings_only_what_it_needs(code, unwanted):
    check = f"{code}; import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", check], text=True).split()
    assert set(unwanted.split()).isdisjoint(loaded)
