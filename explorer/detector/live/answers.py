"""How an answer is judged while it grows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from explorer.detector.head import Head, passage_at
from explorer.detector.probe import WIDTHS, Outputs
from explorer.detector.verdicts import OperatingPoint, Reading, TurnReading, Verdict
from explorer.prompts.text import has_words

if TYPE_CHECKING:
    from explorer.detector.detector import Detector


class AnswerJudge:
    """Flags an answer once any token, from its first word on, is over the stream's threshold."""

    def __init__(self, detector: "Detector", operating_point: OperatingPoint) -> None:
        self.fitted = detector.fitted.per_token()
        self._detector, self._point = detector, operating_point
        stream = self.fitted.stream_calibration.threshold
        self.threshold = stream.value if operating_point == "strict" else 0.0
        self._rise = self.threshold - detector.threshold_at(operating_point)

    def growing(self, answer: TurnReading, text: str) -> TurnReading:
        """It keeps a whole turn's score, unless that and the peak disagree on the flag."""
        tokens, best = answer.tokens, answer.best
        if tokens:
            worded = (at for at, one in enumerate(tokens) if has_words(text[one.start : one.stop]))
            end = max(range(next(worded, 0), len(tokens)), key=lambda at: tokens[at].score)
            if (tokens[end].score > self.threshold) != (best.score > self.threshold):
                best = passage_at(text, [one[:2] for one in tokens], end, tokens[end].score)
        return replace(answer, best=best, threshold_rise=self._rise)

    def verdict(self, reading: Reading, promised: bool = True) -> Verdict:
        verdict = self._detector.judge(reading, self._point)
        if verdict.turns[-1].role == "assistant":
            promised &= self.fitted.stream_calibration.threshold.calibrated
        return verdict if promised else replace(verdict, calibrated=False)


class RunningScores:
    """Scores an answer's new tokens at a constant cost, from the few that a score depends on."""

    def __init__(self, head: Head) -> None:
        self._head = head
        self._recent: list[list[Outputs]] = []

    def add(self, outputs: Sequence[Outputs]) -> Tensor:
        """Each probe's outputs for the new tokens give their scores, (..., token)."""
        both = joined([*self._recent, outputs])
        self._recent = [[Outputs(*(part[..., -max(WIDTHS) :, :] for part in one)) for one in both]]
        return self._head.pooled(both)[0].amax(0)[..., -outputs[0].weights.shape[-2] :]


def joined(pieces: Sequence[Sequence[Outputs]]) -> list[Outputs]:
    """Each probe's outputs over all the pieces' tokens."""
    return [
        Outputs(*(torch.cat(parts, dim=-2) for parts in zip(*own, strict=True)))
        for own in zip(*pieces, strict=True)
    ]
