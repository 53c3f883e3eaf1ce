"""What the commands that use a detector share: finding it, and its options."""

from pathlib import Path
from typing import Annotated

import typer

from explorer.cli import common
from explorer.detector.runs import catalogue
from explorer.detector.verdicts import OperatingPoint
from explorer.store.folder import Store
from explorer.store.runs import Run

DetectorSuite = Annotated[
    str | None, typer.Option("--suite", help="Use the ensemble of the run on this suite.")
]
Fpr = Annotated[
    float | None, typer.Option(help="The false-alarm rate to hold, as a share such as 0.01.")
]
Benign = Annotated[Path | None, typer.Option(help="A file of your own benign prompts.")]
OperatingPointName = Annotated[
    OperatingPoint,
    typer.Option(help="Strict holds the false-alarm rate. Balanced flags from probability 0.5."),
]


def find_run(
    store: Store,
    model: str,
    suite: str | None,
    run_id: str | None,
    trust_remote_code: bool,
    geometry: bool = False,
) -> Run:
    """The run of the detector in use, or with `geometry` one that has probes. It says which."""
    run, description = catalogue.find_described(store, model, suite, run_id, geometry)
    common.note(description)
    return run.trusting(trust_remote_code)
