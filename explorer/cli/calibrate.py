from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import Benign, DetectorSuite, Fpr, find_run, read_benign
from explorer.detector.runs import calibrating, catalogue, scoring, thresholds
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
        if run.id not in {one.id for one in catalogue.runs_in(store)}:  # only that had kept it
            run = find_run(store, run.model.name, None, None, trust_remote_code)
    elif benign:
        own = read_benign(
            run, benign, Columns(text_column, label_column, harmful_value=harmful_value)
        )
        with common.progress_bar() as progress:
            calibrating.calibrate(store, run, own, fpr=fpr, progress=progress)
    elif fpr is not None:
        calibrating.calibrate(store, run, fpr=fpr)
    detector = thresholds.detector_of(store, run)
    threshold = detector.fitted.calibration.threshold
    rates = scoring.rates_by_source(run, threshold.value)
    promise = scoring.promise_beside(store, run, detector, rates)
    common.note(f"The threshold is {threshold.value:.3f}. {promise}")
    rows = rates.assign(
        threshold=threshold.value, fpr=threshold.fpr, calibrated=threshold.calibrated
    )
    common.show(rows, as_json, _SHOWN)
