"""From a file in any of the usual formats to a table: whole, or a batch of rows at a time."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse, islice
from pathlib import Path
from typing import IO, NamedTuple, cast

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from explorer.errors import ExplorerError
from explorer.prompts.files import grids, limits
from explorer.prompts.files.decoding import as_text
from explorer.prompts.files.limits import require_within
from explorer.prompts.files.records import Record, json_line_records, json_records
from explorer.prompts.files.spellings import keyword
from explorer.prompts.files.tables import Table, as_cell, rows_named
from explorer.prompts.files.workbooks import workbook_records


def read_table(path: str | Path, content: bytes | None = None) -> Table:
    """Every row but the blank ones. A damaged row is kept, with its problem.

    `content` stands in for a file that is not on disk.
    """
    path = Path(path).expanduser()
    with _errors_naming(path):
        records = list(_records(path, whole=True, given=content))
        return _Layout(path.name, records).table(records)


def table_batches(path: str | Path, size: int) -> Iterator[Table]:
    """The rows of `read_table` in tables of the same columns.

    A first pass finds the columns, so a file that cannot be read fails before its first batch.
    """
    path = Path(path).expanduser()
    with _errors_naming(path):
        layout = _Layout(path.name, _records(path, whole=False))
        # A log may have grown since the first pass.
        records = islice(_records(path, whole=False), layout.rows)
        while batch := list(islice(records, size)):
            yield layout.table(batch)


class _Layout:
    """What only the whole file shows: its columns, and how many rows it has."""

    def __init__(self, name: str, records: Iterable[Record]) -> None:
        self.name, self.rows = name, 0
        self.columns: dict[str, str] = {}
        self.nested: set[str] = set()
        self._keywords: dict[str, str] = {}
        self._spellings: dict[str, str] = {}
        first, is_readable = None, False
        for record in records:
            self.rows, first = self.rows + 1, first or record
            is_readable |= not record.problem
            for key, value in self._fields(record).items():
                self.columns[key] = key
                if isinstance(value, list | dict):
                    self.nested.add(key)
            require_within(len(self.columns), limits.MAX_COLUMNS, "columns")
        if first is None:
            raise ExplorerError("it has no rows of data.")
        if not is_readable:
            raise ExplorerError(f"no row can be read. See row {first.number}: {first.problem}")
        names = grids.column_names(list(map(as_cell, self.columns)))
        self.columns = dict(zip(self.columns, names, strict=True))

    def table(self, records: list[Record]) -> Table:
        rows = {record.number: self._fields(record) for record in records}
        cells = [[as_cell(row.get(key)) for key in self.columns] for row in rows.values()]
        nested = {
            self.columns[key]: {at for at in rows if isinstance(rows[at].get(key), list | dict)}
            for key in self.nested
        }
        notes = [note for record in records for note in record.notes]
        if stray := [record.number for record in records if record.stray_quote]:
            notes.append(f"A quotation mark was read as ordinary text in {rows_named(stray)}.")
        return Table(
            self.name,
            pd.DataFrame(cells, list(rows), list(self.columns.values()), dtype=str),
            tuple(notes),
            {record.number: record.problem for record in records if record.problem},
            nested,
            self.rows,
        )

    def _fields(self, record: Record) -> dict[str, object]:
        """Rows that spell a key differently still share its column, under its first spelling."""
        fields, first = record.fields, self._spellings
        for key in filterfalse(first.__contains__, fields):
            first[key] = self._keywords.setdefault(keyword(key), key)
        return {key if first[key] in fields else first[key]: fields[key] for key in fields}


def _records(path: Path, whole: bool, given: bytes | None = None) -> Iterator[Record]:
    if given is None and not path.is_file():
        raise ExplorerError(f"there is no such file in {path.parent.resolve()}.")
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in READERS:
        raise ExplorerError(f"this kind of file cannot be read. Save it as {', '.join(READERS)}.")
    read, streams = READERS[suffix]
    with path.open("rb") if given is None else io.BytesIO(given) as opened:
        file = cast(IO[bytes], gzip.open(opened) if path.suffix.lower() == ".gz" else opened)  # noqa: SIM115
        if streams and not whole:
            yield from read(file)
            return
        size = path.stat().st_size if given is None else len(given)
        require_within(size / 1e6, limits.MAX_MEGABYTES, "MB")
        content = file.read(limits.MAX_UNPACKED_MEGABYTES * 10**6 + 1)
    require_within(len(content) / 1e6, limits.MAX_UNPACKED_MEGABYTES, "MB when unpacked")
    if suffix not in (".parquet", ".xlsx"):
        require_within(content.count(b"\n"), limits.MAX_LINES, "lines")
    for rows, record in enumerate(read(io.BytesIO(content)), 1):
        require_within(rows, limits.MAX_ROWS, "rows")
        yield record


@contextmanager
def _errors_naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ExplorerError as error:
        raise ExplorerError(f"{path.name}: {error}") from error
    except UnicodeError as error:
        raise ExplorerError(
            f"{path.name}: its encoding is not UTF-8, UTF-16 or Windows-1252, or not throughout. "
            "It may be another code page, such as Windows-1251. Save it as UTF-8."
        ) from error
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        cause = getattr(error, "strerror", None) or "it is damaged, or not what its name says"
        raise ExplorerError(f"{path.name} cannot be read: {cause}.") from error
    except RecursionError as error:
        raise ExplorerError(f"{path.name} is nested too deeply to be a table.") from error


def _parquet_records(file: IO[bytes]) -> Iterator[Record]:
    parquet = pq.ParquetFile(file, buffer_size=2**20, pre_buffer=False)
    names, number, size = grids.column_names(parquet.schema_arrow.names), 0, 0
    for batch in parquet.iter_batches(batch_size=256, use_threads=False):
        # A repeated cell is stored once, so the file's own sizes understate what is kept.
        size += batch.nbytes if isinstance(file, io.BytesIO) else 0
        require_within(size / 1e6, limits.MAX_UNPACKED_MEGABYTES, "MB when unpacked")
        for fields in batch.rename_columns(names).to_pylist():
            yield Record(number := number + 1, fields)


class _Reader(NamedTuple):
    read: Callable[[IO[bytes]], Iterator[Record]]
    streams: bool = True
    """Whether it holds only a few rows at a time, and so takes a file of any size."""


READERS = {
    ".csv": _Reader(lambda file: grids.delimited_records(as_text(file))),
    ".tsv": _Reader(lambda file: grids.delimited_records(as_text(file))),
    ".jsonl": _Reader(lambda file: json_line_records(as_text(file))),
    ".ndjson": _Reader(lambda file: json_line_records(as_text(file))),
    ".json": _Reader(lambda file: json_records(as_text(file)), streams=False),
    ".parquet": _Reader(_parquet_records),
    ".xlsx": _Reader(workbook_records, streams=False),
    ".txt": _Reader(lambda file: grids.plain_records(as_text(file))),
}
