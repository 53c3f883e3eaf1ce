"""Results on standard output, and notes on standard error."""

import json
from collections.abc import Container, Iterable, Sequence
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

AsJson = Annotated[bool, typer.Option("--json", help="Print a JSON array of flat objects.")]
_PIPED_WIDTH = 200


def print_json(records: Iterable[dict[str, Any]]) -> None:
    """Each record is printed as it comes."""
    opened = False
    for record in records:
        entry = json.dumps([record], indent=1, default=_plain)[2:-2]
        print(",\n" if opened else "[\n", entry, sep="", end="", flush=True)
        opened = True
    print("\n]" if opened else "[]")


def print_table(
    columns: Sequence[object],
    rows: Iterable[Sequence[str]],
    numeric: Container[object] = (),
    stderr: bool = False,
) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for name in columns:
        justify: Any = "right" if name in numeric else "left"
        table.add_column(Text(printable(str(name))), justify=justify, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(stderr=stderr)
    console.width = console.width if console.is_terminal else _PIPED_WIDTH
    console.print(table)


def note(message: str) -> None:
    typer.echo(printable(message), err=True)


def printable(text: str) -> str:
    """One line, in which no character can act as a terminal command."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _plain(value: Any) -> object:
    """NumPy's arrays and numbers have `tolist`."""
    return value.tolist() if hasattr(value, "tolist") else str(value)
