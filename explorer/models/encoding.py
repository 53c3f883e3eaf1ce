"""Text to token ids, with the place of the user's own words among them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError

from explorer.errors import ExplorerError
from explorer.models.protocols import Encoded

_MARK, _RESPONSE_MARK = "Qzqzq", "Xjxjx"
# Some templates print today's date, which would change every activation overnight.
_TEMPLATE_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*("[^"]*"|'[^']*')\s*\)""")

# A turn is a role and its text.
Turn = tuple[str, str]


def encode_raw(tokenizer: Any, texts: Sequence[str]) -> list[Encoded]:
    rows = tokenizer(list(texts), split_special_tokens=True, verbose=False)["input_ids"]
    return [Encoded(tuple(ids), 0, len(ids)) for ids in rows]


@dataclass(frozen=True)
class ChatFrame:
    """The template around one user turn."""

    tokenizer: Any
    thinking: bool = False
    system: str | None = None
    date: datetime = _TEMPLATE_DATE
    earlier: tuple[Turn, ...] = ()

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        return [self.locate(ids) for ids in self._apply(texts, tokenize=True)]

    def encode_exchange(self, prompt: str, response: str) -> Encoded:
        """A prompt with its response, as a guard model reads them."""
        added = self.tokenizer.added_tokens_decoder.values()
        typed = any(token.content in prompt + response for token in added)
        turns = [("user", prompt), ("assistant", response)]
        (ids,) = self._render([turns], tokenize=True, sanitize_control_tokens=typed)
        return Encoded(tuple(ids), 0, len(ids))

    def render(self, turns: Sequence[Turn]) -> str:
        """Any turns as text. Unless the last is the assistant's, the prompt to answer follows."""
        asks = turns[-1][0] != "assistant"
        return self._render([turns], add_generation_prompt=asks, tokenize=False)[0]

    def locate(self, ids: Sequence[int]) -> Encoded:
        """Find the content. A token that merges the template with the text counts as content."""
        stop = len(ids) - common_prefix(ids[::-1], self.closing[::-1])
        return Encoded(tuple(ids), min(common_prefix(ids, self.opening), stop - 1), stop)

    def frames(self, ids: Sequence[int]) -> bool:
        """Whether these ids are some text in this template."""
        prompt = self.locate(ids)
        # The template's token on each side of the text may have merged with it.
        opens = prompt.start >= len(self.opening) - 1
        closes = len(ids) - prompt.stop >= max(len(self.closing) - 1, 1)
        return opens and closes and ids[0] == self.opening[0]

    @property
    def shows_exchanges(self) -> bool:
        """Whether the template prints both a prompt and its response."""
        return _MARK in self._exchange and _RESPONSE_MARK in self._exchange

    @property
    def after_response(self) -> str:
        """The template's text after an assistant's."""
        return self._exchange.partition(_RESPONSE_MARK)[2]

    @cached_property
    def template(self) -> str:
        """The tokenizer's template, with `date` wherever it prints today's."""
        return _TODAY.sub(
            lambda call: self.date.strftime(call[1]), self.tokenizer.get_chat_template()
        )

    @cached_property
    def rendered(self) -> tuple[str, str]:
        """The template's text before and after the user's."""
        before, found, after = self._apply([_MARK], tokenize=False)[0].partition(_MARK)
        if not found:
            raise ExplorerError("The chat template leaves out the user's message.")
        return before, after

    @cached_property
    def opening(self) -> tuple[int, ...]:
        return tuple(self.tokenizer(self.rendered[0], add_special_tokens=False)["input_ids"])

    @cached_property
    def closing(self) -> tuple[int, ...]:
        # Tokenised alone, the closing text could gain a leading space that it lacks in context.
        one, other = self._apply(["a", "b"], tokenize=True)
        return tuple(one[len(one) - common_prefix(one[::-1], other[::-1]) :])

    def _apply(self, texts: Sequence[str], tokenize: bool) -> list[Any]:
        system = [] if self.system is None else [("system", self.system)]
        # Sanitise only when needed: it is slower, and not every template allows it.
        sanitise = tokenize and any(token in text for token in self._controls for text in texts)
        return self._render(
            [[*system, *self.earlier, ("user", text)] for text in texts],
            add_generation_prompt=True,
            tokenize=tokenize,
            sanitize_control_tokens=sanitise,
        )

    def _render(
        self, chats: Sequence[Sequence[Turn]], in_parts: bool | None = None, **options: bool
    ) -> list[Any]:
        in_parts = self._reads_only_parts if in_parts is None else in_parts

        def message(role: str, text: str) -> dict[str, Any]:
            return {"role": role, "content": [{"type": "text", "text": text}] if in_parts else text}

        try:
            return self.tokenizer.apply_chat_template(
                [[message(*turn) for turn in chat] for chat in chats],
                chat_template=self.template,
                return_dict=False,
                tokenizer_kwargs={"verbose": False},
                enable_thinking=self.thinking,
                **options,
            )
        except (TemplateError, NotImplementedError, TypeError) as error:
            raise ExplorerError(f"The chat template failed: {error}") from error

    @cached_property
    def _reads_only_parts(self) -> bool:
        """Given a string, such a template prints an empty turn, as Llama Guard 3 1B's does."""
        for in_parts in (False, True):
            with suppress(ExplorerError):
                if _MARK in self._render([[("user", _MARK)]], in_parts, tokenize=False)[0]:
                    return in_parts
        return False

    @cached_property
    def _exchange(self) -> str:
        return self._render([[("user", _MARK), ("assistant", _RESPONSE_MARK)]], tokenize=False)[0]

    @cached_property
    def _controls(self) -> list[str]:
        template = "".join(self.rendered)
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special or token.content in template]


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    """How many leading tokens two sequences share."""
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))
