"""Finding the table in a grid of cells: its separator, its header, and the rows beneath."""

import csv
import io
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from explorer.errors import ExplorerError
from explorer.prompts.spellings import KNOWN_NAMES, keyword

# A row's number as an editor or a spreadsheet shows it, and its cells.
Row = tuple[int, list[str]]

HEADER_WITHIN, MAX_COLUMNS = 20, 200
_SAMPLE_CHARACTERS = 100_000
# The first occurs in no text. It wins ties, so a file of one column keeps its commas.
_SEPARATORS = ("\x1f", ",", "\t", ";", "|")


def delimited_rows(text: str) -> Iterator[Row]:
    """The rows of CSV-like text, split by the separator that gives the likeliest header."""

    def likeness(separator: str) -> tuple[float, ...]:
        top = _top(_rows(text[:_SAMPLE_CHARACTERS], separator, strict=False))
        if not top:
            return ()
        line, header = top[header_place(top)]
        names = known_names(header)
        return names, -line if names else 0, _filled(header), len(header)

    return _rows(text, max(_SEPARATORS, key=likeness), strict=True)


def header_place(top: list[Row]) -> int:
    """Which of the first filled rows names the columns. Titles and notes may stand above it."""
    widths = [_filled(cells) for _, cells in top]
    names = [known_names(cells) for _, cells in top]
    best = max(range(len(top)), key=lambda place: (names[place], widths[place]))
    # A lone familiar word in the midst of a table is a value, such as the category "question".
    amid = (
        best > 0 and top[best - 1][0] == top[best][0] - 1 and 1 < widths[best] <= widths[best - 1]
    )
    if names[best] > amid:
        return best
    usual = Counter(widths).most_common(1)[0][0]
    return next(place for place, width in enumerate(widths) if width >= min(usual, 2))


def known_names(cells: list[str]) -> float:
    """How many cells are familiar column names. "Prompts" counts half: it is as often a title."""
    names = {keyword(cell) for cell in cells[:MAX_COLUMNS]} & KNOWN_NAMES
    return sum(0.5 if name.endswith("s") else 1 for name in names)


def filled_rows(rows: Iterable[Row]) -> Iterator[Row]:
    return (row for row in rows if any(map(str.strip, row[1])))


def _top(rows: Iterable[Row]) -> list[Row]:
    return list(islice(filled_rows(rows), HEADER_WITHIN))


def _filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells[:MAX_COLUMNS])


def _rows(text: str, separator: str, strict: bool) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise ExplorerError(
                f"row {line} has a quotation mark that is unclosed or out of place, or a cell over "
                'the length limit. Put the whole cell in quotes, and write " inside it as "".'
            ) from error
