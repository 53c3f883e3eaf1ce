"""The records on an Excel workbook's one sheet of prompts."""

import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import islice
from typing import IO, Any

from explorer.errors import ExplorerError
from explorer.prompts.files import limits
from explorer.prompts.files.grids import Row, filled, grid_records, header_place
from explorer.prompts.files.records import Record
from explorer.prompts.files.spellings import TEXT_NAMES
from explorer.prompts.files.tables import as_cell, listed


def workbook_records(file: IO[bytes]) -> Iterator[Record]:
    import openpyxl  # only a workbook should wait for it

    try:
        unpacked = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
        limits.require_within(unpacked / 1e6, limits.MAX_UNPACKED_MEGABYTES, "MB when unpacked")
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            sheets = {one.title: rows for one in book.worksheets if (rows := _rows(one))}
    except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError) as error:
        raise ExplorerError("it is damaged, encrypted or not a workbook. Save it again.") from error
    named = [title for title, rows in sheets.items() if rows[header_place(rows)].names & TEXT_NAMES]
    if len(chosen := named or list(sheets)) > 1:
        raise ExplorerError(
            f"several sheets could hold the prompts ({listed(chosen)}). "
            "Save the one you mean in a file of its own."
        )
    notes = [f"Only the sheet {chosen[0]!r} was read."] if len(sheets) > 1 else []
    return grid_records(sheets[chosen[0]] if chosen else [], notes)


def _rows(sheet: Any) -> list[Row]:
    """The filled rows, all as wide as the widest. Formatting alone can make a sheet claim more."""
    sheet.reset_dimensions()
    numbered = enumerate(sheet.iter_rows(values_only=True), 1)
    found = filled(Row(number, _cells(values)) for number, values in numbered)
    rows = list(islice(found, 2 * limits.MAX_ROWS))  # more are certainly too many
    width = max((len(row.cells) for row in rows), default=0)
    return [Row(row.number, row.cells + [""] * (width - len(row.cells))) for row in rows]


def _cells(values: Sequence[object]) -> list[str]:
    width = max((at for at, value in enumerate(values, 1) if value is not None), default=0)
    limits.require_within(width, limits.MAX_COLUMNS, "columns")
    # A Windows line end inside a cell is stored with this escape.
    return [as_cell(value).replace("_x000D_", "") for value in values[:width]]
