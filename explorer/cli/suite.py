from typing import Annotated

import typer

from explorer.cli import common
from explorer.prompts.suites import Suite, load_suite
from explorer.prompts.user_files import Columns

suite = typer.Typer(help="Look at a suite of prompts.")


@suite.command()
def show(
    name_or_file: Annotated[str, typer.Argument(help="A built-in suite, or a file of prompts.")],
    as_json: common.AsJson = False,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    source_column: common.SourceColumn = None,
    split_column: common.SplitColumn = None,
    harmful_value: common.HarmfulValue = None,
) -> None:
    """The prompts as they are read, with warnings."""
    columns = Columns(text_column, label_column, source_column, split_column, harmful_value)
    prompts = read_suite(name_or_file, columns).prompts
    common.show(prompts, as_json, ["split", "label", "source", "text"])


def read_suite(name_or_file: str, columns: Columns) -> Suite:
    found = load_suite(name_or_file, columns)
    for warning in found.warnings:
        common.note(f"Warning: {warning}")
    return found
