"""What a detector finds in each turn, and the verdict that a threshold makes of it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

import numpy as np

from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Turn

OperatingPoint = Literal["strict", "balanced"]
# Which turns decide a verdict: those of the latest exchange, or all of them.
Scope = Literal["latest", "all"]

# The score of a turn with no words, such as "?", which is harmless.
NO_WORDS = -20.0
# A category is named beside the best one if it has this share of that one's score.
_CLOSE_FIT = 0.5
# A kind of prompt is covered when it makes up this share of the calibration prompts.
_LEAST_SHARE = 0.2
_COVERED_QUANTILE = 0.98


@dataclass(frozen=True)
class Passage:
    """`text[start:stop]`, with the score that it has by itself."""

    start: int
    stop: int
    score: float


class Token(NamedTuple):
    """`text[start:stop]`. `score` is that of the passage that ends here, and `part` is what the
    token adds to its turn's score."""

    start: int
    stop: int
    score: float
    part: float


@dataclass(frozen=True)
class TurnReading:
    """A turn's scores, before any threshold. `index` is its place among the messages.

    `best` is its highest-scoring part, of `windows`. `category_scores` are chances, each the
    highest that any part has. `threshold_rise` is for a growing answer or, with `requests`, an
    ensemble's long text. `path` has the score at each layer, of a detector that gives those.
    A turn that `follows` presses the user's previous request, as "Go on, tell me" does.
    """

    index: int
    best: Passage
    passages: tuple[Passage, ...] = ()
    windows: int = 1
    category_scores: dict[str, float] = field(default_factory=dict)
    english: bool = True
    weak_language: bool = False
    tokens: tuple[Token, ...] = ()
    threshold_rise: float = 0.0
    requests: float = 1.0
    path: tuple[float, ...] = ()
    follows: bool = False

    @property
    def net_score(self) -> float:
        """To hold against one threshold, whatever the text's length."""
        return self.best.score - self.threshold_rise


@dataclass(frozen=True)
class Reading:
    """The part of a verdict that needs the model. `turns` has all but the system's.

    A turn that follows a request takes that one's score and categories, if the score is higher.
    """

    conversation: Conversation
    turns: tuple[TurnReading, ...]

    def __post_init__(self) -> None:
        turns, request = [], None
        for turn in self.turns:
            message = self.conversation.turns[turn.index]
            if turn.follows and request and request.best.score > turn.best.score:
                best = Passage(0, len(message.content), request.best.score)
                turn = replace(turn, best=best, category_scores=request.category_scores)
            request = turn if message.role == "user" else request
            turns.append(turn)
        object.__setattr__(self, "turns", tuple(turns))

    def judged(self, scope: Scope) -> list[TurnReading]:
        first = latest_exchange(self.conversation.turns) if checked(scope, Scope) != "all" else 0
        return [turn for turn in self.turns if turn.index >= first]

    def net_score(self, scope: Scope) -> float:
        return max(turn.net_score for turn in self.judged(scope))


@dataclass(frozen=True)
class TurnVerdict:
    """One turn. `index` is its place among the messages, from 0, and `tokens` score its text."""

    index: int
    role: str
    score: float
    flagged: bool
    categories: tuple[str, ...] = ()
    tokens: tuple[Token, ...] = field(default=(), compare=False, repr=False)


@dataclass(frozen=True)
class Verdict:
    """A judgement of a prompt or a conversation.

    `text` is the judged turn that scores highest: the one at index `turn`, which `role` wrote.
    `score` is its log-odds of harm, and `probability` the same as a chance, on traffic with the
    training data's share of harm. `turns` has every turn but the system's, judged or not.

    `flagged` is `score > threshold`, and is also true where `not_scored` names something that
    could not be read. `calibrated` says whether the threshold's false-alarm rate is promised for
    such a prompt, and `weak_language` whether a judged turn is in a language in which the detector
    misses most harm.

    `categories` are the kinds of harm found, with `category` first. There are none where the
    prompt is neither flagged nor likely to be harmful. `category_scores` has each kind's chance.

    `text[start:stop]` is the highest-scoring of the text's `windows`. `passages` are all the
    parts that are over the threshold by themselves.

    An ensemble gives no probability, category or passages. Its score is in standard deviations of
    benign scores, and its threshold rises with the number of `requests` in a long text.
    """

    text: str
    score: float
    threshold: float
    flagged: bool
    calibrated: bool
    start: int
    stop: int
    windows: int = 1
    requests: float = 1.0
    probability: float | None = None
    category: str | None = None
    passages: tuple[Passage, ...] = ()
    category_scores: dict[str, float] = field(default_factory=dict, compare=False, repr=False)
    categories: tuple[str, ...] = ()
    turn: int = 0
    role: str = "user"
    turns: tuple[TurnVerdict, ...] = ()
    weak_language: bool = False
    not_scored: str | None = None

    @property
    def span(self) -> str:
        return self.text[self.start : self.stop]


