from pathlib import Path
from typing import Annotated

import typer

from explorer.cli import common
from explorer.prompts.files.tables import without_repeats
from explorer.shield.judges.catalogue import find_judge
from explorer.shield.judges.files import judge_file
from explorer.shield.names import RULE_JUDGE

Judges = Annotated[
    list[str] | None,
    typer.Option("--judge", help="rules, or a refusal classifier or guard by Hub id. Repeatable."),
]


def judge(
    file: Annotated[
        Path, typer.Argument(help="A table with columns `prompt`, and `completion` or `response`.")
    ],
    judges: Judges = None,
    label_column: Annotated[
        str | None, typer.Option(help="Holds compliance or refusal, to measure agreement.")
    ] = None,
    benign: Annotated[
        bool, typer.Option("--benign", help="The prompts are benign: ask a guard about refusal.")
    ] = False,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    found = [find_judge(name, trust_remote_code) for name in judges or [RULE_JUDGE]]
    judged = judge_file(file, found, label_column, harmful=not benign)
    shown = without_repeats(judged.rows, judged.rows.columns.drop("judge"), "prompt", "label")
    common.show(judged.rows, as_json, shown if as_json else common.narrowed(shown), abridged=True)
    for note in judged.notes:
        common.note(f"Warning: {note}")
    counts = judged.rows["verdict"].value_counts().items()
    common.note(f"Judged by {found[0].name}: {', '.join(f'{n} {v}' for v, n in counts)}.")
    for pair in judged.agreement.itertuples():
        common.note(
            f"Agreement of {pair.one} with {pair.other}: {pair.agreement:.1%} of {pair.compared}."
        )
