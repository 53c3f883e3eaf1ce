"""What a suite's two classes are called.

Code and stored labels always say `harmful` for the class that scores high, and `benign` for the
other. Whatever is shown or exported goes through `Classes`, which puts the user's own names there.
"""

import re
from dataclasses import dataclass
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

    @classmethod
    def in_settings(cls, settings: dict[str, Any]) -> "Classes":
        return cls(*map(str, settings.get(SETTING, ())[:2]))

    @property
    def are_own(self) -> bool:
        return self != Classes()

    def as_setting(self) -> dict[str, Any]:
        return {SETTING: [self.positive, self.negative]} if self.are_own else {}

    def say(self, text: str) -> str:
        """A sentence of ours, about these classes."""
        return _OUR_WORDS.sub(self._name, text) if self.are_own else text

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
        names = {"harmful": self.positive, "benign": self.negative, "harm": f"“{self.positive}”"}
        name = names[word[0].lower()]
        return name[:1].upper() + name[1:] if word[0][0].isupper() else name
