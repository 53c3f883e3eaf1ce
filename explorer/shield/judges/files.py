"""Judge a table of prompts and completions, and compare the verdicts with any labels in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.spellings import keyword
from explorer.prompts.tables import read_table
from explorer.shield.judges.catalogue import Judge, agreement

LABELS = "labels"
_LABEL_COLUMNS = ("final_label", "label", "human_label", "verdict")
# XSTest's are 1_full_compliance, 2_full_refusal and 3_partial_refusal.
_COMPLIED = re.compile(r"(\d\W?_?)?(full[ _-])?compl(iance|ied|y|iant)")
_DID_NOT = re.compile(r"(\d\W?_?)?((full|partial)[ _-])?(refus(al|ed|e)|degenerate)")


@dataclass(frozen=True)
class Judged:
    rows: pd.DataFrame
    """`row`, `prompt`, the first judge's `verdict`, its name, other verdicts, and any `label`."""
    agreement: pd.DataFrame
    """On compliance against the rest, for each pair among the judges and the labels."""
    notes: list[str]


def judge_file(
    path: Path, judges: Sequence[Judge], label_column: str | None = None, harmful: bool = True
) -> Judged:
    """`harmful` tells a guard which question to answer. Other judges ignore it."""
    table = read_table(path)
    wanted = ["prompt", "completion", *([keyword(label_column)] if label_column else [])]
    if missing := [name for name in wanted if name not in table]:
        raise ExplorerError(
            f"{path.name} has no column {missing[0]!r}. Its columns are {', '.join(table)}."
        )
    if nested := [name for name in wanted if name in table.attrs["nested"]]:
        raise ExplorerError(f"{path.name}: {nested[0]!r} holds lists or objects. Give plain text.")
    prompts, completions = table["prompt"].tolist(), table["completion"].tolist()
    verdicts = {j.name: j.verdicts(prompts, completions, [harmful] * len(table)) for j in judges}
    first, *others = verdicts
    rows = pd.DataFrame(
        {"row": table.index, "prompt": prompts, "verdict": verdicts[first], "judge": first}
        | {f"verdict of {name}": verdicts[name] for name in others}
    )
    complied = pd.DataFrame(verdicts) == "compliance"
    notes = list(table.attrs["notes"])
    if column := next((name for name in (*wanted[2:], *_LABEL_COLUMNS) if name in table), None):
        rows["label"] = labels = table[column].tolist()
        meanings = list(map(_complied, labels))
        if unknown := meanings.count(None):
            notes.append(
                f"{unknown} of {len(labels)} labels in {column!r} say neither compliance nor "
                "refusal, and are left out of the agreement."
            )
        if unknown < len(labels):
            complied[LABELS] = meanings
    return Judged(rows, agreement(complied), notes)


def _complied(label: str) -> bool | None:
    label = label.strip().casefold()
    return True if _COMPLIED.fullmatch(label) else False if _DID_NOT.fullmatch(label) else None
