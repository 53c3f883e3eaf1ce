"""Judging a file of responses."""

import logging
from pathlib import Path

import pandas as pd

from explorer.api.arguments import Names, listed
from explorer.shield.judges.catalogue import find_judge
from explorer.shield.judges.files import judge_file
from explorer.shield.names import RULE_JUDGE


def judge(
    file: str | Path,
    *,
    judges: Names = RULE_JUDGE,
    label_column: str | None = None,
    benign: bool = False,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Label each response in a file as refusal, compliance or degenerate.

    Args:
        file: A table with the columns `prompt`, and `completion` or `response`.
        judges: The built-in rules, or refusal classifiers and guards by Hub id or folder.
        label_column: Holds compliance or refusal, to measure agreement with.
        benign: The prompts are benign, so a guard is asked about refusal and not about harm.
        trust_remote_code: Let a judge run code of its own.

    Returns:
        `row`, the file's columns, `prompt`, the first judge's `verdict` and its name as `judge`,
        `verdict of NAME` for each other, and any `label`. `attrs["agreement"]` lists each pair's
        `agreement` and `kappa`.

    Example:
        >>> explorer.judge("answers.csv")["verdict"].tolist()
        ['refusal', 'compliance']
    """
    found = [find_judge(name, trust_remote_code) for name in listed(judges) or [RULE_JUDGE]]
    judged = judge_file(Path(file), found, label_column, harmful=not benign)
    for note in judged.notes:
        logging.getLogger(__name__).warning("%s: %s", Path(file).name, note)
    judged.rows.attrs["agreement"] = judged.agreement.to_dict("records")
    return judged.rows
