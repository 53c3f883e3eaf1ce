from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr
from explorer.detector.evaluation import robustness as workflow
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
        int, typer.Option(help="How many prompts to rewrite for each condition.")
    ] = workflow.SAMPLE,
    fpr: Fpr = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    run, description = workflow.find_tested(store, model, suite, run_id, bool(edits or edit))
    common.note(description)
    with common.progress_bar() as progress:
        rows, threshold = workflow.measure(
            store, run.trusting(trust_remote_code), edit or edits, sample, fpr, progress
        )
    common.note(threshold.describe())
    common.show(rows, as_json, [*_SHOWN, "harmful", "benign"])
