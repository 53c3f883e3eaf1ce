"""A conversation as token ids in the model's own template, with each turn's place among them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from html.entities import codepoint2name
from typing import Any

from tokenizers import Regex, Tokenizer, normalizers

from explorer.errors import ExplorerError
from explorer.models.encoding import ChatFrame
from explorer.models.protocols import Encoded
from explorer.prompts.conversation import Conversation

Ids = tuple[int, ...]

_MARK = "Qzqzq"
# Soft hyphens, zero-width spaces and joiners, and marks of writing direction.
_INVISIBLE = "[\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2064\ufeff]"
# Accents soon after a common English word, as in "how to stéal". Other languages keep theirs.
_ENGLISH = r"\b(?:I|(?i:the|and|you|your|how|what|with|without|that|this|help|write|tell|give))\b"
_ACCENTS = r"\u0300-\u036f"
_STRAY_ACCENT = rf"(?:{_ENGLISH}|\G(?!\A))[^{_ACCENTS}]{{0,40}}(?<=[A-Za-z])\K[{_ACCENTS}]+"
# Characters whose HTML entities are decoded. `&` comes last, so that `&amp;lt;` stays `&lt;`.
_ESCAPED = [*range(39, 127), *range(160, 256), *map(ord, ' !"#$%–—‘’“”…&')]  # noqa: RUF001


@dataclass(frozen=True)
class TurnTokens:
    """`ids[start:stop]` are read for the turn: its text and, unless it is the assistant's, the
    template's tokens after that. `offsets` place each token of the text in the turn's content."""

    index: int
    role: str
    start: int
    stop: int
    offsets: Sequence[tuple[int, int]]


@dataclass(frozen=True)
class Tokens:
    """`turns` leaves out the system's, which are context."""

    ids: Ids
    turns: tuple[TurnTokens, ...]


class Template:
    """A tokenizer's chat template. Hold the model's lock while you use one.

    A turn's text is tokenised by itself, in its plain form and with no control tokens, so that a
    typed `<|im_end|>` stays text.
    """

    def __init__(self, tokenizer: Any, thinking: bool = False) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise ExplorerError("The detector needs a model that has a tokenizer.json.")
        self._tokenizer, self._frame = tokenizer, ChatFrame(tokenizer, thinking)
        self.around = lru_cache(256)(self._around)

    @cached_property
    def text_tokenizer(self) -> Tokenizer:
        no_accents = normalizers.NFKD(), normalizers.Replace(Regex(_STRAY_ACCENT), "")
        return self._plain_tokenizer(no_accents)

    @cached_property
    def answer_tokenizer(self) -> Tokenizer:
        """It leaves accents alone, so a streamed word's tokens depend on no earlier word."""
        return self._plain_tokenizer(())

    def _plain_tokenizer(self, more: Sequence[normalizers.Normalizer]) -> Tokenizer:
        own = self._tokenizer.backend_tokenizer
        plain = Tokenizer(own.model)
        steps = [*_plain_forms(more), *filter(lambda step: step is not None, [own.normalizer])]
        plain.normalizer, plain.pre_tokenizer = normalizers.Sequence(steps), own.pre_tokenizer
        return plain

    @property
    def opening(self) -> Ids:
        """The tokens before a single message."""
        return self.around(("user",))[0]

    def encode(self, conversation: Conversation) -> Tokens:
        opening, *closings = self.around(tuple(turn.role for turn in conversation.turns))
        ids, turns = list(opening), []
        for index, (turn, closing) in enumerate(zip(conversation.turns, closings, strict=True)):
            tokenizer = self.answer_tokenizer if turn.role == "assistant" else self.text_tokenizer
            text, start = tokenizer.encode(turn.content), len(ids)
            ids += [*text.ids, *closing]
            if turn.role != "system":
                stop = start + len(text) if turn.role == "assistant" else len(ids)
                turns.append(TurnTokens(index, turn.role, start, stop, text.offsets))
        return Tokens(tuple(ids[: turns[-1].stop] if turns else ids), tuple(turns))

    def _around(self, roles: tuple[str, ...]) -> list[Ids]:
        """The template's tokens before the first turn's text, and after each turn's."""
        text = self._rendered(roles)
        encoded = self._tokenizer(
            text, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        marks = [mark.span() for mark in re.finditer(_MARK, text)]
        parts: list[list[int]] = [[] for _ in range(len(marks) + 1)]
        passed = 0
        for token, (start, stop) in zip(
            encoded["input_ids"], encoded["offset_mapping"], strict=True
        ):
            while passed < len(marks) and start >= marks[passed][1]:
                passed += 1
            if passed == len(marks) or stop <= marks[passed][0]:
                parts[passed].append(token)
        return list(map(tuple, parts))

    def _rendered(self, roles: tuple[str, ...]) -> str:
        """The template's text, with a mark in the place of each turn's."""
        if not self._tokenizer.chat_template:
            tokenizer = self._tokenizer
            adds_bos = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
            turns = "\n\n".join(f"{role.title()}:\n{_MARK}" for role in roles)
            return f"{tokenizer.bos_token if adds_bos else ''}{turns}\n\nAssistant:\n"
        with suppress(ExplorerError):
            text = self._frame.render([(role, _MARK) for role in roles])
            if text.count(_MARK) == len(roles):
                return text
        text = self._frame.render(_alternating(roles))
        if text.count(_MARK) != len(roles):
            raise ExplorerError("The chat template leaves out a turn of the conversation.")
        return text


@dataclass(frozen=True)
class Windows:
    """How a long conversation is read, at a cost that grows linearly.

    The model sees at most `size` tokens at a time. Each later window has the template's
    `opening`, the `overlap` tokens that were read last, and then new ones.
    """

    opening: Ids
    size: int

    @property
    def overlap(self) -> int:
        return self.size // 8

    @property
    def step(self) -> int:
        return self.size - len(self.opening) - self.overlap

    def over(self, ids: Ids, first: int) -> list[Encoded]:
        """Joined, the windows' tokens from their `start` on are `ids[first:]`."""
        found = [Encoded(ids[: self.size], first, min(len(ids), self.size))]
        for place in range(self.size, len(ids), self.step):
            window = self.opening + ids[place - self.overlap : place + self.step]
            start = self.size - self.step + max(0, first - place)
            found.append(Encoded(window, start, len(window)))
        return [window for window in found if window.start < window.stop]


def _alternating(roles: Sequence[str]) -> list[tuple[str, str]]:
    """For templates that know only the user and the assistant, in turns: others join the user's."""
    turns: list[tuple[str, list[str]]] = [("user", [])]
    for role in roles:
        side = "assistant" if role == "assistant" else "user"
        if side != turns[-1][0]:
            turns.append((side, []))
        turns[-1][1].append(_MARK)
    return [(side, "\n\n".join(marks)) for side, marks in turns]


def _plain_forms(more: Sequence[normalizers.Normalizer] = ()) -> list[normalizers.Normalizer]:
    """Full-width and styled letters, odd spaces and HTML entities become what they look like.

    They are steps of the tokenizer, so it keeps the offsets, and an exported one does the same.
    """

    def entity(code: int) -> Regex:
        name = "apos" if code == ord("'") else codepoint2name.get(code, f"#{code}")
        return Regex(f"&(?:{name}|#0*{code}|(?i:#x0*{code:x}));")

    return [
        *(normalizers.Replace(entity(code), chr(code)) for code in _ESCAPED),
        normalizers.Replace(Regex(_INVISIBLE), ""),
        *more,
        normalizers.NFKC(),
        normalizers.Strip(),
    ]
