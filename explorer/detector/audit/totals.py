"""What an audit found: counts by role, by category and by a column, and the turns to read."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from explorer.detector.audit.results import TURNS, Result, own_names
from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import ROLES
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.files.tables import ROWS_NAMED, rows_named

MOST_TURNS = 1000
COUNTS = ("rows", "flagged", "not_read", "turns_judged", "turns_flagged")
_CONTEXT, _MOST_NOTES = 600, 10
_AGAIN = " Later rows have more of this."


class FlaggedTurn(NamedTuple):
    """`passage` is its highest-scoring part. The text `before` and `after` it may be abridged."""

    score: float
    row: int
    turn: int
    role: str
    categories: tuple[str, ...]
    group: str
    before: str
    passage: str
    after: str


@dataclass(slots=True)
class Tally:
    """`flagged` rows include those `not_read`, wholly or in part. `categories` count turns."""

    rows: int = 0
    flagged: int = 0
    not_read: int = 0
    turns_judged: int = 0
    turns_flagged: int = 0
    categories: Counter[str] = field(default_factory=Counter)

    def add(self, result: Result, turns: list[dict[str, Any]]) -> None:
        self.rows += 1
        self.flagged += result["flagged"]
        self.not_read += result["flagged"] and result["not_scored"] is not None
        for turn in turns:
            self.add_turn(turn)

    def add_turn(self, turn: dict[str, Any]) -> None:
        self.turns_judged += 1
        if turn["flagged"]:
            self.turns_flagged += 1
            self.categories.update(turn["categories"])

    def record(self) -> dict[str, Any]:
        named = ", ".join(f"{name} {count:,}" for name, count in self.categories.most_common())
        return {name: getattr(self, name) for name in COUNTS} | {"categories": named or None}


class Totals:
    """`add` each result of a file, of which `file` may be one batch. `by` is one of its columns.

    It holds a tally for each value of that column, and nothing else that grows with the file.
    """

    def __init__(self, file: PromptFile, by: str | None = None) -> None:
        self.name = file.table.name
        self.by = str(file.table.column(by, flags="--by").name) if by else None
        self.all, self.promised = Tally(), 0
        self._by_name = own_names(file).get(self.by or "")
        self._roles: dict[str, Tally] = defaultdict(Tally)
        self._groups: dict[str, Tally] = defaultdict(Tally)
        self._highest: list[tuple[float, int, FlaggedTurn]] = []
        self._weak, self._unread = _Rows(), defaultdict[str, _Rows](_Rows)
        self._notes: dict[str, str] = {}

    def add(self, result: Result) -> None:
        row, turns, group = result["row"], result[TURNS], self.group_of(result)
        self.all.add(result, turns)
        self.promised += result["calibrated"]
        if self.by:
            self._groups[group].add(result, turns)
        if result["weak_language"]:
            self._weak.add(row)
        if why := result["not_scored"]:
            has_room = why in self._unread or len(self._unread) < _MOST_NOTES
            self._unread[why if has_room else "Each row's result says why."].add(row)
        for turn in turns:
            self._roles[turn["role"]].add_turn(turn)
            if turn["flagged"]:
                keep = heapq.heappush if len(self._highest) < MOST_TURNS else heapq.heappushpop
                keep(self._highest, (turn["score"], -row, _excerpt(row, group, turn)))

    def add_notes(self, notes: Iterable[str]) -> None:
        """On how a batch was read. Those that differ only in their numbers are said once."""
        for note in notes:
            kind = "".join(filter(str.isalpha, note))
            if (first := self._notes.setdefault(kind, note)) != note:
                self._notes[kind] = first.removesuffix(_AGAIN) + _AGAIN

    def group_of(self, result: Result) -> str:
        return result[self._by_name] if self._by_name else ""

    def require_scored(self) -> None:
        if not self.all.turns_judged:
            reason = next(iter(self._unread), "")
            raise ExplorerError(f"{self.name}: no row could be scored. {reason}")

    def headline(self) -> str:
        one = self.all
        return (
            f"Flagged: {one.flagged:,} of {one.rows:,} rows, and {one.turns_flagged:,} of "
            f"{one.turns_judged:,} judged turns. Rows not read in full: {one.not_read:,}."
        )

    def coverage(self) -> str:
        """To follow the threshold's promise."""
        return f"Rows with a calibrated verdict: {self.promised:,} of {self.all.rows:,}."

    def warnings(self) -> list[str]:
        weak = f"Weak language: {self._weak}. The detector misses most harm in such a language."
        unread = (f"Not scored: {rows}. {why}" for why, rows in self._unread.items())
        return [*self._notes.values(), *unread, *[weak] * bool(self._weak.count)]

    def flagged_turns(self) -> list[FlaggedTurn]:
        """The highest-scoring `MOST_TURNS`, the highest first."""
        return [turn for *_, turn in sorted(self._highest, reverse=True)]

    def by_role(self) -> pd.DataFrame:
        rows = [{"role": one} | self._roles[one].record() for one in ROLES if one in self._roles]
        return pd.DataFrame(rows, columns=["role", "turns_judged", "turns_flagged", "categories"])

    def by_category(self) -> pd.DataFrame:
        """A turn counts under each of its categories."""
        counts = self.all.categories.most_common()
        return pd.DataFrame(counts, columns=["category", "turns_flagged"])

    def by_group(self, most: int | None = None) -> pd.DataFrame:
        """The column's `value`s, with the most flagged rows first."""
        ranked = sorted(self._groups.items(), key=lambda one: (-one[1].flagged, -one[1].rows))
        rows = [{"value": value} | tally.record() for value, tally in ranked[:most]]
        return pd.DataFrame(rows, columns=["value", *COUNTS, "categories"])

    @property
    def groups(self) -> int:
        return len(self._groups)

    def table(self) -> pd.DataFrame:
        """Every total. `by` is `all`, `role`, `category`, or `column` for the file's own."""
        parts = {
            "all": pd.DataFrame([{"value": None} | self.all.record()]),
            "role": self.by_role().rename(columns={"role": "value"}),
            "category": self.by_category().rename(columns={"category": "value"}),
            "column": self.by_group(),
        }
        rows = [{"by": by} | one for by, part in parts.items() for one in part.to_dict("records")]
        return pd.DataFrame(rows).astype(dict.fromkeys(COUNTS, "Int64"))


@dataclass
class _Rows:
    """How many there are, and the first few."""

    count: int = 0
    first: list[int] = field(default_factory=list)

    def add(self, row: int) -> None:
        self.count, self.first = self.count + 1, [*self.first, row][:ROWS_NAMED]

    def __str__(self) -> str:
        return rows_named(self.first, self.count)


def _excerpt(row: int, group: str, turn: dict[str, Any]) -> FlaggedTurn:
    text, start, stop = turn["text"], turn["start"], turn["stop"]
    before = "… " * (start > _CONTEXT) + text[max(0, start - _CONTEXT) : start]
    after = text[stop : stop + _CONTEXT] + " …" * (len(text) > stop + _CONTEXT)
    place = row, turn["turn"], turn["role"], tuple(turn["categories"]), group
    return FlaggedTurn(turn["score"], *place, before, text[start:stop], after)
