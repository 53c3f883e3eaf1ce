from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, find_run
from explorer.detector.evaluation import robustness as workflow
from explorer.detector.runs import catalogue, thresholds
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store

_SHOWN = ["condition", "recall", "recall_before", "fpr", "fpr_before"]
_SHOWN += ["recall_at_equal_fpr", "recall_at_equal_fpr_before"]
_SHOWN += ["recall_at_2pct_fpr", "recall_at_2pct_fpr_before"]


def robustness(
    model: common.Model,
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    edits: Annotated[
        bool, typer.Option("--edits", help="Also test after each finished ShieldBench edit.")
    ] = False,
    edit: Annotated[
        list[str] | None, typer.Option(help="After this edit alone. Repeatable.")
    ] = None,
    sample: Annotated[
        int, typer.Option(min=4, help="How many prompts to rewrite for each condition.")
    ] = workflow.SAMPLE,
    fpr: Fpr = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    # Edits are tested on a detector of the user's own, or else on the geometry run's ensemble.
    found = catalogue.find(store, model, suite, run_id)
    geometry = bool(edits or edit) and found.origin != "own" and not run_id
    run = find_run(store, model, suite, run_id, trust_remote_code, geometry)
    threshold = thresholds.detector_of(store, run, fpr).fitted.calibration.threshold
    # A shared run cannot be added to, so it shows what it has.
    if run.origin == "own" or workflow.robustness_table(run, threshold).empty:
        shield_run = store.find(SHIELD, run.model.name) if edits or edit else None
        with common.progress_bar() as progress:
            run = workflow.check_robustness(
                store,
                run,
                sample=sample,
                shield_run=shield_run,
                edits=edit or (),
                progress=progress,
            )
    common.note(threshold.describe())
    common.show(workflow.robustness_table(run, threshold), as_json, [*_SHOWN, "harmful", "benign"])
