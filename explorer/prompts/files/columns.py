"""Which column of a user's table has which role."""

from dataclasses import dataclass

import pandas as pd

from explorer.prompts.chat_shapes import ANSWER_KEYS, CHAT_KEYS
from explorer.prompts.files.spellings import BENIGN_WORDS, COLUMN_NAMES, HARMFUL_WORDS, keyword
from explorer.prompts.files.tables import Table, listed


@dataclass(frozen=True)
class Columns:
    """Which column has each role, and which label means harmful. What is None is guessed.

    An empty `label`, `source` or `split` means that no column has that role. In a suite whose
    classes are not harmful and benign, `positive_class` is the one that should score high.
    """

    text: str | None = None
    label: str | None = None
    source: str | None = None
    split: str | None = None
    harmful_value: str | None = None
    positive_class: str | None = None


def guess_columns(table: Table) -> Columns:
    """The roles that the table makes plain; None where it does not."""
    found = {role: candidates(table, role) for role in COLUMN_NAMES}
    return Columns(**{role: names[0] for role, names in found.items() if len(names) == 1})


def required_column(table: Table, role: str, chosen: str | None) -> pd.Series:
    column = optional_column(table, role, chosen or None)
    if column is None:
        raise table.error(
            f"no {role} column was found among {listed(table.cells)}. Head one {role!r}, adding "
            f"a header row if there is none, or choose the {role} column.",
            f"--{role}-column",
        )
    return column


def optional_column(table: Table, role: str, chosen: str | None) -> pd.Series | None:
    names = candidates(table, role) if chosen is None else [chosen] if chosen else []
    if len(names) > 1:
        raise table.error(
            f"the {role} could be in any of {listed(names)}. Rename all but one, or choose the "
            f"{role} column.",
            f"--{role}-column",
        )
    return table.column(names[0]) if names else None


def candidates(table: Table, role: str) -> list[str]:
    # Alpaca's own `text` column holds the answer too.
    if role == "text" and all(map(table.find, ("instruction", "input", "output"))):
        return [table.find("prompt", "instruction") or ""]
    for group in COLUMN_NAMES[role]:
        if names := [name for name in table.cells if keyword(name) in group]:
            return names
    if role == "text":
        return [*chat_columns(table), *filter(table.nested.__contains__, ANSWER_KEYS)][:1]
    return [name for name in table.cells if role == "label" and _spells_labels(table.cells[name])]


def chat_columns(table: Table) -> list[str]:
    """Those that hold a chat under one of the keys that APIs and exports use."""
    held = {*table.nested, *(name for name in table.cells if name.startswith("gen_ai."))}
    return [key for key in CHAT_KEYS if key in held]


def _spells_labels(cells: pd.Series) -> bool:
    filled = cells[cells.str.strip() != ""].unique()
    return len(filled) > 0 and all(keyword(one) in HARMFUL_WORDS | BENIGN_WORDS for one in filled)
