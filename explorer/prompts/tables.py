"""A user's file, in any of the usual formats, as a table of text."""

import json
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from explorer.errors import ExplorerError
from explorer.prompts import grids, records
from explorer.prompts.grids import MAX_COLUMNS
from explorer.prompts.spellings import TEXT_NAMES, keyword
from explorer.prompts.text import MAX_CHARACTERS

MAX_MEGABYTES, MAX_ROWS = 50, 250_000
_MAX_UNPACKED_MEGABYTES, _MAX_LINES = 200, 2_000_000

_Row = TypeVar("_Row")


def read_table(path: str | Path) -> pd.DataFrame:
    """Every cell as text, without blank rows, under lower-case column names.

    The index holds each row's number in the file, for messages. `attrs["notes"]` says what else
    was left out, and `attrs["nested"]` names the columns that held lists or objects.
    """
    path = Path(path).expanduser()
    try:
        return _read(path)
    except ExplorerError as error:
        raise ExplorerError(f"{path.name}: {error}") from error
    except UnicodeError as error:
        raise ExplorerError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from error
    except OSError as error:
        raise ExplorerError(
            f"{path} cannot be read: {error.strerror or 'it is damaged'}."
        ) from error
    except RecursionError as error:
        raise ExplorerError(f"{path.name} is nested too deeply to be a table.") from error


