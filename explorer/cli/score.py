from pathlib import Path
from typing import Annotated

import pandas as pd
import typer

import explorer.kinds  # noqa: F401
from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, OperatingPointName, find_run
from explorer.detector import scoring
from explorer.detector.assessing import Prompt
from explorer.detector.kind import TRAINED
from explorer.detector.scorers import Choice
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
    file = scorer.readable(file) if file else None
    prompts: list[Prompt] = [*(texts or ()), *(file.conversations.values() if file else ())]
    with common.progress_bar() as progress:
        verdicts = scorer.verdicts(prompts, progress)
    common.note(run.classes.say(scorer.promise))
    typed = len(texts or ())
    rows = scoring.verdict_table(verdicts[:typed])
    shown = [*_SHOWN, *["probability", "category"] * (run.kind == TRAINED), "text"]
    if file:
        rows = _followed_by(rows, file.with_verdicts(scoring.verdict_table(verdicts[typed:])))
        shown = [*rows.columns[: len(file.table.cells.columns) + 1], *shown]
        shown = without_repeats(rows, shown, "text")
        for note in (*file.notes, *notes_on("Not scored", file.problems)):
            common.note(f"Warning: {note}")
    sometimes = [name for name in ("span", "not_scored") if name in rows and rows[name].count()]
    common.show(rows, as_json, [*shown, *sometimes], abridged=True)


def _followed_by(typed: pd.DataFrame, from_file: pd.DataFrame) -> pd.DataFrame:
    if typed.empty:
        return from_file
    return pd.concat([typed, from_file.astype({"row": "Int64"})])[from_file.columns]
