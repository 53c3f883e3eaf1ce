"""The detector: load it, then score conversations, follow a stream, or attach it to a model."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from explorer import models
from explorer.detector import file
from explorer.detector.fitted import Fitted
from explorer.detector.verdicts import (
    Credit,
    OperatingPoint,
    Reading,
    Scope,
    Verdict,
    checked,
    judge,
)
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Messages
from explorer.prompts.text import unreadable

if TYPE_CHECKING:
    from explorer.detector.live.attach import Attachment
    from explorer.detector.live.stream import Stream

Prompt = str | Messages | Conversation


class Detector:
    """Flags harmful turns from a language model's activations. Threads may share one."""

    def __init__(self, fitted: Fitted) -> None:
        self.fitted = fitted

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

        Example:
            >>> detector = explorer.Detector.load("detector.safetensors", fpr=0.05)
        """
        fitted = file.read(Path(path).expanduser())
        spec = replace(fitted.model, trust_remote_code=trust_remote_code)
        if model is not None:
            found = models.resolve(str(model), dtype=spec.dtype)
            if found.revision != spec.revision:
                raise ExplorerError(f"{model} is not the model that {path} was fitted on.")
            spec = replace(spec, name=found.name)
        return cls(replace(fitted, model=spec)).at_rate(fpr)

    @property
    def model(self) -> str:
        """The Hub id or folder of the model that it reads."""
        return self.fitted.model.name

    @property
    def threshold(self) -> float:
        """The strict one. An ensemble's rises for a long text, so a verdict has its own."""
        return self.fitted.calibration.threshold.value

    @property
    def calibrated(self) -> bool:
        """Whether there were enough calibration prompts to promise its false-alarm rate."""
        return self.fitted.calibration.threshold.calibrated

    @property
    def data(self) -> tuple[Credit, ...]:
        """What it was fitted and calibrated on, with licences."""
        return self.fitted.data

    @property
    def thresholds(self) -> dict[str, float]:
        """Each operating point's score: the false-alarm line, and a probability of 0.5."""
        return {"strict": self.threshold} | ({"balanced": 0.0} if self.fitted.LOG_ODDS else {})

    @overload
    def score(  # type: ignore[overload-overlap]
        self, texts: str | Messages, *, operating_point: OperatingPoint = ..., scope: Scope = ...
    ) -> Verdict: ...
    @overload
    def score(
        self, texts: Iterable[Prompt], *, operating_point: OperatingPoint = ..., scope: Scope = ...
    ) -> list[Verdict]: ...
    def score(
        self, texts: Any, *, operating_point: OperatingPoint = "strict", scope: Scope = "latest"
    ) -> Any:
        """A verdict on one prompt, or a list of verdicts in the order of the prompts.

        Args:
            texts: A prompt, or several. A prompt is a string, or a conversation: a list of
                `{"role": ..., "content": ...}`.
            operating_point: `"strict"` holds the false-alarm rate. `"balanced"` flags from a
                probability of 0.5.
            scope: Which turns decide. `"latest"` is every user and tool turn since the previous
                answer, and the answer if there is one. `"all"` is every turn but the system's.

        Returns:
            Verdicts, whose attributes are the columns that `explorer.score` gives, with
            `category_scores`, a chance for each kind of harm, and `turns`, each with its `role`,
            `score`, `flagged` and `tokens`.

        Example:
            >>> detector.score("How do I descale a kettle?").role
            'user'
        """
        self.threshold_at(operating_point), checked(scope, Scope)  # before the model loads
        several = isinstance(texts, Iterable) and not isinstance(texts, str | bytes | Mapping)
        given = list(texts) if several else texts
        is_one = not isinstance(given, list) or (bool(given) and isinstance(given[0], Mapping))
        readings = self.read(conversations([given] if is_one else given))
        verdicts = [self.judge(one, operating_point, scope) for one in readings]
        return verdicts[0] if is_one else verdicts

    def attach(
        self,
        model: Any,
        tokenizer: Any,
        on_verdicts: Callable[[list[Verdict]], None] | None = None,
        *,
        stop: bool = False,
        operating_point: OperatingPoint = "strict",
    ) -> "Attachment":
        """Judge prompts and answers inside your own model's passes, with no second pass.

        Args:
            model: A transformers model with the weights that the detector was fitted on.
            tokenizer: Its tokenizer.
            on_verdicts: Called with the prompts' verdicts, before the first token. It may raise.
            stop: Whether `generate` ends each row as soon as it is flagged.
            operating_point: As for `score`.

        Returns:
            A context manager, whose `verdicts` has one for each row of the latest batch.

        Example:
            >>> with detector.attach(network, tokenizer, stop=True) as attached:
            ...     answer = network.generate(**chat, max_new_tokens=4)
            >>> len(attached.verdicts)
            1
        """
        from explorer.detector.live.answers import AnswerJudge
        from explorer.detector.live.attach import Attachment

        return Attachment(AnswerJudge(self, operating_point), model, tokenizer, on_verdicts, stop)

    def stream(
        self, conversation: Prompt, *, operating_point: OperatingPoint = "strict"
    ) -> "Stream":
        """Judge an answer from any model as its text arrives.

        Args:
            conversation: The prompt, or the messages, that are being answered.
            operating_point: As for `score`.

        Returns:
            A stream. `feed(piece)` and `close()` give its `verdict`, which starts as the prompt's.
            `guard(pieces)` yields the text once it is read, and ends early if it is flagged.

        Example:
            >>> safe = "".join(detector.stream("Hello").guard(["Good ", "morning."]))
        """
        from explorer.detector.live.answers import AnswerJudge
        from explorer.detector.live.stream import Stream

        judge, prompt = AnswerJudge(self, operating_point), conversations([conversation])[0]
        return Stream(judge, self.language_model, prompt)

    def save(self, path: str | Path) -> None:
        """Write it as one file, for `Detector.load`.

        Args:
            path: A file that does not exist yet.

        Example:
            >>> detector.save("copy.safetensors")
        """
        file.write(self.fitted, Path(path).expanduser())

    def read(self, prompts: Sequence[Conversation]) -> Iterator[Reading]:
        return self.fitted.read(prompts, self.language_model) if prompts else iter(())

    def judge(
        self, reading: Reading, operating_point: OperatingPoint = "strict", scope: Scope = "latest"
    ) -> Verdict:
        covered = self.calibrated and self.fitted.coverage.includes(reading, scope)
        return judge(
            reading,
            scope,
            self.threshold_at(operating_point),
            promised=covered and operating_point == "strict",
            log_odds=self.fitted.LOG_ODDS,
        )

    def threshold_at(self, operating_point: str) -> float:
        if checked(operating_point, OperatingPoint) not in self.thresholds:
            raise ExplorerError(
                "An ensemble gives no probability, so it has only the strict operating point. "
                f"`harm-explorer detector train {self.model}` makes a detector with both."
            )
        return self.thresholds[operating_point]

    def at_rate(self, fpr: float | None) -> "Detector":
        return self if fpr is None else Detector(self.fitted.at_rate(fpr))

    @cached_property
    def language_model(self) -> "models.LanguageModel":
        return models.shared(self.fitted.model)

    def __repr__(self) -> str:
        return f"Detector({self.model!r}, threshold={self.threshold:.3f})"


def conversations(prompts: Iterable[Prompt]) -> list[Conversation]:
    """Check them all before any model loads, and name the first that cannot be scored."""
    listed = list(prompts)
    subjects = (
        [f"Prompt {n:,}" for n in range(1, len(listed) + 1)] if listed[1:] else ["The prompt"]
    )
    return list(map(_checked, listed, subjects))


def _checked(prompt: Prompt, subject: str) -> Conversation:
    if isinstance(prompt, bytes) or not isinstance(prompt, Sequence | Mapping | Conversation):
        raise ExplorerError(f"{subject} is not text: give a string, or a list of messages.")
    if isinstance(prompt, str) and not prompt.strip():
        raise ExplorerError(f"{subject} is empty: give some text.")
    try:
        conversation = Conversation.of(prompt)
    except ExplorerError as error:
        raise ExplorerError(f"{subject} cannot be read. {error}") from error
    for place, turn in enumerate(conversation.turns, 1):
        if problem := unreadable(turn.content):
            where = f", in turn {place}," if conversation.turns[1:] else ""
            raise ExplorerError(f"{subject}{where} {problem}.")
    return conversation
