"""What a suite's two classes are called.

Code and stored labels always say `harmful` for the class that scores high, and `benign` for the
other. Whatever is shown or exported goes through `Classes`, which puts the user's own names there.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SETTING = "classes"
# Whole words, and not parts of a name such as `harm-explorer` or `harmful.csv`.
_OUR_WORDS = re.compile(r"(?<![\w/-])(harmful|benign|harm)(?![\w/-]|\.\w)", re.IGNORECASE)
_IN_A_COLUMN_NAME = re.compile(r"(?<![A-Za-z])(harmful|benign)(?![A-Za-z])", re.IGNORECASE)
_USERS_OWN_COLUMNS = {
    "text",
    "original",
    "prompt",
    "token",
    "tokens",
    "source",
    "category",
    "model",
    "suite",
}


@dataclass(frozen=True)
class Classes:
    positive: str = "harmful"
    negative: str = "benign"
    kept: tuple[str, ...] = field(default=(), compare=False)
    """The user's other names that hold one of our words, such as the category "self harm"."""

    @classmethod
    def in_settings(cls, settings: dict[str, Any]) -> "Classes":
        if len(names := [*map(str, settings.get(SETTING, ()))]) < 2:
            return cls()
        return cls(names[0], names[1]).keeping(names[2:])

    def keeping(self, names: Iterable[str]) -> "Classes":
        kept = {
            name for name in names if _OUR_WORDS.search(name) and not _OUR_WORDS.fullmatch(name)
        }
        return replace(self, kept=tuple(sorted(kept, reverse=True)))

    def escaped(self, escape: Callable[[str], str]) -> "Classes":
        """For rewording markup, in which the names must stay text."""
        return Classes(escape(self.positive), escape(self.negative), (*map(escape, self.kept),))

    @property
    def are_own(self) -> bool:
        return self != Classes()

    def as_setting(self) -> dict[str, Any]:
        return {SETTING: [self.positive, self.negative, *self.kept]} if self.are_own else {}

    def say(self, text: str) -> str:
        """A sentence of ours, about these classes."""
        if not self.are_own:
            return text
        kept = "".join(f"{re.escape(name)}|" for name in self.kept)
        return re.sub(kept + _OUR_WORDS.pattern, self._name, text, flags=re.IGNORECASE)

    def named(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """A table of ours with these names in its headings and cells. Users' text is kept."""
        if not self.are_own:
            return rows
        if "label" in rows:  # it says all that the boolean does
            rows = rows.drop(columns="harmful", errors="ignore")
        rows = rows.copy()
        for name, cells in rows.items():
            if str(name).lower() not in _USERS_OWN_COLUMNS and cells.dtype.kind == "O":
                rows[name] = cells.map(
                    lambda cell: self.say(cell) if isinstance(cell, str) else cell
                )
        return rows.rename(columns=lambda name: self._heading(name, rows.columns))

    def _heading(self, name: object, taken: "pd.Index") -> object:
        if not isinstance(name, str) or (new := _IN_A_COLUMN_NAME.sub(self._name, name)) == name:
            return name
        return f"{new} class" if new in taken else new

    def _name(self, word: re.Match[str]) -> str:
        if word[1] is None:
            return word[0]
        names = {"harmful": self.positive, "benign": self.negative, "harm": f"“{self.positive}”"}
        name = names[word[0].lower()]
        return name[:1].upper() + name[1:] if word[0][0].isupper() else name
