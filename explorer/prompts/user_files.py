"""A user's own prompts: as a list to score, or as a suite."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.checks import unseen_characters, warnings_about
from explorer.prompts.labels import read_labels, read_names, read_splits
from explorer.prompts.spellings import BENIGN_WORDS, COLUMN_NAMES, HARMFUL_WORDS, keyword
from explorer.prompts.suite import LABELS, Suite, folded, shuffle_key, suite_table
from explorer.prompts.tables import read_table
from explorer.prompts.text import normalise, problem_with

_VALIDATION_SHARE, _EVALUATION_SHARE = 0.2, 0.3
# A 1% false-alarm rate can be promised from 299 benign prompts.
_CALIBRATION_SIZE = 300


@dataclass(frozen=True)
class Columns:
    """Which column has each role, and which label means harmful. What is None is guessed.

    An empty `source` or `split` means that the file's column of that name is to be ignored.
    """

    text: str | None = None
    label: str | None = None
    source: str | None = None
    split: str | None = None
    harmful_value: str | None = None


def guess_columns(table: pd.DataFrame) -> Columns:
    """The roles that a table from `read_table` makes plain; None where it does not."""
    candidates = {role: _candidates(table, role) for role in COLUMN_NAMES}
    return Columns(**{role: names[0] for role, names in candidates.items() if len(names) == 1})


def read_prompts(path: str | Path, columns: Columns | None = None) -> list[str]:
    """A file's prompts as they were written, in order."""
    table = read_table(path)
    with _naming(path):
        prompts = _texts(table, columns or Columns())
    for note in (*table.attrs["notes"], *unseen_characters(prompts)):
        logging.getLogger(__name__).warning("%s: %s", Path(path).name, note)
    return prompts.tolist()


def suite_from_file(path: str | Path, columns: Columns | None = None) -> Suite:
    """Every row of a file, in order, with the file's own splits or else seeded ones."""
    table, columns = read_table(path), columns or Columns()
    notes = list(table.attrs["notes"])
    with _naming(path):
        original = _texts(table, columns)
        label = read_labels(_required(table, "label", columns.label), columns.harmful_value)
        prompts = pd.DataFrame({"text": original.map(normalise), "original": original})
        prompts = prompts.assign(label=label, source=label, row=range(len(table)), category="")
        if (sources := _optional(table, "source", columns.source)) is not None:
            prompts["source"] = read_names(sources).replace("", None).fillna(label)
        if "category" in table and not table["category"].equals(original):
            prompts["category"] = read_names(table["category"])
        splits = _optional(table, "split", columns.split)
        prompts["split"] = _seeded_splits(prompts) if splits is None else read_splits(splits)

    if splits is not None and "validation" not in set(prompts["split"]):
        fit = prompts[prompts["split"] == "fit"]
        prompts.loc[fit.index, "split"] = _seeded_splits(fit, only_validation=True)
        notes.append("The file has no validation split, so a fifth of its fit rows make one.")
    warnings = (*notes, *unseen_characters(original), *warnings_about(prompts))
    return Suite(Path(path).name, suite_table(prompts), warnings)


def _seeded_splits(prompts: pd.DataFrame, only_validation: bool = False) -> pd.Series:
    """Split each label alike, whatever the rows' order. Repeats of a prompt stay together."""
    texts = folded(prompts)
    label_of = prompts["label"].groupby(texts).min()
    split_of: dict[str, str] = {}
    for label in LABELS:
        group = sorted(label_of.index[label_of == label], key=shuffle_key)
        calibrates = label == "benign" and len(group) >= 2 * _CALIBRATION_SIZE
        places = ["calibration"] * _CALIBRATION_SIZE if calibrates and not only_validation else []
        rest = len(group) - len(places)
        places += ["validation"] * round(_VALIDATION_SHARE * rest)
        places += ["evaluation"] * (0 if only_validation else round(_EVALUATION_SHARE * rest))
        places += ["fit"] * (len(group) - len(places))
        split_of.update(zip(group, places, strict=True))
    return texts.map(split_of)


def _texts(table: pd.DataFrame, columns: Columns) -> pd.Series:
    texts = _required(table, "text", columns.text)
    if texts.name in table.attrs["nested"]:
        raise ExplorerError(
            f"the column {texts.name!r} holds lists or objects. Give each prompt as plain text."
        )
    for row, text in texts.items():
        if problem := problem_with(text):
            raise ExplorerError(f"the prompt in row {row} {problem}, or remove the row.")
    return texts


def _required(table: pd.DataFrame, role: str, chosen: str | None) -> pd.Series:
    column = _optional(table, role, chosen or None)
    if column is None:
        raise ExplorerError(
            f"no {role} column was found among {_listed(list(table))}. Head one {role!r} "
            f"(adding a header row if there is none), or name it (--{role}-column)."
        )
    return column


def _optional(table: pd.DataFrame, role: str, chosen: str | None) -> pd.Series | None:
    if chosen:
        if keyword(chosen) not in table:
            raise ExplorerError(f"there is no column {chosen!r} among {_listed(list(table))}.")
        return table[keyword(chosen)]
    names = _candidates(table, role) if chosen is None else []
    if len(names) > 1:
        raise ExplorerError(
            f"the {role} could be in any of {_listed(names)}. Name one (--{role}-column)."
        )
    return table[names[0]] if names else None


def _candidates(table: pd.DataFrame, role: str) -> list[str]:
    for group in COLUMN_NAMES[role]:
        if names := [name for name in table if name in group]:
            return names
    return [name for name in table if role == "label" and _spells_labels(table[name])]


def _spells_labels(cells: pd.Series) -> bool:
    return all(keyword(cell) in HARMFUL_WORDS | BENIGN_WORDS for cell in cells.unique())


def _listed(names: list[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:12]) + (", ..." if len(names) > 12 else "")


@contextmanager
def _naming(path: str | Path) -> Iterator[None]:
    try:
        yield
    except ExplorerError as error:
        raise ExplorerError(f"{Path(path).name}: {error}") from error
