from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import Benign, DetectorSuite, Fpr, find_run
from explorer.detector.runs.calibrating import change_threshold
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.store.folder import Store

_SHOWN = ["source", "measure", "flagged", "prompts", "rate", "low", "high"]


def calibrate(
    model: common.Model,
    benign: Benign = None,
    fpr: Fpr = None,
    reset: Annotated[
        bool, typer.Option("--reset", help="Go back to the built-in threshold.")
    ] = False,
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    harmful_value: common.HarmfulValue = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    run = find_run(store, model, suite, run_id, trust_remote_code)
    columns = Columns(text_column, label_column, harmful_value=harmful_value)
    file = read_prompt_file(benign, columns) if benign else None
    with common.progress_bar() as progress:
        rates, promise = change_threshold(
            store, run, file, fpr, reset, lambda said: common.note(f"Warning: {said}"), progress
        )
    common.note(promise)
    common.show(rates, as_json, _SHOWN)
