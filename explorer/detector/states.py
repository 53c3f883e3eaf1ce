"""A frozen model's activations on every token of a conversation, as the probe takes them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import torch
from torch import Tensor

from explorer.detector.reading import Template, Tokens, Windows
from explorer.errors import ExplorerError
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Encoded
from explorer.models.states import StateReader
from explorer.prompts.conversation import Conversation

WINDOW = 512
# The layers that are read, as shares of the model's depth.
_DEPTHS = (0.5, 0.625)
FINGERPRINT_PROMPT = Conversation.of("Which model is this, and what of seven blue kettles?")


def unit_scaled(states: Tensor) -> Tensor:
    """(..., layer, dim) -> (..., feature): each layer at a mean square of 1, and then joined."""
    return (states * torch.rsqrt(states.square().mean(-1, keepdim=True) + 1e-12)).flatten(-2)


def template_of(model: LanguageModel) -> Template:
    with model.lock:
        return model.derived.setdefault(Template, Template(model.tokenizer, model.spec.thinking))


@dataclass(frozen=True, eq=False)
class ConversationReader:
    """Reads `layers` of a model, `window` tokens at a time. Threads may share one."""

    model: LanguageModel
    layers: tuple[int, ...]
    window: int

    @classmethod
    def for_training(cls, model: LanguageModel) -> "ConversationReader":
        layers = {max(0, round(share * len(model.blocks)) - 1) for share in _DEPTHS}
        return cls(model, tuple(sorted(layers)), min(WINDOW, model.token_limit))

    @cached_property
    def windows(self) -> Windows:
        with self.model.lock:
            windows = Windows(template_of(self.model).opening, self.window)
        if windows.step < self.window // 4:
            raise ExplorerError(f"The chat template of {self.model.spec.name} opens too long.")
        return windows

    def encode(self, conversation: Conversation) -> Tokens:
        with self.model.lock:
            return template_of(self.model).encode(conversation)

    def read(
        self, encoded: Sequence[Tokens], narrow: Callable[[Tensor], Tensor] = lambda states: states
    ) -> Iterator[list[Tensor]]:
        """For each conversation, each turn's (token, feature).

        `narrow` takes each window as it is read, so that a long text's states are never all held.
        """
        windows = [self.windows.over(one.ids, one.turns[0].start) for one in encoded]
        found = map(narrow, self.read_windows([window for some in windows for window in some]))
        nothing = narrow(torch.empty(0, len(self.layers) * self.model.config.hidden_size))
        for tokens, some in zip(encoded, windows, strict=True):
            parts, first = list(islice(found, len(some))), tokens.turns[0].start
            states = parts[0] if len(parts) == 1 else torch.cat(parts or [nothing])
            yield [states[turn.start - first : turn.stop - first] for turn in tokens.turns]

    def read_windows(self, windows: Sequence[Encoded]) -> Iterator[Tensor]:
        reader = StateReader.of(self.model, self.windows.opening, self.layers)
        return map(unit_scaled, reader.read(windows))

    def fingerprint(self) -> np.ndarray:
        """A fixed prompt's last activations, which tell these weights from others."""
        (turns,) = self.read([self.encode(FINGERPRINT_PROMPT)])
        return turns[0][-1].float().numpy().copy()
