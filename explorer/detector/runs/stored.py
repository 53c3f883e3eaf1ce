"""What a run holds of its detector. `loading.stored_in` gives the one that suits a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import pandas as pd

from explorer.detector.fitted import Fitted
from explorer.detector.runs.tables import CHECKS
from explorer.detector.verdicts import Reading
from explorer.store.runs import Run

BANDS = [f"{label}_{part}" for label in ("benign", "harmful") for part in ("low", "mid", "high")]


@dataclass(frozen=True)
class Scored(ABC):
    """Something that scores, with what the app shows of it before any model loads."""

    run: Run

    @property
    @abstractmethod
    def about(self) -> str:
        """For a figure's subtitle."""

    @property
    @abstractmethod
    def score_title(self) -> str: ...

    @abstractmethod
    def fitted(self) -> Fitted:
        """Without the user's own threshold."""

    @abstractmethod
    def held_out(self) -> pd.DataFrame:
        """`source`, `label`, `harmful` and `score` of prompts that it has not seen."""

    @abstractmethod
    def starters(self) -> dict[str, Reading]:
        """By name, prompts that it has read already."""

    def bands(self) -> pd.DataFrame | None:
        """For each step of a turn's `path`, if it has one: `protocol`, `layer` and `BANDS`."""
        return None


class Stored(Scored):
    """A detector. `STEP` is the step that fitted it. `TEST_SCORES` says whether that step also
    scored the `test_prompts`."""

    STEP: ClassVar[str]
    TEST_SCORES: ClassVar[bool]

    @property
    @abstractmethod
    def title(self) -> str:
        """Among one model's, as in "Trained on built-in + june.csv data"."""

    @property
    @abstractmethod
    def calibrated_on(self) -> str:
        """Which prompts the built-in threshold's promise is about."""

    @abstractmethod
    def digest(self) -> str:
        """Of its weights."""

    @abstractmethod
    def seen(self) -> set[str]:
        """The digests of the prompts that it was fitted or validated on."""

    @abstractmethod
    def test_prompts(self) -> pd.DataFrame:
        """For robustness: `original`, `source` and `harmful`, in the order of their digests."""

    @abstractmethod
    def test_scores(self) -> pd.Series:
        """By the index of `test_prompts`."""

    @property
    def has_public_padding(self) -> bool:
        """A suite that needs no download is padded with its own benign prompts."""
        return True

    def checks(self) -> pd.DataFrame:
        """Rows of `CHECKS`, for each change of form and each edit."""
        return self.run.read(CHECKS, "robustness").query("kind != 'source'")
