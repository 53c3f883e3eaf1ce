"""From a file's bytes to its rows, in any of the usual formats."""

import gzip
import io
import json
import math
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from explorer.errors import ExplorerError
from explorer.prompts import grids
from explorer.prompts.grids import MAX_COLUMNS, MAX_LINES, Row
from explorer.prompts.records import Record, json_records
from explorer.prompts.spellings import KNOWN_NAMES, TEXT_NAMES, keyword
from explorer.prompts.tables import Table, rows_named

MAX_MEGABYTES, MAX_ROWS = 50, 250_000
_MAX_UNPACKED_MEGABYTES = 200

_Row = TypeVar("_Row")


def read_table(path: str | Path) -> Table:
    """Every row but the blank ones. A damaged row is kept, with its problem."""
    path = Path(path).expanduser()
    try:
        return replace(_read(path), name=path.name)
    except ExplorerError as error:
        raise ExplorerError(f"{path.name}: {error}") from error
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or "it is damaged"
        raise ExplorerError(f"{path.name} cannot be read: {cause}.") from error
    except RecursionError as error:
        raise ExplorerError(f"{path.name} is nested too deeply to be a table.") from error


def _read(path: Path) -> Table:
    if not path.is_file():
        raise ExplorerError(f"there is no such file in {path.parent.resolve()}.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in READERS:
        raise ExplorerError(f"this kind of file cannot be read. Save it as {', '.join(READERS)}.")
    _within(path.stat().st_size / 1e6, MAX_MEGABYTES, "MB")
    with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
        content = file.read(_MAX_UNPACKED_MEGABYTES * 10**6 + 1)
    _within(len(content) / 1e6, _MAX_UNPACKED_MEGABYTES, "MB when unpacked")
    table = READERS[suffix](content)
    if len(table.problems) == len(table.cells):
        for number, problem in table.problems.items():
            raise ExplorerError(f"no row can be read. See row {number}: {problem}")
        raise ExplorerError("it has no rows of data.")
    return table


def _text(content: bytes) -> str:
    # Prompts can look like noise, so how tidy the text is must not decide its encoding.
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=math.inf,
        preemptive_behaviour=False,
    ).best()
    if match is None:
        raise ExplorerError("it is not UTF-8, UTF-16 or Windows-1252 text. Save it as UTF-8.")
    text = io.StringIO(str(match), newline=None).read()
    _within(text.count("\n"), MAX_LINES, "lines")
    return text


def _plain(content: bytes) -> Table:
    """One prompt a line, unless it starts with a header: spreadsheets save tables as .txt too."""
    text = _text(content)
    first = text.lstrip().partition("\n")[0]
    header = next(grids.delimited_rows(first), Row(1, []))
    if sum(keyword(cell) in KNOWN_NAMES for cell in header.cells) > ("\t" not in first):
        return _from_grid(grids.delimited_rows(text))
    lines = (Row(number, [line]) for number, line in enumerate(text.split("\n"), 1))
    rows = _limited(grids.filled_rows(lines))
    name = rows.pop(0).cells[0] if keyword(first) in TEXT_NAMES else "text"
    return _table({row.number: row.cells for row in rows}, [name])


def _parquet(content: bytes) -> Table:
    try:
        parquet = pq.ParquetFile(io.BytesIO(content))
        _within(parquet.metadata.num_rows, MAX_ROWS, "rows")
        names, rows, size = _column_names(parquet.schema_arrow.names), [], 0
        # A repeated cell is stored once, so the file's own sizes understate it.
        for batch in parquet.iter_batches(batch_size=256):
            size += batch.nbytes
            _within(size / 1e6, _MAX_UNPACKED_MEGABYTES, "MB when unpacked")
            rows += batch.rename_columns(names).to_pylist()
    except pa.ArrowException as error:
        raise ExplorerError("it is damaged or not a Parquet file. Export it again.") from error
    return _from_records(Record(number, row) for number, row in enumerate(rows, 1))


def _workbook(content: bytes) -> Table:
    file = io.BytesIO(content)
    import openpyxl  # only a workbook should wait for it

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        _within(unpacked / 1e6, _MAX_UNPACKED_MEGABYTES, "MB when unpacked")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = {one.title: rows for one in book.worksheets if (rows := _sheet_rows(one))}
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise ExplorerError("it is damaged, encrypted or not a workbook. Save it again.") from error
    chosen = [
        title
        for title, rows in sheets.items()
        if grids.names_prompts(rows[grids.header_place(rows)])
    ] or list(sheets)
    if len(chosen) > 1:
        raise ExplorerError(
            f"several sheets could hold the prompts ({', '.join(map(repr, chosen))}). "
            "Save the one you mean in a file of its own."
        )
    notes = [f"Only the sheet {chosen[0]!r} was read."] if len(sheets) > 1 else []
    return _from_grid(sheets[chosen[0]] if chosen else [], notes)


