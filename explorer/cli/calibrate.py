from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import Benign, DetectorSuite, Fpr, find_run, read_benign
from explorer.detector import calibrating, scoring, thresholds
from explorer.errors import ExplorerError
from explorer.prompts.files.columns import Columns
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
    if reset and (benign or fpr is not None):
        raise ExplorerError("--reset goes alone, without --benign or --fpr.")
    store = Store()
    run = find_run(store, model, suite, run_id, trust_remote_code)
    if reset:
        thresholds.reset(store, run)
    elif benign:
        own = read_benign(
            run, benign, Columns(text_column, label_column, harmful_value=harmful_value)
        )
        with common.progress_bar() as progress:
            calibrating.calibrate(store, run, own, fpr=fpr, progress=progress)
    elif fpr is not None:
        calibrating.calibrate(store, run, fpr=fpr)
    threshold = thresholds.detector_of(store, run).calibration.threshold
    common.note(f"The threshold is {threshold.value:.3f}. {threshold.describe()}")
    rates = scoring.rates_by_source(run, threshold.value)
    rows = rates.assign(
        threshold=threshold.value, fpr=threshold.fpr, calibrated=threshold.calibrated
    )
    common.show(rows, as_json, _SHOWN)
