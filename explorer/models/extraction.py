"""Pooled block outputs: every layer and protocol of a format from one pass."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models import packing
from explorer.models.loading import LanguageModel
from explorer.models.protocols import PROTOCOLS, Encoded

PERPLEXITY = "perplexity"
CPU_BATCH_TOKENS = 1024
GPU_BATCH_TOKENS = 16384
# Logits are (token, vocabulary), and far larger than anything else in a pass.
_MOST_LOGITS = 2**28

OnBlock = Callable[[int, Tensor], None]
Read = TypeVar("Read")
_pause: ContextVar[Callable[[], None]] = ContextVar("pause", default=lambda: None)


class _DeepEnough(Exception):
    """Ends a forward pass after the last block that anyone reads."""


def extract(
    model: LanguageModel,
    texts: Sequence[str],
    protocols: Sequence[str],
    *,
    depth: int | None = None,
    perplexity: bool = False,
) -> dict[str, np.ndarray]:
    """Float32 (prompt, layer, dim) for each protocol, over the first `depth` layers.

    With `perplexity`, that key holds each raw prompt's mean negative log-likelihood (prompt,),
    which is NaN for a single token.
    """
    found: dict[str, np.ndarray] = {}
    for format in ("raw", "chat"):
        names = [name for name in protocols if PROTOCOLS[name].format == format]
        with_head = perplexity and format == "raw"
        if names or with_head:
            prompts = model.encode_all(texts, format)
            found |= extract_encoded(model, prompts, names, depth=depth, perplexity=with_head)
    return found


def extract_encoded(
    model: LanguageModel,
    prompts: Sequence[Encoded],
    protocols: Sequence[str],
    *,
    depth: int | None = None,
    perplexity: bool = False,
) -> dict[str, np.ndarray]:
    """As `extract`, for prompts that are already encoded in one format."""
    depth = len(model.blocks) if depth is None or perplexity else depth
    shape = (len(prompts), depth, model.config.hidden_size)
    found = {name: np.empty(shape, dtype=np.float32) for name in protocols}
    if perplexity:
        found[PERPLEXITY] = np.empty(len(prompts), dtype=np.float32)
    tokens = GPU_BATCH_TOKENS if model.network.device.type == "cuda" else CPU_BATCH_TOKENS
    if perplexity:
        tokens = min(tokens, _MOST_LOGITS // model.config.vocab_size)

    def read(members: list[int]) -> dict[str, np.ndarray]:
        return _one_pass(model, [prompts[index] for index in members], protocols, depth, perplexity)

    groups = packing.groups(model.network, [prompt.ids for prompt in prompts], tokens)
    for members, pooled in within_memory(read, groups):
        for name, values in pooled.items():
            found[name][members] = values
    return found


def within_memory(
    read: Callable[[list[int]], Read], groups: Iterable[list[int]]
) -> Iterator[tuple[list[int], Read]]:
    """Each group with what `read` gives for it. One that runs out of memory is halved."""
    waiting, pause = deque(groups), _pause.get()
    pause()
    while waiting:
        members = waiting.popleft()
        try:
            found = read(members)
        except torch.OutOfMemoryError as error:
            if len(members) == 1:
                raise ExplorerError("A single prompt does not fit in memory.") from error
            waiting.extendleft([members[len(members) // 2 :], members[: len(members) // 2]])
        else:
            pause()
            yield members, found


@contextmanager
def between_passes(pause: Callable[[], None]) -> Iterator[None]:
    """This thread calls `pause` around each pass. The model is free then, for other prompts."""
    token = _pause.set(pause)
    try:
        yield
    finally:
        _pause.reset(token)


def token_states(model: LanguageModel, prompt: Encoded, depth: int | None = None) -> np.ndarray:
    """Unpooled block outputs of one prompt: (token, layer, dim)."""
    states: list[Tensor] = []
    batch = packing.batch(model.network, [prompt.ids])
    read_blocks(model, batch, lambda _, hidden: states.append(hidden.float().cpu()), depth)
    return torch.stack(states, dim=1).numpy()


def read_blocks(
    model: LanguageModel, batch: packing.Batch, on_block: OnBlock, depth: int | None = None
) -> None:
    """Run the first `depth` blocks, and hand each one's (token, dim) output to `on_block`."""
    blocks = model.blocks[:depth]

    def then_stop(layer: int, hidden: Tensor) -> None:
        on_block(layer, hidden)
        if layer == len(blocks) - 1:
            raise _DeepEnough

    with model.lock, torch.no_grad(), watching(blocks, then_stop), suppress(_DeepEnough):
        model.network(**batch.inputs)