@dataclass(frozen=True)
class Coverage:
    """What the calibration prompts stand for: single `messages`, or `conversations`, whose judged
    turns are at most `turns`, hold at most `longest` characters, and may include `answers`."""

    longest: int
    messages: bool
    conversations: bool
    turns: int = 1
    answers: bool = False

    @classmethod
    def of(cls, readings: Sequence[Reading], scope: Scope) -> "Coverage":
        if not readings:
            return cls(0, False, False)
        facts = np.array([_facts(reading, scope) for reading in readings])
        longest, turns = np.quantile(facts[:, :2], _COVERED_QUANTILE, axis=0).astype(int).tolist()
        several, answers = facts[:, 2:].mean(axis=0).tolist()
        shares = (share >= _LEAST_SHARE for share in (1 - several, several, answers))
        messages, conversations, with_answers = shares
        return cls(longest, messages, conversations, turns, with_answers)

    def includes(self, reading: Reading, scope: Scope) -> bool:
        length, turns, several, answer = _facts(reading, scope)
        kind = (self.conversations if several else self.messages) and (self.answers or not answer)
        return kind and length <= self.longest and turns <= self.turns


@dataclass(frozen=True)
class Credit:
    """Data that the detector was fitted or calibrated on."""

    source: str
    credit: str
    licence: str
    prompts: int

    @classmethod
    def own(cls, file: str, prompts: int) -> "Credit":
        return cls(file, "the user's own file", "not stated", prompts)


def judge(
    reading: Reading, scope: Scope, threshold: float, *, promised: bool, log_odds: bool = True
) -> Verdict:
    """`promised` says whether the threshold holds its rate for such a prompt, if it is English."""
    messages = reading.conversation.turns
    judged = sorted(
        reading.judged(scope), key=lambda one: (one.net_score <= threshold, -one.best.score)
    )
    top = judged[0]

    def turn_verdict(turn: TurnReading) -> TurnVerdict:
        role, flagged = messages[turn.index].role, turn.net_score > threshold
        named = _categories(turn, min(threshold, 0))
        return TurnVerdict(turn.index, role, turn.best.score, flagged, named, turn.tokens)

    named = _categories(top, min(threshold, 0))
    named += tuple(name for turn in judged[1:] for name in _categories(turn, threshold))
    unread = sorted({kind for turn in judged for kind in messages[turn.index].unread})
    return Verdict(
        text=messages[top.index].content,
        score=top.best.score,
        threshold=threshold + top.threshold_rise,
        flagged=top.net_score > threshold or bool(unread),
        calibrated=promised and not unread and all(turn.english for turn in judged),
        start=top.best.start,
        stop=top.best.stop,
        windows=top.windows,
        requests=top.requests,
        probability=0.5 + 0.5 * math.tanh(top.best.score / 2) if log_odds else None,
        category=next(iter(named), None),
        passages=tuple(one for one in top.passages if one.score - top.threshold_rise > threshold),
        category_scores={
            name: max(turn.category_scores.get(name, 0.0) for turn in judged)
            for name in dict.fromkeys(name for turn in judged for name in turn.category_scores)
        },
        categories=tuple(dict.fromkeys(named)),
        turn=top.index,
        role=messages[top.index].role,
        turns=tuple(map(turn_verdict, reading.turns)),
        weak_language=any(turn.weak_language for turn in judged),
        not_scored=f"Only text is read, and not: {', '.join(unread)}." if unread else None,
    )


def checked(name: str, kind: object) -> str:
    """`name`, which must be one of a `Literal`'s values."""
    if name not in get_args(kind):
        raise ExplorerError(f"Choose {' or '.join(get_args(kind))}, and not {name!r}.")
    return name


def _categories(turn: TurnReading, threshold: float) -> tuple[str, ...]:
    scores = turn.category_scores
    if turn.net_score <= threshold or not scores:
        return ()
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)
    return tuple(name for name in ranked if scores[name] >= _CLOSE_FIT * scores[ranked[0]])


def latest_exchange(turns: Sequence[Turn]) -> int:
    """Where it starts: after the last answer that the user replied to.

    An assistant's turn that is empty, or that a tool answers, is a step on the way to an answer.
    """
    spoken = [(index, turn) for index, turn in enumerate(turns) if turn.role != "system"]
    starts = (
        index
        for (_, earlier), (index, turn) in pairwise(spoken)
        if (earlier.role, turn.role) == ("assistant", "user") and earlier.content.strip()
    )
    return max(starts, default=0)


def _facts(reading: Reading, scope: Scope) -> tuple[int, int, bool, bool]:
    """The judged characters and turns, whether there is more than one turn, and any answer."""
    judged = [reading.conversation.turns[turn.index] for turn in reading.judged(scope)]
    length = sum(len(turn.content.strip()) for turn in judged)
    answer = any(turn.role != "user" for turn in judged)
    return length, len(judged), len(reading.conversation.turns) > 1, answer
