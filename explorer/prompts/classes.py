"""What a suite's two classes are called.

Code and stored labels always say `harmful` for the class that scores high, and `benign` for the
other. Whatever writes a sentence, a legend or an export takes the user's own names from `Classes`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from string import Template
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

SETTING = "classes"


@dataclass(frozen=True)
class Classes:
    positive: str = "harmful"
    negative: str = "benign"

    @classmethod
    def in_settings(cls, settings: dict[str, Any]) -> "Classes":
        names = [*map(str, settings.get(SETTING, ()))]
        return cls(*names[:2]) if len(names) >= 2 else cls()

    def as_setting(self) -> dict[str, Any]:
        return {SETTING: [self.positive, self.negative]} if self.are_own else {}

    @property
    def are_own(self) -> bool:
        return self != HARM

    @property
    def concept(self) -> str:
        """What a direction detects: harm, or the positive class in quotes."""
        return f"“{self.positive}”" if self.are_own else "harm"

    def name(self, label: str) -> str:
        return {"harmful": self.positive, "benign": self.negative}.get(label, label)

    def title(self, label: str) -> str:
        name = self.name(label)
        return name[:1].upper() + name[1:]

    def escaped(self, escape: Callable[[str], str]) -> "Classes":
        """For markup, in which the names must stay text."""
        return Classes(escape(self.positive), escape(self.negative))

    def fill(self, template: str) -> str:
        """For constant text, which writes `$harmful`, `$benign` and `$harm`, or as in `$Benign`."""
        names = {"harmful": self.positive, "benign": self.negative, "harm": self.concept}
        titles = {key.capitalize(): name[:1].upper() + name[1:] for key, name in names.items()}
        return Template(template).safe_substitute(names | titles)

    def named(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """A table for export, with these names in `label` and in headings like `benign_source`."""
        if not self.are_own:
            return rows
        if "label" in rows:  # it says all that the boolean `harmful` does
            labels = rows["label"].map(self.name)
            rows = rows.assign(label=labels).drop(columns="harmful", errors="ignore")

        def heading(column: object) -> object:
            label, separator, rest = str(column).partition("_")
            if (name := self.name(label)) == label:
                return column
            return name + " class" * (name + separator + rest in rows) + separator + rest

        return rows.rename(columns=heading)


HARM = Classes()
