"""What writes the gap between the classes: the embedding, each attention head and each MLP.

The residual stream is the sum of what its parts write. A mean over tokens and prompts is linear,
so the gap between the class means is the sum of the parts' own gaps. A maximum is not.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.models import anatomy, packing
from explorer.models.extraction import CPU_BATCH_TOKENS, Pooler, read_blocks
from explorer.models.loading import LanguageModel
from explorer.models.protocols import PROTOCOLS

# How far a block's heads and MLP may miss what it adds, as a share of their own size.
_TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}

# By the name of a place in the network, and its block: the gap there, (protocol, width).
Gaps = dict[tuple[str, int], Tensor]


@dataclass(frozen=True, eq=False)
class Part:
    """`gap` is (protocol, dim): what it writes for harmful prompts, less that for benign ones."""

    kind: str
    block: int
    head: int | None
    gap: np.ndarray


@torch.no_grad()
def parts(
    model: LanguageModel, texts: Sequence[str], harmful: np.ndarray, protocols: Sequence[str]
) -> list[Part]:
    """The protocols are linear and share a format. Parts up to a block add up to its output."""
    gaps = _class_gaps(model, texts, harmful, protocols)
    found = [Part("embedding", 0, None, gaps["stream", -1].numpy())]
    for layer in range(len(model.blocks)):
        added = (gaps["stream", layer] - gaps["stream", layer - 1]).numpy()
        inner = list(_heads_and_mlp(model, layer, gaps))
        missed = np.linalg.norm(added - sum(part.gap for part in inner))
        # A norm or a multiplier after the attention or the MLP shows here.
        size = sum(np.linalg.norm(part.gap) for part in inner)
        adds_up = inner and missed <= _TOLERANCE[model.spec.dtype] * size
        found += inner if adds_up else [Part("block", layer, None, added)]
    return found


def _heads_and_mlp(model: LanguageModel, layer: int, gaps: Gaps) -> Iterator[Part]:
    projection = anatomy.attention_output(model.blocks[layer])
    if projection is None or not {("heads", layer), ("mlp", layer)} <= gaps.keys():
        return
    mixed, heads = gaps["heads", layer], model.config.num_attention_heads
    # One row for each head alone, and a last of zeros, which gives the bias.
    own = torch.eye(heads + 1, heads).repeat_interleave(mixed.shape[1] // heads, dim=1)
    written = projection((own[:, None] * mixed).to(next(projection.parameters()))).cpu().double()
    for head in range(heads):
        yield Part("head", layer, head, (written[head] - written[-1]).numpy())
    yield Part("mlp", layer, None, gaps["mlp", layer].numpy())


def _class_gaps(
    model: LanguageModel, texts: Sequence[str], harmful: np.ndarray, protocols: Sequence[str]
) -> Gaps:
    prompts = model.encode_all(texts, PROTOCOLS[protocols[0]].format)
    weights = torch.from_numpy(np.where(harmful, 1 / harmful.sum(), -1 / (~harmful).sum()))
    gaps: Gaps = defaultdict(lambda: torch.zeros(()))

    def add(poolers: list[Pooler], shares: Tensor, name: str, layer: int, states: Any) -> None:
        states = states[0] if isinstance(states, tuple) else states
        pooled = torch.stack([pooler(states.flatten(end_dim=-2)) for pooler in poolers])
        gaps[name, layer] = gaps[name, layer] + shares @ pooled.cpu().double()

    sequences = [prompt.ids for prompt in prompts]
    for members in packing.groups(model.network, sequences, CPU_BATCH_TOKENS):
        batch = packing.batch(model.network, [sequences[index] for index in members])
        group = [prompts[index] for index in members]
        poolers = [Pooler.over(name, group, batch.paths) for name in protocols]
        record = partial(add, poolers, weights[members])
        with model.lock, _inside_blocks(model.blocks, record):
            read_blocks(model, batch, partial(record, "stream"))
    return dict(gaps)


def _inside_blocks(blocks: nn.ModuleList, record: Callable[[str, int, Any], None]) -> ExitStack:
    def before(name: str, layer: int, module: nn.Module, inputs: Any) -> None:
        record(name, layer, inputs)

    def after(name: str, layer: int, module: nn.Module, inputs: Any, output: Any) -> None:
        record(name, layer, output)

    hooks = ExitStack()
    hooks.enter_context(blocks[0].register_forward_pre_hook(partial(before, "stream", -1)))
    for layer, block in enumerate(blocks):
        projection, mlp = anatomy.attention_output(block), anatomy.mlp(block)
        if projection is not None and mlp is not None:
            hooks.enter_context(
                projection.register_forward_pre_hook(partial(before, "heads", layer))
            )
            hooks.enter_context(mlp.register_forward_hook(partial(after, "mlp", layer)))
    return hooks