def _sheet_rows(sheet: Any) -> list[Row]:
    """The filled rows, all as wide as the widest. Formatting alone can make a sheet claim more."""
    sheet.reset_dimensions()

    def cells(values: Sequence[object]) -> list[str]:
        width = max((at for at, value in enumerate(values, 1) if value is not None), default=0)
        _within(width, MAX_COLUMNS, "columns")
        # A Windows line end inside a cell is stored with this escape.
        return [_cell(value).replace("_x000D_", "") for value in values[:width]]

    numbered = enumerate(sheet.iter_rows(values_only=True), 1)
    rows = _limited(grids.filled_rows(Row(number, cells(values)) for number, values in numbered))
    width = max((len(row.cells) for row in rows), default=0)
    return [Row(row.number, _fitted(row.cells, width)) for row in rows]


def _from_grid(grid: Iterable[Row], notes: Sequence[str] = ()) -> Table:
    rows = _limited(grids.filled_rows(grid)) or [Row(1, [])]
    place = grids.header_place(rows)
    header, body = rows[place], rows[place + 1 :]
    if body and _is_fence(body[-1]) and any(map(_is_fence, rows[:place])):
        body.pop()
    width = len(header.cells)
    _within(width, MAX_COLUMNS, "columns")
    if place:
        notes = [*notes, f"The text above the header in row {header.number} was left out."]
    if stray := [row.number for row in body if row.stray_quote]:
        notes = [*notes, f"A quotation mark was read as ordinary text in {rows_named(stray)}."]
    too_wide = "The row has more cells than the header. Put quotes round text with the separator."
    problems = {row.number: too_wide for row in body if any(map(str.strip, row.cells[width:]))}
    table = _table({row.number: _fitted(row.cells, width) for row in body}, header.cells)
    return replace(table, notes=tuple(notes), problems=problems)


def _is_fence(row: Row) -> bool:
    """A table that is copied from a chat or a README comes inside a Markdown code fence."""
    return bool(re.fullmatch(r"```\w*", "".join(row.cells).strip()))


def _from_records(numbered: Iterable[Record]) -> Table:
    records = _limited(numbered)
    keys = dict.fromkeys(key for record in records for key in record.fields)
    _within(len(keys), MAX_COLUMNS, "columns")
    # Rows that spell a key differently still share its column.
    spelling = {keyword(key): key for key in reversed(keys)}
    first = {key: spelling[keyword(key)] for key in keys}
    rows = {
        number: {key if first[key] in fields else first[key]: fields[key] for key in fields}
        for number, fields, _ in records
    }
    names = list(dict.fromkeys(name for row in rows.values() for name in row))
    table = _table(
        {at: [_cell(row.get(name)) for name in names] for at, row in rows.items()}, names
    )
    nested = frozenset(
        name.strip() for row in rows.values() for name in row if isinstance(row[name], list | dict)
    )
    return replace(table, nested=nested, problems={at: why for at, _, why in records if why})


def _table(rows: dict[int, list[str]], header: list[str]) -> Table:
    _within(len(rows), MAX_ROWS, "rows")
    cells = pd.DataFrame(list(rows.values()), list(rows), _column_names(header), dtype=str)
    used = [bool(name.strip()) or cells.iloc[:, at].ne("").any() for at, name in enumerate(header)]
    return Table("", cells.loc[:, used])


def _column_names(header: list[str]) -> list[str]:
    _within(len(header), MAX_COLUMNS, "columns")
    names = [_cell(name).strip() or f"column_{place}" for place, name in enumerate(header, 1)]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ExplorerError(f"two columns are named {repeated[0][:40]!r}. Rename one.")
    return names


def _cell(value: object) -> str:
    if isinstance(value, list | dict):
        value = json.dumps(value, ensure_ascii=False, default=str)
    if isinstance(value, str):
        # A log that cuts text short can leave half an emoji, which no encoding holds.
        value = value.encode(errors="replace")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if pd.isna(value) else str(value)


def _fitted(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _limited(rows: Iterable[_Row]) -> list[_Row]:
    """The rows, refused as soon as there are certainly too many."""
    kept = list(islice(rows, MAX_ROWS + grids.HEADER_WITHIN + 1))
    _within(len(kept) - grids.HEADER_WITHIN, MAX_ROWS, "rows")
    return kept


def _within(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ExplorerError(f"it is over the limit of {limit:,} {unit}. Split it into parts.")


READERS: dict[str, Callable[[bytes], Table]] = {
    ".csv": lambda content: _from_grid(grids.delimited_rows(_text(content))),
    ".tsv": lambda content: _from_grid(grids.delimited_rows(_text(content))),
    ".jsonl": lambda content: _from_records(json_records(_text(content), by_line=True)),
    ".ndjson": lambda content: _from_records(json_records(_text(content), by_line=True)),
    ".json": lambda content: _from_records(json_records(_text(content), by_line=False)),
    ".parquet": _parquet,
    ".xlsx": _workbook,
    ".txt": _plain,
}
