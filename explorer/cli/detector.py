from pathlib import Path
from typing import Annotated

import typer

from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, find_run
from explorer.detector import exporting
from explorer.detector.evaluation.evaluate import before_and_after
from explorer.detector.runs import catalogue, thresholds
from explorer.pipeline.options import RunOptions
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.store.folder import Store

_COMPARED = ["source", "operating_point", "detector", "auroc", "recall", "fpr", "f1"]

detector = typer.Typer()


@detector.command()
def train(
    model: Annotated[str, typer.Argument(help="A Hub id or a folder.")],
    data: Annotated[
        list[Path] | None, typer.Option(help="A labelled file. It may have a category column.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep/--fresh", help="Whether the rows that you gave earlier stay.")
    ] = True,
    ignore: Annotated[
        list[str] | None,
        typer.Option(help="A category that flags nothing. `none` switches all on again."),
    ] = None,
    sample: Annotated[
        float, typer.Option(help="The share of the public data to read. Less is quicker.")
    ] = 1.0,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    harmful_value: common.HarmfulValue = None,
    chat_template: common.ChatTemplate = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    """Train a detector on the built-in data and your own. It resumes if it is stopped."""
    columns = Columns(text_column, label_column, harmful_value=harmful_value)
    files = [read_prompt_file(path, columns) for path in data or ()]
    options = RunOptions(
        chat_template=common.read_template(chat_template), trust_remote_code=trust_remote_code
    )
    from explorer.detector.training.steps import train_detector

    store = Store()
    with common.progress_bar() as progress:
        run = train_detector(
            store,
            model,
            files,
            keep=keep,
            ignore=ignore,
            sample=sample,
            options=options,
            progress=progress,
        )
    if (used := catalogue.find(store, run.model.name)).id == run.id:
        common.note(
            f"{catalogue.describe(run)}. `score`, `detector export` and the app now use it."
        )
    else:
        common.note(f"{catalogue.describe(run)}. Choose it with --run {run.id}.")
        common.note(f"The default stays as it was. {catalogue.describe(used)}.")
    common.note(thresholds.detector_of(store, run).fitted.calibration.threshold.describe())
    common.show(before_and_after(store, run), as_json, [*_COMPARED, "harmful", "benign"])


@detector.command()
def export(
    model: common.Model,
    to: Annotated[
        Path | None,
        typer.Option(
            help="A new file or folder. By default detector.safetensors or detector-onnx."
        ),
    ] = None,
    format: Annotated[
        exporting.Format,
        typer.Option(help="A file for Detector.load, or a folder that needs none of our code."),
    ] = "safetensors",
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    fpr: Fpr = None,
    trust_remote_code: common.TrustRemoteCode = False,
) -> None:
    """Write the detector as one file for `Detector.load`, or as a folder for onnxruntime."""
    store = Store()
    run = find_run(store, model, suite, run_id, trust_remote_code)
    found = thresholds.detector_of(store, run, fpr)
    print(common.printable(str(exporting.export(found, to, format, common.note))))
