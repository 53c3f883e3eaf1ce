"""A user's own labelled prompts as a suite."""

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.classes import Classes
from explorer.prompts.files.columns import optional_column, required_column
from explorer.prompts.files.labels import (
    own_classes,
    read_classes,
    read_labels,
    read_splits,
    unread,
)
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.suites.checks import warnings_about
from explorer.prompts.suites.suite import LABELS, Suite, folded, shuffle_key, suite_table
from explorer.prompts.text import normalise

_VALIDATION_SHARE, _EVALUATION_SHARE = 0.2, 0.3
# A 1% false-alarm rate can be promised from 299 benign prompts.
_CALIBRATION_SIZE = 300


def suite_from_file(file: PromptFile) -> Suite:
    """A file's labelled rows, in order, with the file's own splits or else seeded ones."""
    table, columns = file.table, file.columns
    label_cells = required_column(table, "label", columns.label)
    classes = _classes(file, label_cells)
    label = (
        read_classes(table, label_cells, classes)
        if classes.are_own
        else read_labels(table, label_cells, columns.harmful_value)
    )
    class_names = label.map(classes.name, na_action="ignore")
    prompts = pd.DataFrame({"text": file.texts.map(normalise), "original": file.texts})
    prompts = prompts.assign(label=label, row=range(len(prompts)), category=file.categories())
    sources = file.sources()
    prompts["source"] = sources.where(sources != "", class_names)
    left_out = unread(label_cells, label)
    if (splits := optional_column(table, "split", columns.split)) is not None:
        prompts["split"] = read_splits(table, splits)
        left_out |= unread(splits, prompts["split"])

    file = file.needing_text().without(left_out)
    prompts, notes = prompts.loc[file.texts.index], list(file.notes)
    if prompts.empty:
        raise table.error(f"no row can be used. {notes[-1]}")
    if splits is None:
        prompts["split"] = _seeded_splits(prompts)
    elif "validation" not in set(prompts["split"]):
        fit = prompts[prompts["split"] == "fit"]
        prompts.loc[fit.index, "split"] = _seeded_splits(fit, only_validation=True)
        notes.append("The file has no validation split, so a fifth of its fit rows make one.")
    if any(len(conversation.turns) > 1 for conversation in file.conversations.values()):
        notes.append("A suite holds only each row's last user turn, and leaves responses out.")
    if classes.are_own and columns.positive_class is None:
        notes.append(
            f"The classes are {classes.positive!r}, which scores high, and {classes.negative!r}. "
            "Choose the positive class to swap them, or the harmful value if one means harmful."
        )
    notes += warnings_about(prompts, classes)
    return Suite(table.name, suite_table(prompts), tuple(notes), classes)


def _classes(file: PromptFile, cells: pd.Series) -> Classes:
    positive = file.columns.positive_class
    if file.columns.harmful_value is None:
        return own_classes(file.table, cells, positive)
    if positive is not None:
        raise ExplorerError("Choose the harmful value or the positive class, not both.")
    return Classes()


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
