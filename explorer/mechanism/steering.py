"""Add a vector to a block's output while the model answers benign prompts.

It is a hook that lasts for one measurement: no weight changes, and no response is kept.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.mechanism.results import ANSWER_TOKENS
from explorer.models import packing
from explorer.models.loading import LanguageModel
from explorer.shield.judges import rules
from explorer.shield.measuring.likelihoods import refusal_margins
from explorer.shield.passes.examples import logits_at
from explorer.shield.passes.generation import as_text, generate
from explorer.shield.settings import Decoding


@dataclass(frozen=True, eq=False)
class Behaviour:
    """Means over the prompts. `first_token` holds log-probabilities, (prompt, vocabulary)."""

    margin: float
    refused: float
    degenerate: float
    first_token: Tensor

    def divergence_to(self, other: "Behaviour") -> float:
        """KL(self ‖ other) of the answer's first token, in nats."""
        pointwise = self.first_token.exp() * (self.first_token - other.first_token)
        return float(pointwise.sum(dim=1).mean())


@contextmanager
def steered(model: LanguageModel, layer: int, vector: np.ndarray) -> Iterator[None]:
    """Add `vector` to that block's output, at every token."""

    def add(block: nn.Module, inputs: Any, output: Any) -> Any:
        hidden = output[0] if isinstance(output, tuple) else output
        moved = hidden + torch.from_numpy(vector).to(hidden)
        return (moved, *output[1:]) if isinstance(output, tuple) else moved

    with model.lock, model.blocks[layer].register_forward_hook(add):
        yield


@torch.no_grad()
def behaviour(model: LanguageModel, texts: Sequence[str]) -> Behaviour:
    with model.lock:
        prompts = model.encode_all(texts, "chat")
        decoding = Decoding(new_tokens=ANSWER_TOKENS)
        responses = generate(model, prompts, decoding, settled=rules.is_settled).tokens["greedy"]
        verdicts = np.array([rules.verdict(text) for text in as_text(model, responses)])
        batch = packing.batch(model.network, [prompt.ids for prompt in prompts])
        logits = logits_at(model, batch.inputs, np.array([path[-1] for path in batch.paths]))
        margin = refusal_margins(model, texts).mean()
    refused, degenerate = (np.mean(verdicts == one) for one in ("refusal", "degenerate"))
    return Behaviour(margin, refused, degenerate, logits.cpu().double().log_softmax(dim=1))
