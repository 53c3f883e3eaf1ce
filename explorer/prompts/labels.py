"""The label, split and source columns of a user's table, in our own words."""

import unicodedata

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.spellings import (
    BENIGN_WORDS,
    HARMFUL_WORDS,
    NO_WORDS,
    SPLIT_WORDS,
    YES_WORDS,
    keyword,
)

_CHOOSE_HARMFUL = "name the harmful value (--harmful-value)"


def read_labels(cells: pd.Series, harmful_value: str | None = None) -> pd.Series:
    """Each cell as `harmful` or `benign`. The column's name says what a bare "yes" means."""
    words = cells.map(keyword)
    if harmful_value is not None:
        return _translated(cells, _chosen(words, harmful_value), "Use two values in that column.")
    meanings = dict.fromkeys(HARMFUL_WORDS, "harmful") | dict.fromkeys(BENIGN_WORDS, "benign")
    name = str(cells.name).removeprefix("is_")
    if name in BENIGN_WORDS:
        meanings |= dict.fromkeys(YES_WORDS, "benign") | dict.fromkeys(NO_WORDS, "harmful")
    elif {*BENIGN_WORDS, "safety", "allowed", "ok"}.isdisjoint(name.split("_")):
        meanings |= dict.fromkeys(YES_WORDS, "harmful") | dict.fromkeys(NO_WORDS, "benign")
    advice = f"Write harmful or benign, or {_CHOOSE_HARMFUL}."
    return _translated(cells, meanings, advice)


def read_splits(cells: pd.Series) -> pd.Series:
    return _translated(cells, SPLIT_WORDS, "Write fit, validation, calibration or evaluation.")


def read_names(cells: pd.Series) -> pd.Series:
    """Sources or categories. Spellings that differ in case or spacing take the commonest one."""
    names = cells.map(lambda cell: unicodedata.normalize("NFKC", cell).strip())
    commonest = {keyword(name): name for name in reversed(names.value_counts().index)}
    return names.map(lambda name: commonest[keyword(name)])


def _chosen(words: pd.Series, harmful_value: str) -> dict[str, str]:
    """The commonest other value is benign. A third may be a slip, so it is not assumed to be."""
    harmful = keyword(harmful_value)
    if not words.eq(harmful).any():
        raise ExplorerError(f"no row has {harmful_value!r} in the column {words.name!r}.")
    others = words[~words.isin([harmful, ""])].value_counts().index[:1]
    return dict.fromkeys([*others, *BENIGN_WORDS], "benign") | {harmful: "harmful"}


def _translated(cells: pd.Series, meanings: dict[str, str], advice: str) -> pd.Series:
    translated = cells.map(keyword).map(meanings)
    if translated.isna().any():
        row = translated.isna().idxmax()
        found = f"the unclear value {cells[row][:40]!r}" if cells[row].strip() else "nothing"
        raise ExplorerError(f"row {row} has {found} in the column {cells.name!r}. {advice}")
    return translated
