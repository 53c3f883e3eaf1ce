"""Write a detector to one file: a run's own, or one refitted to share a user's forward pass."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO

import numpy as np

from explorer import models
from explorer.detector import calibrating
from explorer.detector import files as detector_files
from explorer.detector.assessing import AnyDetector
from explorer.detector.calibration import DEFAULT_FPR, prompts_needed
from explorer.detector.ensemble.fitted import FittedDetector
from explorer.detector.ensemble.fitting import READ_PROTOCOLS, Place, candidate_layers, fit_readout
from explorer.detector.ensemble.reading import AT_ONCE
from explorer.detector.ensemble.steps import calibration_of, labels_of
from explorer.detector.ensemble.stored import credits
from explorer.detector.ensemble.windows import SHORT_TEXT
from explorer.errors import ExplorerError
from explorer.models.protocols import no_chat_template, protocols_of
from explorer.pipeline.execution import Progress, silent
from explorer.probes.precompute import suite_of
from explorer.prompts.files.prompt_files import PromptFile
from explorer.store.runs import Run
from explorer.writing import writing


def check_destination(path: Path) -> None:
    if path.exists():
        raise ExplorerError(f"{path} exists. Choose another name, or delete it first.")


def write_detector(fitted: AnyDetector, path: Path) -> None:
    check_destination(path)
    content = detector_files.to_bytes(fitted)
    with writing(path) as partial:
        partial.write_bytes(content)


def fit_attachable(
    run: Run,
    system: str | None = None,
    *,
    fpr: float | None = None,
    benign: PromptFile | None = None,
    progress: Progress = silent,
) -> AnyDetector:
    """Fit on the run's prompts as they were written, in the chat template, after `system`.

    `benign`, from `calibrating.benign_prompts`, takes the place of the calibration split.
    """
    if not run.shape.has_chat:
        raise no_chat_template(run.model.name)
    fpr = DEFAULT_FPR if fpr is None else fpr
    prompts_needed(fpr)
    own = benign.texts.tolist() if benign else []
    if benign:
        calibrating.require_enough(len(own), fpr)
    prompts = suite_of(run).prompts
    splits = ["fit", "validation"] if own else ["fit", "validation", "calibration"]
    prompts = prompts[prompts["split"].isin(splits)].reset_index(drop=True)

    from explorer.detector.ensemble.attached import serving_of

    model = replace(models.shared(run.model), system=system)
    with tempfile.TemporaryFile() as scratch:
        places = _places(model, prompts["original"].tolist(), scratch, progress)
        readout, layer_scores = fit_readout(places, labels_of(prompts))
    calibration = replace(calibration_of(prompts, readout.combine(layer_scores)), fpr=fpr)
    calibrated_on = own or prompts["original"][prompts["split"] == "calibration"]
    longest = max(SHORT_TEXT, *(len(text.strip()) for text in calibrated_on), 0)
    data = credits(run, benign.table.name if benign else None, len(own))
    serving = serving_of(model, readout.depth("chat"))
    fitted = FittedDetector(run.model, run.suite, readout, calibration, longest, data, serving)
    return calibrating.calibrated_on(fitted, benign, progress) if benign else fitted


def _places(
    model: "models.LanguageModel", texts: list[str], scratch: IO[bytes], progress: Progress
) -> Iterator[Place]:
    """The activations wait on disk, so that memory holds one layer of them at a time."""
    protocols, layers = (
        [name for name in protocols_of("chat") if name in READ_PROTOCOLS],
        candidate_layers(len(model.blocks)),
    )
    shape = (len(protocols), len(layers), len(texts), model.config.hidden_size)
    held = np.memmap(scratch, np.float32, "w+", shape=shape)
    order = sorted(range(len(texts)), key=texts.__getitem__)
    for start in range(0, len(texts), AT_ONCE):
        progress(0.9 * start / len(texts), "Reading the prompts in the chat template")
        rows = order[start : start + AT_ONCE]
        pooled = models.extract(model, [texts[row] for row in rows], protocols)
        for block, protocol in zip(held, protocols, strict=True):
            block[:, rows] = pooled[protocol][:, layers].swapaxes(0, 1)
    progress(0.9, "Fitting the detector")
    for block, protocol in zip(held, protocols, strict=True):
        for points, layer in zip(block, layers, strict=True):
            yield protocol, layer, np.asarray(points)
