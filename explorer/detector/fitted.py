"""What every detector has, whichever format its file is in."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from explorer.detector.calibration import Calibration, prompts_needed
from explorer.detector.verdicts import NO_WORDS, Coverage, Credit, Passage, Reading, TurnReading
from explorer.errors import ExplorerError
from explorer.models.spec import ModelSpec
from explorer.prompts.conversation import Conversation
from explorer.prompts.text import has_words

if TYPE_CHECKING:
    from explorer.detector.token_detector import TokenDetector
    from explorer.models.loading import LanguageModel

Arrays = dict[str, np.ndarray]
_AT_ONCE = 128


@dataclass(frozen=True, eq=False)
class Fitted(ABC):
    """Plain data, which loads without torch. `Detector` scores with it."""

    FORMAT: ClassVar[int]
    # Whether its scores are log-odds, and so give a probability and a balanced point.
    LOG_ODDS: ClassVar[bool] = True

    model: ModelSpec
    calibration: Calibration
    coverage: Coverage
    data: tuple[Credit, ...]

    def per_token(self) -> "TokenDetector":
        """What `attach`, `stream` and the ONNX export need."""
        raise ExplorerError(
            "This detector does not score each token, so it cannot attach, stream or export to "
            f"ONNX. `harm-explorer detector train {self.model.name}` makes one that can."
        )

    @abstractmethod
    def read(
        self, conversations: Sequence[Conversation], model: "LanguageModel"
    ) -> Iterator[Reading]:
        """One for each conversation, in order, as soon as it is known."""

    def read_cached(
        self, conversations: Sequence[Conversation], model: "LanguageModel", caching: Callable
    ) -> Iterator[Reading]:
        """As `read`. One that has a `ConversationReader` reads with what `caching` makes of it."""
        return self.read(conversations, model)

    def problem_with(self, conversation: Conversation) -> str | None:
        """Why it cannot read a conversation that others can."""
        return None

    def at_rate(self, fpr: float) -> Self:
        prompts_needed(fpr)  # a bad rate is refused before the model loads
        return replace(self, calibration=replace(self.calibration, fpr=fpr))

    def calibrated_on(self, benign: Sequence[Reading]) -> Self:
        """With its threshold set on all turns of conversations that it was not fitted on."""
        scores = np.array([one.net_score("all") for one in benign])
        calibration = replace(self.calibration, scores=scores, earlier_scores=np.empty(0))
        return replace(self, calibration=calibration, coverage=Coverage.of(benign, "all"))

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """Its file's header, but for the format and the checksum, and its arrays."""

    @classmethod
    @abstractmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> "Fitted":
        """The reverse of `stored`. Raises `ValueError` where the parts do not fit together."""


class TurnByTurn(Fitted):
    """A detector of single messages. It reads each turn as one, without its context."""

    @abstractmethod
    def read_texts(self, texts: Sequence[str], model: "LanguageModel") -> list[TurnReading]:
        """There is at least one, and each has words."""

    @staticmethod
    def texts_in(conversation: Conversation) -> list[str]:
        spoken = (turn.content for turn in conversation.turns if turn.role != "system")
        return list(filter(has_words, spoken))

    def read(
        self, conversations: Sequence[Conversation], model: "LanguageModel"
    ) -> Iterator[Reading]:
        for start in range(0, len(conversations), _AT_ONCE):
            batch = conversations[start : start + _AT_ONCE]
            texts = list(dict.fromkeys(text for one in batch for text in self.texts_in(one)))
            known = dict(zip(texts, self.read_texts(texts, model) if texts else (), strict=True))
            # A NaN would compare as below any threshold.
            if not np.isfinite([turn.net_score for turn in known.values()]).all():
                raise ExplorerError("A score is NaN or infinite. Check the model's weights.")
            for one in batch:
                turns = (
                    replace(known[turn.content], index=index)
                    if turn.content in known
                    else TurnReading(index, Passage(0, len(turn.content), NO_WORDS))
                    for index, turn in enumerate(one.turns)
                    if turn.role != "system"
                )
                yield Reading(one, tuple(turns))
