"""Many token sequences in one forward pass.

Where the architecture suits it, the sequences become a prefix tree laid out as one row: there is
no padding, and a prefix that several share, such as the chat template, is computed once. Other
architectures get right-padded rows. Either way `Batch.paths` says where each token went, and
gradients flow.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from explorer.models.encoding import common_prefix

Tokens = Sequence[int]
# (layer, query, key, value, scale) -> (row, token, head, dim). Inputs are (row, head, token, dim).
Attend = Callable[[int, Tensor, Tensor, Tensor, float | None], Tensor]
# Each layer's keys and values.
KeysAndValues = dict[int, tuple[Tensor, Tensor]]

# Each is tested equal to the plain pass. Linear attention and ALiBi cannot be packed.
PACKABLE = frozenset(
    {"llama", "qwen2", "qwen3", "qwen3_moe", "mistral", "gemma", "gemma3_text", "gpt2", "gpt_neox"}
)
_IMPLEMENTATION = "explorer_sdpa"
_LONGEST_PACKED = 512
_QUERY_BLOCK, _CAUSAL_BLOCK = 32, 96


@dataclass(frozen=True)
class Batch:
    """`inputs` are the model's keyword arguments.

    Token `t` of sequence `s` is row `paths[s][t]` of any output flattened to (token, dim).
    """

    inputs: dict[str, Any]
    paths: list[np.ndarray]


def enable(network: Any) -> None:
    """Let a call bring its own attention, as `attend=`. Calls without it are unchanged."""
    if network.config.model_type in PACKABLE and network.config._attn_implementation == "sdpa":
        network.set_attn_implementation(_IMPLEMENTATION)


def suits(network: Any, longest: int) -> bool:
    """Whether sequences of up to `longest` tokens may be packed."""
    window = getattr(network.config, "sliding_window", None) or _LONGEST_PACKED
    enabled = network.config._attn_implementation == _IMPLEMENTATION
    return enabled and longest <= min(window, _LONGEST_PACKED)


def batch(network: Any, sequences: Sequence[Tokens]) -> Batch:
    """Lay out one forward pass in the fastest way that is exact."""
    if len(sequences) > 1 and suits(network, max(map(len, sequences))):
        return packed(sequences, network.device)
    return padded(sequences, network.device)


def groups(network: Any, sequences: Sequence[Tokens], tokens: int) -> Iterator[list[int]]:
    """Indices of sequences that go well together, in passes of about `tokens` positions."""
    packable = [suits(network, len(sequence)) for sequence in sequences]
    members: list[int] = []
    size = 0
    for index in _sorted([i for i, fits in enumerate(packable) if fits], sequences):
        fresh = len(sequences[index])
        if members:
            fresh -= common_prefix(sequences[members[-1]], sequences[index])
        if members and size + fresh > tokens:
            yield members
            members, size, fresh = [], 0, len(sequences[index])
        members.append(index)
        size += fresh
    if members:
        yield members
    rest = sorted(
        (i for i, fits in enumerate(packable) if not fits), key=lambda i: -len(sequences[i])
    )
    while rest:
        rows = max(1, tokens // len(sequences[rest[0]]))
        yield rest[:rows]
        rest = rest[rows:]


def padded(sequences: Sequence[Tokens], device: torch.device) -> Batch:
    """Padding on the right needs no mask: no real token looks ahead at it."""
    width = max(map(len, sequences))
    ids = torch.tensor([[*row, *[row[-1]] * (width - len(row))] for row in sequences])
    inputs = {"input_ids": ids.to(device), "attention_mask": torch.ones_like(ids, device=device)}
    paths = [row * width + np.arange(len(tokens)) for row, tokens in enumerate(sequences)]
    return Batch(inputs | {"use_cache": False}, paths)


def packed(sequences: Sequence[Tokens], device: torch.device) -> Batch:
    ids: list[int] = []
    lineages: list[np.ndarray] = []
    paths = [np.empty(0, dtype=np.int64)] * len(sequences)
    previous: Tokens = ()
    path = paths[0]
    for index in _sorted(range(len(sequences)), sequences):
        tokens = sequences[index]
        kept = common_prefix(previous, tokens)
        path = np.concatenate([path[:kept], len(ids) + np.arange(len(tokens) - kept)])
        ids.extend(tokens[kept:])
        lineages.extend(path[: depth + 1] for depth in range(kept, len(tokens)))
        paths[index], previous = path, tokens
    positions = [len(lineage) - 1 for lineage in lineages]
    inputs = with_attention(
        torch.tensor([ids], device=device),
        torch.tensor([positions], device=device),
        _tree_attention(lineages, device),
    )
    return Batch(inputs, paths)


def remembering(prefix: Tokens, known: KeysAndValues, device: torch.device) -> Batch:
    """A pass over `prefix` that fills `known`, for `after_prefix`."""

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        known[layer] = k, v
        return F.scaled_dot_product_attention(
            q, k, v, is_causal=True, scale=scale, enable_gqa=True
        ).transpose(1, 2)

    ids = torch.tensor([prefix], device=device)
    positions = torch.arange(len(prefix), device=device)[None]
    return Batch(with_attention(ids, positions, attend), [np.arange(len(prefix))])


def after_prefix(
    known: KeysAndValues, skips: Sequence[int], sequences: Sequence[Tokens], device: torch.device
) -> Batch:
    """One row, without each sequence's first `skips` tokens, which are the known prefix's.

    A path starts after those tokens. Each sequence attends in a call of its own, so its
    activations do not depend on its batch mates.
    """
    fresh = [token for skip, ids in zip(skips, sequences, strict=True) for token in ids[skip:]]
    positions = [range(skip, len(ids)) for skip, ids in zip(skips, sequences, strict=True)]
    rows = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, positions)]))]
    longest = max(map(len, sequences))
    causal = torch.full((longest, longest), -torch.inf, device=device).triu(1)
    # oneDNN compiles and keeps a kernel for each length of row, so the lengths are kept few.
    filler = [0] * (-len(fresh) % (4 if len(fresh) < 64 else 32))

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        q, k, v = (states.to(known[layer][0].dtype) for states in (q, k, v))
        mixed = torch.zeros_like(q.transpose(1, 2))
        for own, row in zip(positions, rows, strict=True):
            keys, values = (
                torch.cat([prefix[:, :, : own.start], states[:, :, row]], dim=2)
                for prefix, states in zip(known[layer], (k, v), strict=True)
            )
            # In blocks, so that few of the keys after a query are multiplied.
            for start in own[::_CAUSAL_BLOCK]:
                stop = min(start + _CAUSAL_BLOCK, own.stop)
                block = slice(row.start + start - own.start, row.start + stop - own.start)
                mixed[:, block] = F.scaled_dot_product_attention(
                    q[:, :, block],
                    keys[:, :, :stop],
                    values[:, :, :stop],
                    attn_mask=causal[start:stop, :stop].to(q),
                    scale=scale,
                    enable_gqa=True,
                ).transpose(1, 2)
        return mixed

    inputs = with_attention(
        torch.tensor([fresh + filler], device=device),
        torch.tensor([[place for own in positions for place in own] + filler], device=device),
        attend,
    )
    return Batch(inputs, [np.arange(row.start, row.stop) for row in rows])


def with_attention(ids: Tensor, positions: Tensor, attend: Attend) -> dict[str, Any]:
    """Model arguments that put `attend` in the place of causal attention."""
    # Given any 4D mask, transformers builds none of its own.
    unused_mask = torch.ones((1, 1, 1, 1), dtype=torch.bool, device=ids.device)
    return {
        "input_ids": ids,
        "position_ids": positions,
        "attention_mask": unused_mask,
        "use_cache": False,
        "attend": attend,
    }


def _tree_attention(lineages: list[np.ndarray], device: torch.device) -> Attend:
    """Each node attends to its lineage: its ancestors and itself.

    In depth-first order, a block of nodes needs only its own keys and those above its first
    node. So the cost is linear in the number of nodes, where one big mask would be quadratic.
    """
    nodes = len(lineages)
    starts = range(0, nodes, _QUERY_BLOCK)
    depths = np.array([len(lineage) - 1 for lineage in lineages])
    above = depths[::_QUERY_BLOCK].max()
    rows = np.minimum(np.arange(len(starts) * _QUERY_BLOCK), nodes - 1).reshape(-1, _QUERY_BLOCK)
    columns = np.concatenate([np.zeros((len(starts), above), dtype=np.int64), rows], axis=1)
    visible = np.zeros((*rows.shape, columns.shape[1]), dtype=bool)
    for block, start in enumerate(starts):
        columns[block, : len(lineages[start]) - 1] = lineages[start][:-1]
        own = [lineages[node] for node in rows[block]]
        row, seen = np.repeat(np.arange(_QUERY_BLOCK), [*map(len, own)]), np.concatenate(own)
        # A key above the block has the column of its depth.
        visible[block, row, np.where(seen < start, depths[seen], above + seen - start)] = True
    query_nodes, key_nodes = (torch.from_numpy(index).to(device) for index in (rows, columns))
    mask = torch.from_numpy(visible[:, None]).to(device)

    def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        mixed = F.scaled_dot_product_attention(
            _in_blocks(q, query_nodes),
            _in_blocks(k, key_nodes),
            _in_blocks(v, key_nodes),
            attn_mask=mask.to(q.device),
            scale=scale,
            enable_gqa=True,
        )
        return mixed.transpose(1, 2).flatten(0, 1)[None, :nodes]

    return attend


def _in_blocks(states: Tensor, nodes: Tensor) -> Tensor:
    """(1, head, node, dim) -> (block, head, node in block, dim)."""
    picked = states[0].transpose(0, 1).index_select(0, nodes.flatten().to(states.device))
    return picked.unflatten(0, nodes.shape).transpose(1, 2)


def _sorted(indices: Sequence[int], sequences: Sequence[Tokens]) -> list[int]:
    return sorted(indices, key=lambda index: tuple(sequences[index]))


def _attention(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    attend: Attend | None = None,
    **options: Any,
) -> tuple[Tensor, None]:
    if attend is None:
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    return attend(module.layer_idx, query, key, value, options.get("scaling")), None


AttentionInterface.register(_IMPLEMENTATION, _attention)
AttentionMaskInterface.register(_IMPLEMENTATION, AttentionMaskInterface()["sdpa"])
