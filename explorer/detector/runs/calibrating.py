"""Move a detector's threshold: to the user's own benign traffic, or to another rate."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from explorer.detector.calibration import percent, prompts_needed
from explorer.detector.detector import Detector
from explorer.detector.runs import catalogue, scoring, thresholds
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.thresholds import Traffic
from explorer.detector.verdicts import Credit
from explorer.errors import ExplorerError
from explorer.pipeline.execution import Progress, silent
from explorer.prompts.files.prompt_files import PromptFile
from explorer.store.folder import Store
from explorer.store.runs import Run


def benign_prompts(run: Run, file: PromptFile) -> PromptFile:
    """The rows that can set a threshold. The notes say which others were left out, and why."""
    file, fitted_on = file.only("benign"), stored_in(run).seen()
    reasons, seen = {}, set()
    for row, conversation in file.conversations.items():
        if conversation.digest in fitted_on:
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
) -> Detector:
    """Keep a new threshold in the user's store. `benign` comes from `benign_prompts`."""
    traffic = Traffic(benign.table.name, [*benign.conversations.values()]) if benign else None
    return _set(store, run, traffic, fpr, progress)


def change_threshold(
    store: Store,
    run: Run,
    benign: PromptFile | None,
    fpr: float | None,
    reset: bool,
    note: Callable[[str], None],
    progress: Progress = silent,
) -> tuple[pd.DataFrame, str]:
    """Set or reset the threshold if asked to, and give its held-out rates and its promise."""
    if reset and (benign or fpr is not None):
        why = "A reset goes alone, without benign prompts or a false-alarm rate."
        raise ExplorerError(why, flags="--reset, --benign, --fpr")
    if reset:
        thresholds.reset(store, run)
        # A retired detector is listed only while the user has a threshold on it.
        if run.id not in {one.id for one in catalogue.runs_in(store)}:
            run = catalogue.default_for(store, run.model.name) or run
            note(f"That detector is retired. {catalogue.describe(run)} takes its place.")
    elif benign or fpr is not None:
        benign = benign and benign_prompts(run, benign)
        for said in benign.notes if benign else ():
            note(said)
        calibrate(store, run, benign, fpr=fpr, progress=progress)
    detector = thresholds.detector_of(store, run)
    line = detector.fitted.calibration.threshold
    rates = scoring.rates_by_source(run, line.value)
    promise = scoring.promise_beside(store, run, detector, rates)
    rates = rates.assign(threshold=line.value, fpr=line.fpr, calibrated=line.calibrated)
    return rates, f"The threshold is {line.value:.3f}. {promise}"


def calibrate_again(store: Store, earlier: Run, run: Run, progress: Progress = silent) -> Detector:
    """Give a retrained detector the user's threshold on `earlier`: its rate, on its traffic.

    It raises where that cannot be promised, as when too much of the traffic has been trained on.
    """
    fpr = thresholds.detector_of(store, earlier).fitted.calibration.fpr
    if traffic := thresholds.traffic_of(store, earlier):
        if not traffic.conversations:
            raise ExplorerError(f"The store has no copy of {traffic.name}. Calibrate on it again.")
        seen = stored_in(run).seen()
        unseen = [one for one in traffic.conversations if one.digest not in seen]
        traffic = replace(traffic, conversations=unseen)
    return _set(store, run, traffic, fpr, progress)


def require_enough(count: int, fpr: float) -> None:
    """Refuse a threshold that could not be promised."""
    if count < (needed := prompts_needed(fpr)):
        raise ExplorerError(
            f"A false-alarm rate of {percent(fpr)} needs {needed:,} different benign prompts, and "
            f"there are {count:,}: {needed - count:,} are missing. The threshold stays as it was. "
            "Give more benign prompts, or choose a higher false-alarm rate.",
            flags="--benign, --fpr",
        )


def _set(
    store: Store, run: Run, traffic: Traffic | None, fpr: float | None, progress: Progress
) -> Detector:
    with thresholds.changing(store, run):
        detector = thresholds.detector_of(store, run, fpr)
        fitted, fpr = detector.fitted, detector.fitted.calibration.fpr
        require_enough(len(traffic.conversations if traffic else fitted.calibration.scores), fpr)
        if traffic:
            readings = scoring.read(detector, traffic.conversations, progress)
            # From the run's own, so that nothing of earlier traffic stays.
            fitted = stored_in(run).fitted().at_rate(fpr).calibrated_on(readings)
            fitted = replace(fitted, data=(*fitted.data, Credit.own(traffic.name, len(readings))))
        thresholds.save(store, run, fitted, traffic or thresholds.traffic_of(store, run))
    return thresholds.detector_of(store, run)
