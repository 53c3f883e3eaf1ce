"""What every detector has, whichever format its file is in."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from explorer.detector.calibration import Calibration
from explorer.detector.verdicts import Coverage, Credit, Reading
from explorer.errors import ExplorerError
from explorer.models.spec import ModelSpec
from explorer.prompts.conversation import Conversation

if TYPE_CHECKING:
    from explorer.detector.token_detector import TokenDetector
    from explorer.models.loading import LanguageModel

Arrays = dict[str, np.ndarray]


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

    def at_rate(self, fpr: float) -> "Fitted":
        """With its thresholds at another false-alarm rate."""
        return replace(self, calibration=replace(self.calibration, fpr=fpr))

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

    @abstractmethod
    def stored(self) -> tuple[dict[str, Any], Arrays]:
        """Its file's header, but for the format and the checksum, and its arrays."""

    @classmethod
    @abstractmethod
    def parsed(cls, header: dict[str, Any], arrays: Arrays) -> "Fitted":
        """The reverse of `stored`. Raises `ValueError` where the parts do not fit together."""
