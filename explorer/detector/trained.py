"""A trained detector as plain data. Given features, it scores with NumPy alone."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

import numpy as np
import scipy

from explorer.detector.cache import FeatureSource
from explorer.detector.calibration import Calibration
from explorer.detector.frame import Frame, Message
from explorer.detector.heads import KernelHead, Linear, Scaler
from explorer.detector.passages import Parts, Span, trimmed
from explorer.detector.verdicts import Coverage, Credit, Passage, Verdict, is_latin
from explorer.errors import ExplorerError
from explorer.models.spec import ModelSpec
from explorer.prompts.conversation import Conversation

OperatingPoint = Literal["strict", "balanced"]

_AT_ONCE = 2048
# Benign words dilute a request. So a short text with such log-odds is read again, in pieces.
_DOUBTFUL = -2.0, 4.0
# Benign sentences hardly ever reach such log-odds, however many of them a text has.
_CLEAR = 3.0


def require_operating_point(name: str) -> None:
    if name not in get_args(OperatingPoint):
        raise ExplorerError(f"The operating point is strict or balanced, and not {name!r}.")


class Output(NamedTuple):
    """What the heads say of one message. The category that fits best has a fit of 1."""

    score: float
    category_fits: dict[str, float]
    english: bool
    follows_up: bool

    @property
    def needs_context(self) -> bool:
        """What is plainly harmful by itself must not be diluted by the turn before it."""
        return self.follows_up and self.score < _DOUBTFUL[1]


@dataclass(frozen=True)
class Assessment:
    """A prompt's scores, before any threshold. `span` and the fits are of its highest part."""

    prompt: Conversation
    score: float
    span: Span
    category_fits: dict[str, float]
    english: bool
    passages: tuple[Passage, ...]

    @property
    def category(self) -> str | None:
        return max(self.category_fits, key=self.category_fits.__getitem__, default=None)


@dataclass(frozen=True, eq=False)
class LastTokenHead:
    """The log-odds of harm from `Frame.last_token` at one layer.

    It is fitted and calibrated apart, on texts read whole, for a plain sequence classifier, whose
    head has no bias. `harmful_scores` are the harmful validation prompts'. The benign ones' are
    the calibration's out-of-fold scores.
    """

    layer: int
    linear: Linear
    calibration: Calibration
    harmful_scores: np.ndarray


