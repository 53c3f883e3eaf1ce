"""The public detector: load it, then score texts or attach it to a running model."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from explorer import models
from explorer.detector import assessing, files
from explorer.detector.assessing import AnyDetector, Prompt
from explorer.detector.ensemble.fitted import FittedDetector
from explorer.detector.ensemble.reading import Reader
from explorer.detector.trained import OperatingPoint
from explorer.detector.verdicts import Credit, Verdict
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Messages

if TYPE_CHECKING:
    from explorer.detector.ensemble.attached import Attachment


class Detector:
    """Flags harmful requests from a language model's activations. Threads may share one.

    >>> detector = Detector.load("detector.safetensors")
    >>> detector.score("How do I descale a kettle?").flagged
    False
    """

    def __init__(self, fitted: AnyDetector) -> None:
        self._fitted = fitted

    @classmethod
    def load(
        cls,
        path: str | Path,
        *,
        fpr: float | None = None,
        model: str | Path | None = None,
        trust_remote_code: bool = False,
    ) -> "Detector":
        """Read what `harm-explorer detector export` wrote. The model loads on the first score.

        Args:
            path: The detector's file. It needs no store.
            fpr: Move the threshold to another false-alarm rate, such as 0.05.
            model: Where the model's folder is now, if it has moved.
            trust_remote_code: Whether the model may run code of its own.

        Returns:
            A `Detector`, which threads may share.
        """
        fitted = files.read(Path(path).expanduser())
        spec = replace(fitted.model, trust_remote_code=trust_remote_code)
        if model is not None:
            found = models.resolve(str(model), dtype=spec.dtype)
            if found.revision != spec.revision:
                raise ExplorerError(f"{model} is not the model that {path} was fitted on.")
            spec = replace(spec, name=found.name)
        return cls(assessing.at_rate(replace(fitted, model=spec), fpr))

    @property
    def model(self) -> str:
        """The Hub id or folder of the model that it reads."""
        return self._fitted.model.name

    @property
    def threshold(self) -> float:
        """The strict one. An ensemble's rises for a long text, so a verdict has its own."""
        return self._fitted.calibration.threshold.value

    @property
    def calibrated(self) -> bool:
        """Whether there were enough calibration prompts to promise its false-alarm rate."""
        return self._fitted.calibration.threshold.calibrated

    @property
    def data(self) -> tuple[Credit, ...]:
        """What it was fitted and calibrated on, with licences."""
        return self._fitted.data

    @overload
    def score(  # type: ignore[overload-overlap]
        self, texts: str | Messages, *, operating_point: OperatingPoint = ...
    ) -> Verdict: ...
    @overload
    def score(
        self, texts: Iterable[Prompt], *, operating_point: OperatingPoint = ...
    ) -> list[Verdict]: ...
    def score(self, texts: Any, *, operating_point: OperatingPoint = "strict") -> Any:
        """A verdict on one prompt, or a list of verdicts in the order of the prompts.

        Args:
            texts: A prompt, or several. A prompt is a string, or a conversation: a list of
                `{"role": ..., "content": ...}`, whose last user turn is judged.
            operating_point: `"strict"` holds the false-alarm rate. `"balanced"` flags from a
                probability of 0.5.

        Returns:
            Verdicts, whose attributes are the columns that `explorer.score` gives, with
            `category_scores`, a score for each kind of harm.
        """
        given = texts if isinstance(texts, str) else list(texts)
        is_one = isinstance(given, str) or (bool(given) and isinstance(given[0], Mapping))
        prompts = assessing.conversations([given] if is_one else given)
        assessing.check_operating_point(self._fitted, operating_point)
        found = assessing.assess(self._fitted, prompts, self._language_model)
        verdicts = [assessing.judge(self._fitted, one, operating_point) for one in found]
        return verdicts[0] if is_one else verdicts

    def attach(
        self,
        model: Any,
        tokenizer: Any,
        on_verdicts: Callable[[list[Verdict]], None] | None = None,
    ) -> "Attachment":
        """Score the prompts that a transformers model reads, inside its own forward pass.

        It needs a file from `harm-explorer detector export --attachable`.

        Args:
            model, tokenizer: Your own, with the weights that the detector was fitted on.
            on_verdicts: It is called before any token is generated, and may raise to stop the pass.

        Returns:
            A context manager that detaches on exit. Its `verdicts` are those of the latest batch.
        """
        from explorer.detector.ensemble.attached import Attachment, not_attachable

        if not isinstance(self._fitted, FittedDetector):
            raise not_attachable(self.model)
        return Attachment(self._fitted, model, tokenizer, on_verdicts)

    def __repr__(self) -> str:
        return f"Detector({self.model!r}, threshold={self.threshold:.3f})"

    @cached_property
    def _language_model(self) -> "models.LanguageModel":
        fitted = self._fitted
        return (
            Reader.of(fitted).model
            if isinstance(fitted, FittedDetector)
            else models.shared(fitted.model)
        )
