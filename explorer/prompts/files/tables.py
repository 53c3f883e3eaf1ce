"""A user's file as a table of text."""

import json
from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.files.spellings import keyword

ROWS_NAMED = 5


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    cells: pd.DataFrame
    """Text, under the file's own column names, indexed by the row number a spreadsheet shows."""
    notes: tuple[str, ...] = ()
    problems: Mapping[int, str] = field(default_factory=dict)
    """Why each damaged row could not be read. Such a row is in `cells` too."""
    nested: Mapping[str, Container[int]] = field(default_factory=dict)
    """The columns that held lists or objects, which `cells` has as JSON, and in which rows."""
    rows_in_file: int = 0
    """Of the whole file, where this is one batch of it."""

    def find(self, *names: str) -> str | None:
        """The file's spelling of the first of these columns that it has, in any letter case."""
        spellings = {keyword(own): own for own in self.cells} | {own: own for own in self.cells}
        found = (spellings.get(name) or spellings.get(keyword(name)) for name in names)
        return next(filter(None, found), None)

    def column(self, *names: str, flags: str = "") -> pd.Series:
        """The cells of the first of these columns, one of which must be there."""
        if (own := self.find(*names)) is None:
            raise self.error(f"there is no column {names[0]!r} among {listed(self.cells)}.", flags)
        return self.cells[own]

    def with_results(self, results: pd.DataFrame, row: str = "row") -> pd.DataFrame:
        """The `row` number, the file's own columns, then `results`, which is indexed by row.

        Results keep their names. A column of the file that shares one, and holds something else,
        gains the prefix `file_`.
        """
        own, results = self.cells.loc[results.index], results.assign(**{row: results.index})
        same = (one for one in own if one in results and list(own[one]) == list(results[one]))
        own = own.rename(columns=self.names_beside(set(results).difference(same)))
        joined = pd.concat([results, own.drop(columns=results.columns, errors="ignore")], axis=1)
        return joined[list(dict.fromkeys([row, *own, *results]))].reset_index(drop=True)

    def names_beside(self, taken: Collection[str]) -> dict[str, str]:
        """A name for each column that is none of `taken`: its own, or that after `file_`."""
        names = {name: name for name in self.cells}
        for name in filter(taken.__contains__, names):
            names[name] = free_name(name, {*taken, *names, *names.values()})
        return names

    def error(self, message: str, flags: str = "") -> ExplorerError:
        return ExplorerError(f"{self.name}: {message}", flags=flags)


def free_name(name: str, taken: Container[str]) -> str:
    return free_name(f"file_{name}", taken) if name in taken else name


def as_cell(value: object) -> str:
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


def without_repeats(rows: pd.DataFrame, shown: Iterable[str], *results: str) -> list[str]:
    """The columns to show, once each, less any of these results that an earlier one holds."""
    kept: list[str] = []
    for name in dict.fromkeys(shown):
        if name not in results or not any(rows[name].equals(rows[other]) for other in kept):
            kept.append(name)
    return kept


def listed(names: Iterable[str]) -> str:
    shown = [repr(name[:40]) for name in names]
    return ", ".join(shown[:12]) + (", ..." if len(shown) > 12 else "")


def rows_named(numbers: list[int], count: int = 0) -> str:
    """As in "row 4", or "rows 2, 3, 5, 8, 9 and 70 more". With a `count`, the first few will do."""
    count = count or len(numbers)
    more = f" and {count - ROWS_NAMED:,} more" if count > ROWS_NAMED else ""
    return f"row{'s' * (count > 1)} {', '.join(map(str, numbers[:ROWS_NAMED]))}{more}"


def notes_on(outcome: str, reasons: Mapping[int, str]) -> tuple[str, ...]:
    """A note for each reason, as in "Left out: rows 4, 9. The prompt is empty."."""
    rows: dict[str, list[int]] = {}
    for number, reason in sorted(reasons.items()):
        rows.setdefault(reason, []).append(number)
    return tuple(f"{outcome}: {rows_named(numbers)}. {why}" for why, numbers in rows.items())