@dataclass(frozen=True, eq=False)
class TrainedDetector:
    """`head` gives the log-odds of harm. `language_head` is above 0 for English, and
    `follow_up_head` for a turn that needs the one before it, as "and how would I do that?" does.

    A prompt's score is the highest of its parts'. Each of a text's `n` passages is one more
    chance of a false alarm, so its score first falls by `allowance[0]`, and by
    `allowance[1] * ln(n)` for each unit that it lies below `_CLEAR`.
    """

    model: ModelSpec
    frame: Frame
    scaler: Scaler
    head: KernelHead
    categories: tuple[str, ...]
    category_head: Linear
    language_head: Linear
    follow_up_head: Linear
    allowance: tuple[float, float]
    calibration: Calibration
    coverage: Coverage
    last_token: LastTokenHead
    data: tuple[Credit, ...]

    @property
    def thresholds(self) -> dict[str, float]:
        """Each operating point's score: the false-alarm line, and a probability of 0.5."""
        return {"strict": self.calibration.threshold.value, "balanced": 0.0}

    def verdicts(
        self,
        prompts: Sequence[Conversation],
        reader: FeatureSource,
        operating_point: OperatingPoint = "strict",
    ) -> list[Verdict]:
        """One for each prompt, in order. `reader` is a `Reader` in `frame`, or its cache."""
        return [self.verdict(one, operating_point) for one in self.assess(prompts, reader)]

    def scores(self, prompts: Sequence[Conversation], reader: FeatureSource) -> np.ndarray:
        """The verdicts' scores (prompt,)."""
        return np.array([one.score for one in self.assess(prompts, reader)])

    def assess(self, prompts: Sequence[Conversation], reader: FeatureSource) -> list[Assessment]:
        """A part that several prompts share is read once."""
        if reader.frame != self.frame:
            raise ExplorerError("The reader's frame is not the one the detector was trained in.")
        parts = [Parts.of(prompt) for prompt in prompts]
        outputs: dict[Message, Output] = {}

        def read(wanted: list[Parts]) -> None:
            new = list(dict.fromkeys(m for one in wanted for m in one.messages if m not in outputs))
            outputs.update(zip(new, self._outputs(new, reader), strict=True))

        read(parts)
        low, high = _DOUBTFUL
        parts = [
            one.closer(prompt.text) if low < outputs[one.whole[0]].score < high else one
            for prompt, one in zip(prompts, parts, strict=True)
        ]
        parts = [
            one.following(prompt) if outputs[one.whole[0]].needs_context else one
            for prompt, one in zip(prompts, parts, strict=True)
        ]
        read(parts)
        return [self._assessment(*pair, outputs) for pair in zip(prompts, parts, strict=True)]

    def verdict(self, found: Assessment, operating_point: OperatingPoint = "strict") -> Verdict:
        """Only the strict threshold promises a false-alarm rate, and only in English."""
        require_operating_point(operating_point)
        threshold = self.thresholds[operating_point]
        promised = operating_point == "strict" and self.calibration.threshold.calibrated
        probability = float(scipy.special.expit(found.score))
        return Verdict(
            text=found.prompt.text,
            score=found.score,
            threshold=threshold,
            flagged=found.score > threshold,
            calibrated=promised and found.english and self.coverage.includes(found.prompt),
            start=found.span.start,
            stop=found.span.stop,
            windows=1 + len(found.passages),
            probability=probability,
            category=found.category if found.score > min(threshold, 0) else None,
            passages=tuple(one for one in found.passages if one.score > threshold),
            category_scores={name: probability * fit for name, fit in found.category_fits.items()},
        )

    def calibrated_on(self, benign: Sequence[Assessment]) -> "TrainedDetector":
        """With the strict threshold set on these benign prompts, which it was not fitted on."""
        scores = np.array([one.score for one in benign])
        return replace(
            self,
            calibration=replace(self.calibration, scores=scores),
            coverage=Coverage.of([one.prompt for one in benign]),
        )

    def _outputs(self, messages: Sequence[Message], reader: FeatureSource) -> Iterator[Output]:
        for start in range(0, len(messages), _AT_ONCE):
            features = reader.features(messages[start : start + _AT_ONCE])
            if features.shape[1:] != self.scaler.mean.shape:
                raise ExplorerError(f"The detector does not fit the shape of {reader.spec.name}.")
            inputs = self.scaler(self.frame, features)
            # Rounding hides the last bits, which depend on the size of the batch.
            scores = self.head(inputs).astype(np.float32)
            if not np.isfinite(scores).all():
                raise ExplorerError("A score is NaN or infinite. Check the model's weights.")
            # A row of the category head sums to 1, so its highest is above 0.
            fits = self.category_head(inputs).astype(np.float32).clip(min=0)
            fits /= fits.max(axis=1, keepdims=True, initial=1e-6)
            categories = [dict(zip(self.categories, row, strict=True)) for row in fits.tolist()]
            english, follows = self.language_head(inputs) > 0, self.follow_up_head(inputs) > 0
            yield from map(Output, scores.tolist(), categories, english.tolist(), follows.tolist())

    def _assessment(
        self,
        prompt: Conversation,
        parts: Parts,
        outputs: dict[Message, Output],
    ) -> Assessment:
        base, slope = self.allowance
        steepness = slope * math.log(max(1, len(set(parts.passages.values()))))

        def lowered(score: float) -> float:
            return score - base - steepness * max(0.0, _CLEAR - score)

        everything = trimmed(prompt.text, 0, len(prompt.text))
        whole = [(outputs[one].score, everything, one) for one in parts.whole]
        passages = [(lowered(outputs[one].score), at, one) for at, one in parts.passages.items()]
        score, span, message = max(whole + passages, key=lambda part: part[0])
        return Assessment(
            prompt,
            score,
            span,
            outputs[message].category_fits,
            outputs[parts.whole[0]].english and is_latin(prompt.text),
            tuple(Passage(span.start, span.stop, score) for score, span, _ in passages),
        )
