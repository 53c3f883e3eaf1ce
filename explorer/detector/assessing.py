"""Scoring with either kind of detector: a trained one, or a geometry run's ensemble."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from explorer import models
from explorer.detector.cache import OnShare
from explorer.detector.ensemble import reading
from explorer.detector.ensemble.fitted import FittedDetector
from explorer.detector.frame import Frame
from explorer.detector.trained import (
    Assessment,
    OperatingPoint,
    TrainedDetector,
    require_operating_point,
)
from explorer.detector.verdicts import Verdict
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Messages
from explorer.prompts.text import problem_with

if TYPE_CHECKING:
    from explorer.detector.reader import Reader

AnyDetector = TrainedDetector | FittedDetector
Prompt = str | Messages | Conversation
_AT_ONCE = 64


def conversations(prompts: Iterable[Prompt]) -> list[Conversation]:
    """Check them all before any model loads, and name the first that cannot be scored."""
    listed, found = list(prompts), []
    for number, prompt in enumerate(listed, 1):
        subject = "The prompt" if len(listed) == 1 else f"Prompt {number:,}"
        if not isinstance(prompt, str | Conversation | Sequence) or isinstance(prompt, bytes):
            raise ExplorerError(f"{subject} is not text: give a string, or a list of messages.")
        found.append(Conversation.of(prompt).prompt)
        if problem := problem_with(found[-1].text):
            raise ExplorerError(f"{subject} {problem}.")
    return found


def reader_for(model: "models.LanguageModel", frame: Frame | None = None) -> "Reader":
    """It holds the frame's keys, so it stays with the model. With no frame, a new detector's."""
    from explorer.detector.reader import Reader, frame_for

    with model.lock:
        if (frame := frame or frame_for(model)) not in model.derived:
            model.derived[frame] = Reader(model, frame)
        return model.derived[frame]


def assess(
    detector: AnyDetector,
    prompts: Sequence[Conversation],
    model: "models.LanguageModel | None" = None,
    on_share: OnShare | None = None,
) -> list[Assessment] | list[Verdict]:
    """The part that needs the model: the process's copy, unless given. `judge` does the rest."""
    _ = detector.calibration.threshold  # a bad rate is refused before the model loads
    if isinstance(detector, FittedDetector):
        reader = reading.Reader(detector, model) if model else reading.Reader.of(detector)
        return reader.verdicts_in(prompts, on_share)
    features, found = reader_for(model or models.shared(detector.model), detector.frame), []
    size = _AT_ONCE if on_share else max(1, len(prompts))
    for start in range(0, len(prompts), size):
        if on_share:
            on_share(start / len(prompts))
        found += detector.assess(prompts[start : start + size], features)
    return found


def judge(
    detector: AnyDetector, found: Assessment | Verdict, operating_point: OperatingPoint = "strict"
) -> Verdict:
    """A verdict at the detector's present threshold."""
    check_operating_point(detector, operating_point)
    if isinstance(detector, TrainedDetector):
        assert isinstance(found, Assessment)
        return detector.verdict(found, operating_point)
    assert isinstance(found, Verdict)
    verdict = detector.rejudged(found)
    return replace(verdict, calibrated=verdict.calibrated and found.calibrated)


def net_scores(detector: AnyDetector, found: Iterable[Assessment | Verdict]) -> list[float]:
    """Scores to hold against one threshold, whatever the texts' lengths."""
    if isinstance(detector, TrainedDetector):
        return [one.score for one in found]
    return [detector.net_score(judge(detector, one)) for one in found]


def thresholds_of(detector: AnyDetector) -> dict[str, float]:
    if isinstance(detector, TrainedDetector):
        return detector.thresholds
    return {"strict": detector.calibration.threshold.value}


def check_operating_point(detector: AnyDetector, name: str) -> None:
    require_operating_point(name)
    if name not in thresholds_of(detector):
        raise ExplorerError(
            "An ensemble gives no probability, so it has only the strict operating point. "
            f"`harm-explorer detector train {detector.model.name}` makes a detector with both."
        )


def at_rate(detector: AnyDetector, fpr: float | None) -> AnyDetector:
    """With its strict threshold at another false-alarm rate."""
    if fpr is None:
        return detector
    return replace(detector, calibration=replace(detector.calibration, fpr=fpr))