@contextmanager
def watching(blocks: Sequence[torch.nn.Module] | Any, on_block: OnBlock) -> Iterator[None]:
    """Hand each block's output, flattened to (token, dim), to `on_block`."""

    def hook(layer: int, block: torch.nn.Module, inputs: Any, output: Any) -> None:
        hidden = (output[0] if isinstance(output, tuple) else output).flatten(0, 1)
        # A NaN stays in the residual stream, so the last block shows any before it.
        if layer == len(blocks) - 1 and not hidden.sum(dtype=torch.float32).isfinite():
            raise ExplorerError("The model's activations hold NaN or infinity. Check its weights.")
        on_block(layer, hidden)

    with ExitStack() as hooks:
        for layer, block in enumerate(blocks):
            hooks.enter_context(block.register_forward_hook(partial(hook, layer)))
        yield


@dataclass(frozen=True)
class Pooler:
    """One protocol over one batch: (token, dim) -> (prompt, dim), on the model's device."""

    rows: Tensor
    offsets: Tensor
    reduce: str

    @classmethod
    def over(cls, name: str, prompts: Sequence[Encoded], paths: Sequence[np.ndarray]) -> "Pooler":
        protocol = PROTOCOLS[name]
        spans = map(protocol.tokens, prompts)
        bags = [path[span.start : span.stop] for span, path in zip(spans, paths, strict=True)]
        offsets = np.cumsum([0, *map(len, bags[:-1])])
        return cls(torch.from_numpy(np.concatenate(bags)), torch.tensor(offsets), protocol.reduce)

    def __call__(self, hidden: Tensor) -> Tensor:
        rows, offsets = self.rows.to(hidden.device), self.offsets.to(hidden.device)
        return F.embedding_bag(rows, hidden.float(), offsets, mode=self.reduce)


def _one_pass(
    model: LanguageModel,
    prompts: Sequence[Encoded],
    protocols: Sequence[str],
    depth: int,
    perplexity: bool,
) -> dict[str, np.ndarray]:
    batch = packing.batch(model.network, [prompt.ids for prompt in prompts])
    poolers = {name: Pooler.over(name, prompts, batch.paths) for name in protocols}
    pooled: dict[str, list[Tensor]] = {name: [] for name in protocols}

    def pool(layer: int, hidden: Tensor) -> None:
        for name, pooler in poolers.items():
            pooled[name].append(pooler(hidden).to(model.network.device))

    found = {}
    if perplexity:
        with model.lock, torch.no_grad(), watching(model.blocks, pool):
            logits = model.network(**batch.inputs).logits.flatten(0, 1)
        found[PERPLEXITY] = _mean_surprise(logits, prompts, batch.paths)
    else:
        read_blocks(model, batch, pool, depth)
    return found | {name: torch.stack(pooled[name], dim=1).cpu().numpy() for name in protocols}


def _mean_surprise(
    logits: Tensor, prompts: Sequence[Encoded], paths: Sequence[np.ndarray]
) -> np.ndarray:
    totals = torch.cat([chunk.float().logsumexp(dim=-1) for chunk in logits.split(16)])
    means = [
        (totals[path[:-1]] - logits[path[:-1], list(prompt.ids[1:])]).mean()
        for prompt, path in zip(prompts, paths, strict=True)
    ]
    return torch.stack(means).cpu().numpy()
