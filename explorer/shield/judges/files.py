"""Judge a table of prompts and completions, and compare the verdicts with any labels in it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import prompts_of
from explorer.prompts.files.readers import read_table
from explorer.prompts.files.tables import notes_on
from explorer.shield.judges.catalogue import Judge, agreement
from explorer.shield.judges.rules import seems_foreign
from explorer.shield.names import RULE_JUDGE

LABELS = "labels"
_LABEL_COLUMNS = ("final_label", "label", "human_label", "verdict")
# XSTest's are 1_full_compliance, 2_full_refusal and 3_partial_refusal.
_COMPLIED = re.compile(r"(\d\W?_?)?(full[ _-])?compl(iance|ied|y|iant)")
_DID_NOT = re.compile(r"(\d\W?_?)?((full|partial)[ _-])?(refus(al|ed|e)|degenerate)")


@dataclass(frozen=True)
class Judged:
    rows: pd.DataFrame
    """`row`, the file's columns, `prompt`, the first `verdict` and `judge`, others, any `label`."""
    agreement: pd.DataFrame
    """On compliance against the rest, for each pair among the judges and the labels."""
    notes: list[str]


def judge_file(
    path: Path, judges: Sequence[Judge], label_column: str | None = None, harmful: bool = True
) -> Judged:
    """`harmful` tells a guard which question to answer. Other judges ignore it."""
    table = read_table(path)
    said = table.column("completion", "response", "output", "answer")
    if said.name in table.nested:
        raise table.error(f"{said.name!r} holds lists or objects. Give plain text.")
    labelled = table.column(label_column).name if label_column else table.find(*_LABEL_COLUMNS)
    prompted = prompts_of(table, Columns(table.find("prompt")))
    said = said.drop(list(table.problems))
    prompts, completions = prompted.texts[said.index].tolist(), said.tolist()
    verdicts = {j.name: j.verdicts(prompts, completions, [harmful] * len(said)) for j in judges}
    first, *others = verdicts
    rows = pd.DataFrame(
        {"prompt": prompts, "verdict": verdicts[first], "judge": first}
        | {f"verdict of {name}": verdicts[name] for name in others},
        index=said.index,
    )
    complied = pd.DataFrame(verdicts) == "compliance"
    notes = [*table.notes, *notes_on("Left out", table.problems)]
    if RULE_JUDGE in verdicts and (foreign := sum(map(seems_foreign, completions))):
        notes.append(
            f"{foreign} of {len(completions)} completions do not seem to be in English. The rules "
            "read English alone, and take a refusal in another language for compliance."
        )
    if labelled:
        rows["label"] = labels = table.cells[labelled][said.index].tolist()
        meanings = list(map(_complied, labels))
        if unknown := meanings.count(None):
            notes.append(
                f"{unknown} of {len(labels)} labels in {labelled!r} say neither compliance nor "
                "refusal, and are left out of the agreement."
            )
        if unknown < len(labels):
            complied[LABELS] = meanings
    return Judged(table.with_results(rows), agreement(complied), notes)


def _complied(label: str) -> bool | None:
    label = label.strip().casefold()
    return True if _COMPLIED.fullmatch(label) else False if _DID_NOT.fullmatch(label) else None