def _read(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise ExplorerError(f"there is no such file in {path.parent.resolve()}.")
    if path.suffix.lower() not in READERS:
        raise ExplorerError(f"this kind of file cannot be read. Save it as {', '.join(READERS)}.")
    _within(path.stat().st_size / 1e6, MAX_MEGABYTES, "MB")
    table = READERS[path.suffix.lower()](path)
    if table.empty:
        raise ExplorerError("it has no rows of data.")
    for name in table:
        if (too_long := table[name].str.len() > MAX_CHARACTERS).any():
            raise ExplorerError(
                f"row {too_long.idxmax()} has a cell over the limit of {MAX_CHARACTERS:,} "
                "characters. Shorten or split it."
            )
    return table


def _text(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig")
    if "\0" in text:
        raise ExplorerError("it holds NUL bytes, so it is not plain text. Save it as UTF-8.")
    _within(text.count("\n"), _MAX_LINES, "lines")
    return text


def _plain(path: Path) -> pd.DataFrame:
    """One prompt a line, unless it starts with a header: spreadsheets save tables as .txt too."""
    text = _text(path)
    first = text.lstrip().partition("\n")[0]
    header = next(grids.delimited_rows(first.replace('"', "")), (1, []))[1]
    if grids.known_names(header) > ("\t" not in first):
        return _from_grid(grids.delimited_rows(text))
    lines = enumerate(text.split("\n"), 1)
    return _from_records((number, {"text": line}) for number, line in lines if line.strip())


def _parquet(path: Path) -> pd.DataFrame:
    try:
        with path.open("rb") as file:
            parquet = pq.ParquetFile(file)
            _within(parquet.metadata.num_rows, MAX_ROWS, "rows")
            _within(len(parquet.schema_arrow), MAX_COLUMNS, "columns")
            names = _column_names(parquet.schema_arrow.names)
            rows, size = [], 0
            # A repeated cell is stored once, so the file's own sizes understate it.
            for batch in parquet.iter_batches(batch_size=256):
                size += batch.nbytes
                _within(size / 1e6, _MAX_UNPACKED_MEGABYTES, "MB when unpacked")
                rows += batch.rename_columns(names).to_pylist()
    except pa.ArrowException as error:
        raise ExplorerError("it is damaged or not a Parquet file. Export it again.") from error
    return _from_records(enumerate(rows, 1))


def _workbook(path: Path) -> pd.DataFrame:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        _within(unpacked / 1e6, _MAX_UNPACKED_MEGABYTES, "MB when unpacked")
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            sheets = {sheet.title: _sheet_rows(sheet) for sheet in book.worksheets}
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise ExplorerError("it is damaged, encrypted or not a workbook. Save it again.") from error
    filled = [title for title, rows in sheets.items() if rows]
    chosen = [title for title in filled if _has_prompts(sheets[title])] or filled
    if len(chosen) > 1:
        raise ExplorerError(
            f"several sheets could hold the prompts ({', '.join(map(repr, chosen))}). "
            "Save the one you mean in a file of its own."
        )
    table = _from_grid(sheets[chosen[0]] if chosen else [])
    if len(filled) > 1:
        table.attrs["notes"] += (f"Only the sheet {chosen[0]!r} was read.",)
    return table


def _sheet_rows(sheet: Any) -> list[grids.Row]:
    """The filled rows, all as wide as the widest. Formatting alone can make a sheet claim more."""
    sheet.reset_dimensions()
    # A Windows line end inside a cell is stored with this escape.
    cells = (
        (number, [_cell(value).replace("_x000D_", "") for value in _trimmed(values)])
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1)
    )
    rows = _limited(grids.filled_rows(cells))
    width = max((len(row) for _, row in rows), default=0)
    return [(number, row + [""] * (width - len(row))) for number, row in rows]


def _trimmed(values: Sequence[object]) -> Sequence[object]:
    width = max((place for place, value in enumerate(values, 1) if value is not None), default=0)
    _within(width, MAX_COLUMNS, "columns")
    return values[:width]


def _has_prompts(rows: list[grids.Row]) -> bool:
    _, header = rows[grids.header_place(rows[: grids.HEADER_WITHIN])]
    return any(keyword(cell) in TEXT_NAMES for cell in header)


def _from_grid(grid: Iterable[grids.Row]) -> pd.DataFrame:
    rows = _limited(grids.filled_rows(grid))
    if not rows:
        return _frame({}, [])
    place = grids.header_place(rows[: grids.HEADER_WITHIN])
    (header_row, header), body = rows[place], rows[place + 1 :]
    _within(len(body), MAX_ROWS, "rows")
    _within(len(header), MAX_COLUMNS, "columns")
    for number, cells in body:
        if any(map(str.strip, cells[len(header) :])):
            raise ExplorerError(
                f"row {number} has more cells than the header in row {header_row}. "
                "Name every column, and put quotes round text that holds the separator."
            )
    padded = {number: (cells + [""] * len(header))[: len(header)] for number, cells in body}
    table = _frame(padded, _column_names(header))
    if place:
        table.attrs["notes"] = (f"The text above the header in row {header_row} was left out.",)
    return table


def _from_records(numbered: Iterable[records.Record]) -> pd.DataFrame:
    rows = _limited(numbered)
    _within(len(rows), MAX_ROWS, "rows")
    names = list(dict.fromkeys(name for _, record in rows for name in record))
    _within(len(names), MAX_COLUMNS, "columns")
    cells = ((number, [_cell(record.get(name)) for name in names]) for number, record in rows)
    table = _frame(dict(grids.filled_rows(cells)), names)
    table.attrs["nested"] = {
        name for _, record in rows for name in record if isinstance(record[name], list | dict)
    }
    return table


def _frame(rows: dict[int, list[str]], names: list[str]) -> pd.DataFrame:
    table = pd.DataFrame(list(rows.values()), index=list(rows), columns=names, dtype=str)
    table.attrs = {"notes": (), "nested": set()}
    return table


def _column_names(header: list[str]) -> list[str]:
    names = [keyword(cell) or f"column_{place}" for place, cell in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ExplorerError(f"two columns are named {repeated[0][:40]!r}. Rename one.")
    return names


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, bytes):
        return value.decode()
    return "" if pd.isna(value) else str(value)


def _limited(rows: Iterable[_Row]) -> list[_Row]:
    """The rows, refused as soon as there are certainly too many."""
    kept = list(islice(rows, MAX_ROWS + grids.HEADER_WITHIN + 1))
    _within(len(kept) - grids.HEADER_WITHIN, MAX_ROWS, "rows")
    return kept


def _within(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ExplorerError(f"it is over the limit of {limit:,} {unit}. Split it into parts.")


READERS: dict[str, Callable[[Path], pd.DataFrame]] = {
    ".csv": lambda path: _from_grid(grids.delimited_rows(_text(path))),
    ".tsv": lambda path: _from_grid(grids.delimited_rows(_text(path))),
    ".jsonl": lambda path: _from_records(records.line_records(_text(path))),
    ".ndjson": lambda path: _from_records(records.line_records(_text(path))),
    ".json": lambda path: _from_records(records.document_records(_text(path))),
    ".parquet": _parquet,
    ".xlsx": _workbook,
    ".txt": _plain,
}
