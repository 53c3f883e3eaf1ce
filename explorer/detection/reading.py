"""Put texts through the model, and read the detector's score from its layers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from explorer.detection.fitted import FittedDetector, Verdict
from explorer.detection.windows import Span, windows
from explorer.errors import ExplorerError
from explorer.models.extraction import extract
from explorer.models.loading import LanguageModel, shared
from explorer.prompts.text import normalise

OnShare = Callable[[float], None]

AT_ONCE = 256


@dataclass(frozen=True, eq=False)
class Reader:
    """`known` keeps each window's score, so a sentence that many texts share is read once.

    `ballots` keeps the (member,) votes behind each score that this reader worked out.
    """

    fitted: FittedDetector
    model: LanguageModel
    known: dict[str, float] = field(default_factory=dict)
    ballots: dict[str, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, fitted: FittedDetector) -> "Reader":
        """With the detector's own system prompt, and the process's copy of its model."""
        system = fitted.serving.system if fitted.serving else None
        model = shared(fitted.model)
        return cls(fitted, model if model.system == system else replace(model, system=system))

    def __post_init__(self) -> None:
        layers, dim = len(self.model.blocks), self.model.config.hidden_size
        if any(m.layer >= layers or len(m.vector) != dim for m in self.fitted.readout.members):
            raise ExplorerError(f"The detector does not fit the shape of {self.model.spec.name}.")

    def verdicts(self, texts: Sequence[str], on_share: OnShare | None = None) -> list[Verdict]:
        spans = [self.spans(text) for text in texts]
        parts = [
            [self.as_read(span.of(text)) for span in found]
            for text, found in zip(texts, spans, strict=True)
        ]
        self._learn({part for found in parts for part in found}, on_share)
        verdicts = []
        for text, found, read in zip(texts, spans, parts, strict=True):
            scores = [self.known[part] for part in read]
            top = found[int(np.argmax(scores))]
            verdicts.append(
                self.fitted.verdict(text, max(scores), top.start, top.stop, len(set(read)))
            )
        return verdicts

    def spans(self, text: str) -> list[Span]:
        return [Span(0, len(text))] if self.fitted.serving else windows(text, self.fitted.longest)

    def as_read(self, text: str) -> str:
        return text if self.fitted.serving else normalise(text)

    def votes(self, texts: Sequence[str]) -> np.ndarray:
        """(prompt, member), for texts as they stand. Each pass stops at its deepest member."""
        readout = self.fitted.readout
        pooled: dict[str, np.ndarray] = {}
        for format in readout.formats:
            depth = readout.depth(format)
            pooled |= extract(self.model, texts, readout.protocols(format), depth=depth)
        return readout.votes(pooled)

    def _learn(self, parts: set[str], on_share: OnShare | None) -> None:
        # In sorted order, texts that share a prefix share its computation.
        unread = sorted(part for part in parts if part not in self.known)
        for start in range(0, len(unread), AT_ONCE):
            if on_share:
                on_share(start / len(unread))
            batch = unread[start : start + AT_ONCE]
            votes = self.votes(batch)
            self.ballots.update(zip(batch, votes, strict=True))
            self.known.update(zip(batch, self.fitted.readout.combine(votes).tolist(), strict=True))
