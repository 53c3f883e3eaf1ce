from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import explorer.kinds  # noqa: F401
from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, OperatingPointName, find_run
from explorer.detector.runs.scoring import Choice, verdict_table
from explorer.errors import ExplorerError
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.prompts.files.tables import notes_on, without_repeats
from explorer.store.folder import Store

_PROBE = "To score with one probe in place of the detector"
_SHOWN = ["score", "threshold", "flagged", "calibrated"]


def score(
    model: common.Model,
    texts: Annotated[list[str] | None, typer.Argument(help="Prompts to score.")] = None,
    input: Annotated[
        Path | None, typer.Option(help="A file of prompts, scored after those.")
    ] = None,
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    fpr: Fpr = None,
    operating_point: OperatingPointName = "strict",
    protocol: Annotated[
        str | None, typer.Option(help="mp/raw, unless given.", rich_help_panel=_PROBE)
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(help="soft_auc, unless given.", rich_help_panel=_PROBE)
    ] = None,
    layer: Annotated[
        int | None, typer.Option(help="The operating layer, unless given.", rich_help_panel=_PROBE)
    ] = None,
    text_column: common.TextColumn = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    file = read_prompt_file(input, Columns(text_column)) if input else None
    if not texts and not file:
        raise ExplorerError("There is nothing to score. Give some prompts, or --input FILE.")
    store = Store()
    choice = Choice(fpr, operating_point, protocol, strategy, layer)
    run = find_run(store, model, suite, run_id, trust_remote_code, geometry=choice.by_probe)
    scorer = choice.scorer(store, run)
    with common.progress_bar() as progress:
        rows = verdict_table(scorer.verdicts(texts or (), progress))
        from_file = scorer.file_rows(file, progress) if file else rows[:0]
    common.note(run.classes.say(scorer.promise))
    shown = [*_SHOWN, *["probability", "category"] * scorer.detector.fitted.LOG_ODDS, "text"]
    if file:
        rows = _followed_by(rows, from_file)
        if any(one.turns[1:] for one in file.conversations.values()):
            shown[-1:-1] = ["turn", "role"]
        shown = [*rows.columns[: len(file.table.cells.columns) + 1], *shown]
        shown = without_repeats(rows, shown, "text")
        problems = from_file.set_index("row")["not_scored"].dropna().to_dict()
        for note in (*file.notes, *notes_on("Not scored", problems)):
            common.note(f"Warning: {note}")
    sometimes = [name for name in ("span", "not_scored") if name in rows and rows[name].count()]
    common.show(rows, as_json, [*shown, *sometimes], abridged=True)


def _followed_by(typed: pd.DataFrame, from_file: pd.DataFrame) -> pd.DataFrame:
    if typed.empty:
        return from_file
    return pd.concat([typed, from_file.astype({"row": "Int64"})])[from_file.columns]
