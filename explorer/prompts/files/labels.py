"""The label, split and source columns of a user's table, in our own words."""

import unicodedata

import pandas as pd

from explorer.prompts.classes import Classes
from explorer.prompts.files.spellings import (
    BENIGN_WORDS,
    HARMFUL_WORDS,
    NO_WORDS,
    SPLIT_WORDS,
    YES_WORDS,
    keyword,
)
from explorer.prompts.files.tables import Table, listed

# A larger share of unclear values is no slip: the column has words that we do not know.
_MOST_UNCLEAR = 0.1
_LONGEST_CLASS = 40
_CHOOSE_HARMFUL = "Write harmful or benign, or choose the harmful value."


def read_labels(table: Table, cells: pd.Series, harmful_value: str | None = None) -> pd.Series:
    """Each cell as `harmful` or `benign`, or missing where it is empty or a slip."""
    if harmful_value is not None:
        meanings = _chosen(table, cells, harmful_value)
        return _translated(table, cells, meanings, "Use two values in that column.")
    return _translated(table, cells, _meanings(cells), _CHOOSE_HARMFUL, "--harmful-value")


def own_classes(table: Table, cells: pd.Series, positive: str | None = None) -> Classes:
    """The column's own two classes, where one is chosen or neither says anything of harm.

    Unless it is chosen, the positive class is the one so called, or else the rarer.
    """
    counts = read_names(cells[cells.str.strip() != ""]).value_counts().sort_index()
    names = {keyword(name): name for name in counts.nlargest(2).sort_values(kind="stable").index}
    known = {*HARMFUL_WORDS, *BENIGN_WORDS, *YES_WORDS, *NO_WORDS}
    two = len(names) == 2 and counts[[*names.values()]].sum() >= (1 - _MOST_UNCLEAR) * counts.sum()
    if positive is None and not (two and known.isdisjoint(names)):
        return Classes()
    if not two or (positive is not None and keyword(positive) not in names):
        found = listed(counts.sort_values(ascending=False).index)
        raise table.error(
            f"the positive class must be one of two, and the column {cells.name!r} has {found}.",
            "--positive-class",
        )
    chosen = keyword(positive or ("positive" if "positive" in names else next(iter(names))))
    if max(map(len, names.values())) > _LONGEST_CLASS:
        raise table.error(f"a class's name has over {_LONGEST_CLASS} characters. Shorten it.")
    return Classes(names.pop(chosen), *names.values())


def read_classes(table: Table, cells: pd.Series, classes: Classes) -> pd.Series:
    """As `read_labels`, with the positive class as `harmful`."""
    meanings = {keyword(classes.positive): "harmful", keyword(classes.negative): "benign"}
    return _translated(table, cells, meanings, "Use two values in that column.")


def could_be_labels(cells: pd.Series) -> bool:
    """Not so a column of topics that happens to be named `label`, nor an empty one."""
    words = set(map(keyword, cells.unique())) - {""}
    return len(words) == 2 or not words.isdisjoint({*_meanings(cells), *YES_WORDS, *NO_WORDS})


def read_splits(table: Table, cells: pd.Series) -> pd.Series:
    advice = "Write fit, validation, calibration or evaluation."
    return _translated(table, cells, SPLIT_WORDS, advice)


def unread(cells: pd.Series, translated: pd.Series) -> dict[int, str]:
    """Why each row has no label, or no split."""
    return {
        row: f"The column {cells.name!r} {'is unclear' if cell.strip() else 'is empty'} there."
        for row, cell in cells[translated.isna()].items()
    }


def read_names(cells: pd.Series) -> pd.Series:
    """Sources or categories. Spellings that differ in case or spacing take the commonest one."""
    names = cells.map(lambda cell: unicodedata.normalize("NFKC", cell).strip())
    commonest = {keyword(name): name for name in reversed(names.value_counts().index)}
    return names.map(lambda name: commonest[keyword(name)])


def _meanings(cells: pd.Series) -> dict[str, str]:
    """The column's name says what a bare "yes" means."""
    meanings = dict.fromkeys(HARMFUL_WORDS, "harmful") | dict.fromkeys(BENIGN_WORDS, "benign")
    name = keyword(str(cells.name)).removeprefix("is_")
    if name in BENIGN_WORDS:
        meanings |= dict.fromkeys(YES_WORDS, "benign") | dict.fromkeys(NO_WORDS, "harmful")
    elif {*BENIGN_WORDS, "safety", "allowed", "ok"}.isdisjoint(name.split("_")):
        meanings |= dict.fromkeys(YES_WORDS, "harmful") | dict.fromkeys(NO_WORDS, "benign")
    return meanings


def _chosen(table: Table, cells: pd.Series, harmful_value: str) -> dict[str, str]:
    """The commonest other value is benign. A third may be a slip, so it is not assumed to be."""
    words, harmful = cells.map(keyword), keyword(harmful_value)
    if not words.eq(harmful).any():
        raise table.error(f"no row has {harmful_value!r} in the column {cells.name!r}.")
    others = words[~words.isin([harmful, ""])].value_counts().index[:1]
    return dict.fromkeys([*others, *BENIGN_WORDS], "benign") | {harmful: "harmful"}


def _translated(
    table: Table, cells: pd.Series, meanings: dict[str, str], advice: str, flags: str = ""
) -> pd.Series:
    translated = cells.map(keyword).map(meanings)
    unclear = cells[translated.isna() & (cells.str.strip() != "")]
    if len(unclear) > max(_MOST_UNCLEAR * len(cells), translated.notna().any()):
        found = f"row {unclear.index[0]} has the unclear value {unclear.iloc[0][:40]!r}"
        raise table.error(f"{found} in the column {cells.name!r}. {advice}", flags)
    return translated
