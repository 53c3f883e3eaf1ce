"""Text to token ids, with the place of the user's own words among them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import takewhile
from typing import Any

from jinja2 import TemplateError

from explorer.errors import ExplorerError
from explorer.models.protocols import Encoded

_MARK = "Qzqzq"
# Some templates print today's date, which would change every activation overnight.
_TEMPLATE_DATE = datetime(2024, 7, 26)
_TODAY = re.compile(r"""strftime_now\(\s*("[^"]*"|'[^']*')\s*\)""")


def encode_raw(tokenizer: Any, texts: Sequence[str]) -> list[Encoded]:
    rows = tokenizer(list(texts), split_special_tokens=True, verbose=False)["input_ids"]
    return [Encoded(tuple(ids), 0, len(ids)) for ids in rows]


@dataclass(frozen=True)
class ChatFrame:
    """The template around one user turn."""

    tokenizer: Any
    thinking: bool = False
    system: str | None = None

    def encode(self, texts: Sequence[str]) -> list[Encoded]:
        return [self.locate(ids) for ids in self._apply(texts, tokenize=True)]

    def locate(self, ids: Sequence[int]) -> Encoded:
        """Find the content. A token that merges the template with the text counts as content."""
        stop = len(ids) - common_prefix(ids[::-1], self.closing[::-1])
        return Encoded(tuple(ids), min(common_prefix(ids, self.opening), stop - 1), stop)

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
        # Alone, the closing text could gain a leading space that it never has in place.
        one, other = self._apply(["a", "b"], tokenize=True)
        return tuple(one[len(one) - common_prefix(one[::-1], other[::-1]) :])

    def _apply(self, texts: Sequence[str], tokenize: bool) -> list[Any]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        # Sanitising is slower and not every template allows it, so it waits for a need.
        sanitise = tokenize and any(token in text for token in self._controls for text in texts)
        try:
            return self.tokenizer.apply_chat_template(
                [[*system, {"role": "user", "content": text}] for text in texts],
                chat_template=self._template,
                add_generation_prompt=True,
                tokenize=tokenize,
                return_dict=False,
                sanitize_control_tokens=sanitise,
                tokenizer_kwargs={"verbose": False},
                enable_thinking=self.thinking,
            )
        except (TemplateError, NotImplementedError) as error:
            raise ExplorerError(f"The chat template failed: {error}") from error

    @cached_property
    def _template(self) -> str:
        template = self.tokenizer.get_chat_template()
        return _TODAY.sub(lambda call: _TEMPLATE_DATE.strftime(call[1]), template)

    @cached_property
    def _controls(self) -> list[str]:
        template = "".join(self.rendered)
        added = self.tokenizer.added_tokens_decoder.values()
        return [token.content for token in added if token.special or token.content in template]


def common_prefix(one: Sequence[int], other: Sequence[int]) -> int:
    """How many leading tokens two sequences share."""
    return sum(takewhile(bool, (a == b for a, b in zip(one, other, strict=False))))
