"""Rows of cells, as in CSV or on a sheet: their separator, their header and the records beneath."""

import csv
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, count, islice
from typing import IO, NamedTuple

from explorer.errors import ExplorerError
from explorer.prompts.files.decoding import lines_of
from explorer.prompts.files.limits import (
    MAX_COLUMNS,
    MAX_LINE_CHARACTERS,
    MAX_LINES,
    require_within,
)
from explorer.prompts.files.records import Record
from explorer.prompts.files.spellings import KNOWN_NAMES, TEXT_NAMES, keyword

_HEADER_WITHIN, _SAMPLE_CHARACTERS = 20, 100_000
# The first occurs in no text. It wins ties, so a file of one column keeps its commas.
_SEPARATORS = ("\x1f", ",", "\t", ";", "|")
# "Prompts" is as often a title as a column's name.
_HEADINGS = TEXT_NAMES - {"prompts", "texts", "conversations", "messages", "contents"}
_FENCE = re.compile(r"```\w*")
_TOO_WIDE = "The row has more cells than the header. Put quotes round text with the separator."

# A cell over a prompt's limit spoils its own row, not the file.
csv.field_size_limit(MAX_LINE_CHARACTERS)


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it: a cell of several lines takes one row."""
    cells: list[str]
    stray_quote: bool = False

    @property
    def names(self) -> set[str]:
        return {keyword(cell) for cell in self.cells[:MAX_COLUMNS] if cell.strip()}


def delimited_records(text: IO[str]) -> Iterator[Record]:
    separator, _ = _likeliest(text)
    return grid_records(_split(lines_of(text), separator))


def plain_records(text: IO[str]) -> Iterator[Record]:
    """One prompt a line, unless it is a table: spreadsheets save those as .txt too."""
    if _is_table(text):
        return delimited_records(text)
    rows = filled(Row(at, [line.rstrip("\n")]) for at, line in enumerate(lines_of(text), 1))
    first = list(islice(rows, 1))
    name = first.pop().cells[0] if first and first[0].names <= TEXT_NAMES else "text"
    return (Record(row.number, {name: row.cells[0]}) for row in chain(first, rows))


def grid_records(grid: Iterable[Row], notes: Sequence[str] = ()) -> Iterator[Record]:
    """A record for each filled row beneath the header."""
    rows = filled(grid)
    if not (top := list(islice(rows, _HEADER_WITHIN))):
        return
    place = header_place(top)
    header, names = top[place].cells, column_names(top[place].cells)
    if place:
        notes = [*notes, f"The text above the header in row {top[place].number} was left out."]
    # A table that is copied from a chat or a README comes inside a Markdown code fence.
    is_fenced = any(map(_is_fence, top[:place]))
    for row in chain(top[place + 1 :], rows):
        if not (is_fenced and _is_fence(row)):
            cells = zip(names, header, chain(row.cells, [""] * len(names)), strict=False)
            fields = {name: cell for name, own, cell in cells if cell or own.strip()}
            problem = _TOO_WIDE if any(map(str.strip, row.cells[len(names) :])) else ""
            yield Record(row.number, fields, problem, tuple(notes), row.stray_quote)
            notes = ()


def header_place(rows: list[Row]) -> int:
    """Which of the filled rows names the columns. Titles and notes may stand above it."""
    names = [row.names for row in rows[:_HEADER_WITHIN]]

    def could_be_header(place: int) -> bool:
        # In the midst of a table, a familiar word is a value, such as the category "question".
        return (
            place == 0
            or names[place] == {"prompt"}
            or rows[place].number > rows[place - 1].number + 1
            or len(names[place]) > max(map(len, names[:place]))
            or len(names[place] & KNOWN_NAMES) > max(1, len(names[place]) / 2)
        )

    return max(
        filter(could_be_header, range(len(names))),
        key=lambda place: (bool(names[place] & _HEADINGS), len(names[place]) > 1),
    )


def column_names(header: Sequence[str]) -> list[str]:
    require_within(len(header), MAX_COLUMNS, "columns")
    names = [name.strip() or f"column_{place}" for place, name in enumerate(header, 1)]
    if repeated := [name for name, times in Counter(names).items() if times > 1]:
        raise ExplorerError(f"two columns are named {repeated[0][:40]!r}. Rename one.")
    return names


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row.cells)))


def _is_table(text: IO[str]) -> bool:
    separator, top = _likeliest(text)
    if not top or len((header := top[place := header_place(top)]).names) < 2:
        return False
    if len(header.names & KNOWN_NAMES) > (separator != "\t"):
        return True
    # Prose has a space after a comma or a semicolon, and a table has none.
    is_prose = separator in ",;" and f"{separator} " in _sample(text)[header.number - 1]
    stands_apart = place == 0 or header.number > top[place - 1].number + 1
    return _is_ruled(top[place:]) and not is_prose and (stands_apart or separator == "\t")


def _is_ruled(rows: list[Row]) -> bool:
    """Whether the first has several cells, and most of the others have as many."""
    header, *body = (len(row.cells) for row in rows)
    return header > 1 and body.count(header) > len(body) / 2


def _is_fence(row: Row) -> bool:
    return bool(_FENCE.fullmatch("".join(row.cells).strip()))


def _sample(text: IO[str]) -> list[str]:
    lines = text.read(_SAMPLE_CHARACTERS).split("\n")
    text.seek(0)
    return [f"{line}\n" for line in lines]


def _likeliest(text: IO[str]) -> tuple[str, list[Row]]:
    """The separator that gives the likeliest header, and the first rows as it splits them."""
    lines = _sample(text)
    tops = {one: list(islice(filled(_split(lines, one)), _HEADER_WITHIN)) for one in _SEPARATORS}

    def likeness(top: list[Row]) -> tuple[int, ...]:
        if not top:
            return ()
        header = top[place := header_place(top)]
        is_named = bool(header.names & _HEADINGS)
        width = len(header.names), len(header.cells)
        return is_named, -header.number * is_named, _is_ruled(top[place:]), *width

    return max(tops.items(), key=lambda pair: likeness(pair[1]))


def _split(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """As `csv` splits them. Where a quotation mark encloses no cell, its line is split as it is."""
    source, reread, width = iter(lines), 0, 0
    taken: list[str] = []
    returned: deque[str] = deque()

    def take() -> str:
        taken.append(returned.popleft() if returned else next(source, ""))
        return taken[-1]

    for number in count(1):
        taken.clear()
        reader = csv.reader(iter(take, ""), delimiter=separator, skipinitialspace=True, strict=True)
        with suppress(csv.Error):
            if (cells := next(reader, None)) is None:
                return
            if not (separator == "\t" and _are_whole_rows(taken, width)):
                width = len(cells) or width
                yield Row(number, cells)
                continue
        if (reread := reread + len(taken)) > MAX_LINES + 10 * number:
            raise ExplorerError(f"row {number} is one of many with an unclosed quotation mark.")
        returned.extendleft(filter(None, taken[:0:-1]))
        yield Row(number, taken[0].rstrip("\n").split(separator), stray_quote=True)


def _are_whole_rows(lines: list[str], width: int) -> bool:
    """Many programs write TSV without quoting, so two stray marks can seem to enclose rows."""
    tabs = {line.count("\t") if line[0] != "\t" else 0 for line in lines if line.strip("\n")}
    return len(lines) > 1 and width > 1 and tabs == {width - 1}
