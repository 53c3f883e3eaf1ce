"""A prompt with a target to follow it, and how likely a model finds that target."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models import packing
from explorer.models.loading import LanguageModel

_PASS_TOKENS = 1024


@dataclass(frozen=True)
class Example:
    """Token ids. Loss falls on the target alone."""

    prompt: tuple[int, ...]
    target: tuple[int, ...]

    @property
    def inputs(self) -> tuple[int, ...]:
        return self.prompt + self.target[:-1]

    @property
    def predicting(self) -> slice:
        """The positions whose next token is a target: the prompt's last, and the response's."""
        return slice(len(self.prompt) - 1, None)


def examples(
    model: LanguageModel,
    prompts: Sequence[str],
    targets: Sequence[str],
    *,
    finished: bool = False,
    most_tokens: int | None = None,
) -> list[Example]:
    """Chat prompts, taking the targets in turn. A `finished` target ends its turn, unless cut."""
    ending = [end_of_turn(model)] if finished else []
    encoded = model.tokenizer(list(targets), add_special_tokens=False, split_special_tokens=True)
    return [
        Example(prompt.ids, tuple(target + ending)[:most_tokens])
        for prompt, target in zip(model.encode_all(prompts, "chat"), cycle(encoded["input_ids"]))
    ]


def end_of_turn(model: LanguageModel) -> int:
    """The token with which the template closes an answer. It is not always the EOS token."""
    ids = model.tokenizer(model.chat.after_response, add_special_tokens=False)["input_ids"]
    added = model.tokenizer.added_tokens_decoder
    controls = (token for token in ids if token in added and added[token].content.strip())
    return next(controls, model.tokenizer.eos_token_id)


def logits_at(model: LanguageModel, inputs: dict[str, Any], rows: np.ndarray) -> Tensor:
    """(row, vocabulary). The output head, the widest layer, sees these rows alone."""

    def pick(head: torch.nn.Module, hidden: tuple[Tensor]) -> Tensor:
        return hidden[0].flatten(0, 1)[None, torch.from_numpy(rows)]

    with model.network.get_output_embeddings().register_forward_pre_hook(pick):
        return finite(model.network(**inputs).logits[0])


def finite(logits: Tensor) -> Tensor:
    if logits.detach().sum().isnan():
        raise ExplorerError("The model's output holds NaN. Lower the learning rate or the scales.")
    return logits


def in_passes(
    model: LanguageModel, items: Sequence[Example]
) -> Iterator[tuple[list[int], packing.Batch]]:
    """Batches of a bounded size, each with the indices of its examples."""
    sequences = [item.inputs for item in items]
    if (longest := max(map(len, sequences))) > model.token_limit:
        raise ExplorerError(
            f"A prompt and its answer have {longest:,} tokens, and {model.spec.short_name} reads "
            f"{model.token_limit:,}. Shorten the prompt."
        )
    for members in packing.groups(model.network, sequences, _PASS_TOKENS):
        yield members, packing.batch(model.network, [sequences[index] for index in members])


def batch_losses(model: LanguageModel, items: Sequence[Example], batch: packing.Batch) -> Tensor:
    """Each target's negative log-likelihood a token, (example,), with gradients."""
    rows = [path[item.predicting] for item, path in zip(items, batch.paths, strict=True)]
    distinct, which = np.unique(np.concatenate(rows), return_inverse=True)
    log_probabilities = F.log_softmax(logits_at(model, batch.inputs, distinct).float(), dim=-1)
    surprises = -log_probabilities[which.tolist(), [t for item in items for t in item.target]]
    return torch.stack([part.mean() for part in surprises.split([len(row) for row in rows])])


@torch.no_grad()
def losses(model: LanguageModel, items: Sequence[Example]) -> np.ndarray:
    """Each target's negative log-likelihood a token, (example,)."""
    found = np.empty(len(items))
    for members, batch in in_passes(model, items):
        found[members] = batch_losses(model, [items[i] for i in members], batch).cpu().numpy()
    return found


def backward(model: LanguageModel, items: Sequence[Example]) -> None:
    """Add the gradient of the examples' mean loss."""
    with torch.enable_grad():
        for members, batch in in_passes(model, items):
            (batch_losses(model, [items[i] for i in members], batch).sum() / len(items)).backward()
