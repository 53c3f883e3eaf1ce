from typing import Annotated

import typer

from explorer.cli import common
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.readers import read_table
from explorer.prompts.suites.builtin import SUITES, Suite, load_suite

suite = typer.Typer()


@suite.command()
def show(
    name_or_file: Annotated[str, typer.Argument(help="A built-in suite, or a file of prompts.")],
    as_json: common.AsJson = False,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    source_column: common.SourceColumn = None,
    split_column: common.SplitColumn = None,
    harmful_value: common.HarmfulValue = None,
    positive_class: common.PositiveClass = None,
) -> None:
    """The prompts as they are read, with warnings."""
    columns = Columns(
        text_column, label_column, source_column, split_column, harmful_value, positive_class
    )
    found = read_suite(name_or_file, columns)
    prompts = found.classes.named(found.prompts)
    shown = ["split", "label", "source", "text"]
    if name_or_file not in SUITES:
        table = read_table(name_or_file)
        numbered = prompts.set_axis(table.cells.index[prompts["row"]])
        prompts = table.with_results(numbered, row="file_row")
        own = prompts.columns[: len(table.cells.columns) + 1]
        shown = [*(name for name in own if not prompts[name].equals(prompts["original"])), *shown]
    common.show(prompts, as_json, list(dict.fromkeys(shown)), abridged=name_or_file not in SUITES)


def read_suite(name_or_file: str, columns: Columns) -> Suite:
    found = load_suite(name_or_file, columns)
    for warning in found.warnings:
        common.note(f"Warning: {warning}")
    return found
