from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, find_run
from explorer.detector.evaluation import evaluate as evaluating
from explorer.detector.evaluation.figures import metrics_table
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.prompts.files.columns import Columns
from explorer.store.folder import Store


def evaluate(
    model: common.Model,
    targets: Annotated[
        list[str],
        typer.Argument(metavar="FILE_OR_BENCHMARK...", help=f"Files, or {', '.join(BENCHMARKS)}."),
    ],
    guard: Annotated[
        list[str] | None, typer.Option(help="A guard model to compare with. Repeatable.")
    ] = None,
    harmful_label: Annotated[
        str | None, typer.Option(help="A classifier guard's label for harm.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(help="At most this many prompts of each label from each.")
    ] = None,
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    fpr: Fpr = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    harmful_value: common.HarmfulValue = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    run = find_run(store, model, suite, run_id, trust_remote_code)
    with common.progress_bar() as progress:
        rows = evaluating.evaluate(
            store,
            run,
            targets,
            guards=guard or (),
            harmful_label=harmful_label,
            sample=sample,
            fpr=fpr,
            columns=Columns(text_column, label_column, harmful_value=harmful_value),
            progress=progress,
        )
    common.show(rows if as_json else metrics_table(rows), as_json)
