from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr
from explorer.detector.evaluation import evaluate as evaluating
from explorer.detector.evaluation.figures import flips_table, metrics_table
from explorer.detector.runs import catalogue
from explorer.detector.training.data.sources import BENCHMARKS
from explorer.prompts.files.columns import Columns
from explorer.store.folder import Store

_MOST_FLIPS = 40
_FLIP_COLUMNS = ["source", "row", "operating_point", "outcome", "before", "after", "text"]


def evaluate(
    model: common.Model,
    targets: Annotated[
        list[str],
        typer.Argument(metavar="FILE_OR_BENCHMARK...", help=f"Files, or {', '.join(BENCHMARKS)}."),
    ],
    guard: Annotated[
        list[str] | None, typer.Option(help="A guard model to compare with. Repeatable.")
    ] = None,
    embeddings: Annotated[
        bool,
        typer.Option("--embeddings", help="Also compare with MiniLM embeddings. Downloads 90 MB."),
    ] = False,
    harmful_label: Annotated[
        str | None, typer.Option(help="A classifier guard's label for harm.")
    ] = None,
    sample: Annotated[
        int | None, typer.Option(help="At most this many prompts of each label from each.")
    ] = None,
    suite: DetectorSuite = None,
    run_ids: Annotated[
        list[str] | None,
        typer.Option("--run", help="A run's id. Give two, before and after, to compare them."),
    ] = None,
    fpr: Fpr = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    source_column: common.SourceColumn = None,
    harmful_value: common.HarmfulValue = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    store = Store()
    runs = evaluating.find_runs(store, model, suite, run_ids or ())
    for when, run in zip(("Before: ", "After: ") if runs[1:] else ("",), runs, strict=True):
        common.note(when + catalogue.describe(run))
    with common.progress_bar() as progress:
        rows, flips = evaluating.evaluate(
            store,
            [run.trusting(trust_remote_code) for run in runs],
            targets,
            guards=guard or (),
            embeddings=embeddings,
            harmful_label=harmful_label,
            sample=sample,
            fpr=fpr,
            columns=Columns(text_column, label_column, source_column, harmful_value=harmful_value),
            progress=progress,
        )
    common.show(rows if as_json else metrics_table(rows), as_json)
    if not as_json and flips is not None and len(flips):
        print()
        common.show(flips_table(flips).head(_MOST_FLIPS), False, _FLIP_COLUMNS, abridged=True)
        if len(flips) > _MOST_FLIPS:
            common.note(f"{_MOST_FLIPS} of {len(flips):,} flips. --json names all their rows.")
