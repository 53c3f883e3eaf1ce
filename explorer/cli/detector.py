from pathlib import Path
from typing import Annotated, Literal

import typer

from explorer.cli import common
from explorer.cli.detector_choice import Benign, DetectorSuite, Fpr, find_run, read_benign
from explorer.detector import catalogue, thresholds
from explorer.detector import exporting as detector_export
from explorer.detector.evaluating import before_and_after
from explorer.errors import ExplorerError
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
        list[Path] | None, typer.Option(help="A labelled file, to add to the built-in data.")
    ] = None,
    keep: Annotated[
        bool, typer.Option("--keep", help="Also keep the rows of your newest detector.")
    ] = False,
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
    from explorer.detector.steps import train_detector

    store = Store()
    with common.progress_bar() as progress:
        run = train_detector(
            store, model, files, keep=keep, sample=sample, options=options, progress=progress
        )
    common.note(f"{catalogue.describe(run)}. `score`, `detector export` and the app now use it.")
    common.note(thresholds.detector_of(store, run).calibration.threshold.describe())
    common.show(before_and_after(store, run), as_json, [*_COMPARED, "harmful", "benign"])


@detector.command()
def export(
    model: common.Model,
    to: Annotated[
        Path | None,
        typer.Option(
            help="A new file or folder: detector.safetensors or classifier, unless given."
        ),
    ] = None,
    format: Annotated[
        Literal["safetensors", "transformers"],
        typer.Option(help="The whole detector, or a plain classifier that needs none of our code."),
    ] = "safetensors",
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    fpr: Fpr = None,
    attachable: Annotated[
        bool,
        typer.Option(
            "--attachable", help="Fit one that shares your model's forward pass. Takes minutes."
        ),
    ] = False,
    system: Annotated[str | None, typer.Option(help="Your system prompt, for that pass.")] = None,
    benign: Benign = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    harmful_value: common.HarmfulValue = None,
    trust_remote_code: common.TrustRemoteCode = False,
) -> None:
    """Write the detector as one file for `Detector.load`, or as a transformers classifier."""
    if not attachable and (system is not None or benign):
        raise ExplorerError(
            "--system and --benign go with --attachable. The other detector takes its threshold "
            "from `harm-explorer calibrate`."
        )
    if attachable and format == "transformers":
        raise ExplorerError("--attachable writes a detector file. Leave out --format.")
    to = to or Path("classifier" if format == "transformers" else "detector.safetensors")
    detector_export.check_destination(to)
    store = Store()
    run = find_run(store, model, suite, run_id, trust_remote_code, geometry=attachable)
    if attachable:
        columns = Columns(text_column, label_column, harmful_value=harmful_value)
        own = read_benign(run, benign, columns) if benign else None
        with common.progress_bar() as progress:
            fitted = detector_export.fit_attachable(
                run, system, fpr=fpr, benign=own, progress=progress
            )
    else:
        fitted = thresholds.detector_of(store, run, fpr)
    if format == "transformers":
        from explorer.detector.classifier.folder import write_classifier

        threshold = write_classifier(fitted, to)
        common.note("The classifier has thresholds of its own, which its README.md gives.")
    else:
        detector_export.write_detector(fitted, to)
        threshold = fitted.calibration.threshold
    common.note(threshold.describe())
    common.note("Its data: " + ", ".join(f"{one.source} ({one.licence})" for one in fitted.data))
    print(common.printable(str(to)))
