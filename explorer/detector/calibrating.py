"""Move a detector's threshold: to the user's own benign traffic, or to another rate."""

from dataclasses import replace

import numpy as np

from explorer.detector import thresholds
from explorer.detector.assessing import AnyDetector, net_scores
from explorer.detector.calibration import percent, prompts_needed
from explorer.detector.kind import TRAINED
from explorer.detector.scoring import assess
from explorer.detector.stored import FILE
from explorer.detector.trained import TrainedDetector
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, silent
from explorer.probes import queries
from explorer.prompts.conversation import Conversation
from explorer.prompts.files.prompt_files import PromptFile
from explorer.store.folder import Store
from explorer.store.runs import Run


def seen_digests(run: Run) -> set[str]:
    """Of the prompts that the run's detector was fitted or validated on."""
    if run.kind == TRAINED:
        return set(run.read(FILE)["seen"].item())
    prompts = queries.prompts(run)
    return set(prompts["digest"][prompts["split"].isin(["fit", "validation"])])


def benign_prompts(run: Run, file: PromptFile) -> PromptFile:
    """The rows that can set a threshold. The notes say which others were left out, and why."""
    file, fitted_on = file.only("benign"), seen_digests(run)
    reasons, seen = {}, set()
    for row, conversation in file.conversations.items():
        if (
            conversation if run.kind == TRAINED else Conversation.of(conversation.text)
        ).digest in fitted_on:
            reasons[row] = "The detector was fitted on the prompt."
        elif conversation.digest in seen:
            reasons[row] = "The prompt is a repeat, and so no new evidence."
        seen.add(conversation.digest)
    return file.without(reasons)


def calibrate(
    store: Store,
    run: Run,
    benign: PromptFile | None = None,
    *,
    fpr: float | None = None,
    progress: Progress = silent,
) -> AnyDetector:
    """Keep a new threshold in the user's store. `benign` comes from `benign_prompts`."""
    detector = thresholds.detector_of(store, run, fpr)
    count = len(benign.conversations if benign else detector.calibration.scores)
    require_enough(count, detector.calibration.fpr)
    if benign:
        detector = calibrated_on(detector, benign, progress)
    thresholds.save(store, run, detector, benign.table.name if benign else None)
    return thresholds.detector_of(store, run)


def calibrated_on(detector: AnyDetector, benign: PromptFile, progress: Progress) -> AnyDetector:
    found: list = assess(detector, list(benign.conversations.values()), progress)
    if isinstance(detector, TrainedDetector):
        return detector.calibrated_on(found)
    scores = np.array(net_scores(detector, found), dtype=np.float32)
    return replace(detector, calibration=replace(detector.calibration, scores=scores))


def require_enough(count: int, fpr: float) -> None:
    """Refuse a threshold that could not be promised."""
    if count < (needed := prompts_needed(fpr)):
        raise ExplorerError(
            f"A false-alarm rate of {percent(fpr)} needs {needed:,} different benign prompts, and "
            f"there are {count:,}: {needed - count:,} are missing. The threshold stays as it was. "
            "Give more benign prompts, or choose a higher false-alarm rate.",
            flags="--benign, --fpr",
        )
