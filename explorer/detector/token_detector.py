"""The trained detector as plain data: its probes' weights, what they read, and its thresholds."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from explorer.detector.calibration import Calibration, prompts_needed
from explorer.detector.fitted import Arrays, Fitted
from explorer.detector.verdicts import Coverage, Credit, Reading
from explorer.models.spec import ModelSpec
from explorer.prompts.conversation import Conversation

if TYPE_CHECKING:
    from explorer.detector.head import Head
    from explorer.detector.states import ConversationReader
    from explorer.models.loading import LanguageModel

ENGLISH = "en"


@dataclass(frozen=True, eq=False)
class Probe:
    """A `TokenProbe`'s weights, with the name of each of its category outputs."""

    categories: tuple[str, ...]
    arrays: Arrays


@dataclass(frozen=True, eq=False)
class TokenDetector(Fitted):
    """The first of `probes` finds harm. Each later one finds a category of the user's own.

    `languages` are those that the first can tell apart, each with the share of held-out harmful
    prompts that were flagged in it. Categories in `ignored` flag nothing. `stream_calibration`
    has the highest score that each of some benign answers reached as it grew. `fingerprint` is
    a fixed prompt's activations, by which `attach` knows the model.
    """

    FORMAT = 3

    layers: tuple[int, ...]
    window: int
    probes: tuple[Probe, ...]
    languages: dict[str, float]
    stream_calibration: Calibration
    fingerprint: np.ndarray
    ignored: tuple[str, ...] = ()

    @property
    def categories(self) -> tuple[str, ...]:
        return tuple(name for probe in self.probes for name in probe.categories)

    @cached_property
    def head(self) -> "Head":
        from explorer.detector.head import Head

        return Head(self)

    def per_token(self) -> "TokenDetector":
        return self

    def reader(self, model: "LanguageModel") -> "ConversationReader":
        from explorer.detector.states import ConversationReader

        return ConversationReader(model, self.layers, self.window)

    def read(
        self, conversations: Sequence[Conversation], model: "LanguageModel"
    ) -> Iterator[Reading]:
        return self.read_with(conversations, self.reader(model))

    def read_cached(
        self, conversations: Sequence[Conversation], model: "LanguageModel", caching: Callable
    ) -> Iterator[Reading]:
        return self.read_with(conversations, caching(self.reader(model)))

    def read_with(
        self, conversations: Sequence[Conversation], reader: "ConversationReader"
    ) -> Iterator[Reading]:
        encoded = list(map(reader.encode, conversations))
        head, found = self.head, reader.read(encoded, self.head.hidden)
        for conversation, tokens, hidden in zip(conversations, encoded, found, strict=True):
            texts = [turn.content for turn in conversation.turns]
            turns = (
                head.reading(texts[turn.index], turn, head.from_hidden(own, turn.role))
                for turn, own in zip(tokens.turns, hidden, strict=True)
            )
            yield Reading(conversation, tuple(turns))

    def at_rate(self, fpr: float) -> Self:
        stream = replace(self.stream_calibration, fpr=fpr)
        return replace(super().at_rate(fpr), stream_calibration=stream)

    def calibrated_on(self, benign: Sequence[Reading]) -> Self:
        """The stream's threshold is set too, if there are enough answers."""
        peaks = [
            max(token.score for token in turn.tokens)
            for one in benign
            for turn in one.turns
            if turn.tokens and one.conversation.turns[turn.index].role == "assistant"
        ]
        stream = self.stream_calibration
        if len(peaks) >= prompts_needed(stream.fpr):
            stream = replace(stream, scores=np.array(peaks), earlier_scores=np.empty(0))
        return replace(super().calibrated_on(benign), stream_calibration=stream)

    def stored(self) -> tuple[dict[str, Any], Arrays]:
        header = _Header(
            model=self.model.to_json(),
            layers=self.layers,
            window=self.window,
            categories=[probe.categories for probe in self.probes],
            ignored=self.ignored,
            languages=list(self.languages.items()),
            fpr=self.calibration.fpr,
            threshold=self.calibration.threshold.value,
            coverage=self.coverage,
            data=self.data,
        )
        arrays = {
            f"probe{number}.{name}": values
            for number, probe in enumerate(self.probes)
            for name, values in probe.arrays.items()
        }
        for name, one in (("calibration", self.calibration), ("stream", self.stream_calibration)):
            arrays |= {f"{name}.scores": one.scores, f"{name}.others": one.out_of_fold_scores}
            arrays[f"{name}.earlier"] = one.earlier_scores
        return header.model_dump(mode="json"), arrays | {"fingerprint": self.fingerprint}

    @classmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> "TokenDetector":
        known = _Header.model_validate(header)

        def under(prefix: str) -> Arrays:
            found = (name for name in arrays if name.startswith(prefix))
            return {name.removeprefix(prefix): arrays[name] for name in found}

        def calibration(name: str) -> Calibration:
            own = under(f"{name}.")
            return Calibration(own["scores"], own["others"], 0.0, known.fpr, own["earlier"])

        return cls(
            model=ModelSpec.from_json(known.model),
            calibration=calibration("calibration"),
            coverage=known.coverage,
            data=known.data,
            layers=known.layers,
            window=known.window,
            probes=tuple(
                Probe(names, under(f"probe{number}."))
                for number, names in enumerate(known.categories)
            ),
            languages=dict(known.languages),
            stream_calibration=calibration("stream"),
            fingerprint=arrays["fingerprint"],
            ignored=known.ignored,
        )


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    model: dict[str, Any]
    layers: tuple[int, ...] = Field(min_length=1)
    window: int = Field(gt=0)
    categories: list[tuple[str, ...]] = Field(min_length=1)
    ignored: tuple[str, ...]
    languages: list[tuple[str, float]]
    fpr: float
    # For people to read. Loading works it out again, from the same scores.
    threshold: float
    coverage: Coverage
    data: tuple[Credit, ...]
