"""Two ways to get next-token logits for a batch of prompts: a fast one, and one for any model.

Each prompt has `copies` rows, one for each decoding. Row `r` continues prompt `r // copies`.
"""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from explorer.models import packing
from explorer.models.encoding import common_prefix
from explorer.models.loading import LanguageModel
from explorer.shield.passes.examples import finite, logits_at


class Decoder(Protocol):
    def start(self) -> Tensor:
        """Read the prompts. Logits for the first token, (row, vocabulary)."""

    def step(self, rows: Tensor, tokens: Tensor) -> Tensor:
        """Give the unfinished `rows` one token each. Their next logits."""


class SharedPrefixDecoder:
    """Reads the prompts as one tree, keeps their common start once, and skips finished rows."""

    def __init__(
        self, model: LanguageModel, prompts: Sequence[packing.Tokens], copies: int, room: int
    ) -> None:
        self.model, self.copies, self.room = model, copies, room
        self.batch = packing.packed(prompts, model.network.device)
        shared = min(common_prefix(prompts[0], prompt) for prompt in prompts)
        tails = [path[shared:] for path in self.batch.paths for _ in range(copies)]
        self.width = max(map(len, tails))
        # Tails end in one column, so that every row writes its next token to the same one.
        nodes = np.full((len(tails), self.width + room), -1)
        for row, tail in enumerate(tails):
            nodes[row, self.width - len(tail) : self.width] = tail
        self.shared_nodes = torch.from_numpy(self.batch.paths[0][:shared])
        self.nodes = torch.from_numpy(nodes)
        self.padding = (self.nodes < 0) & (torch.arange(nodes.shape[1]) < self.width)
        self.positions = torch.tensor([shared + len(tail) for tail in tails])
        # The rows that the cache holds, and the places among them of those that are unfinished.
        self.held = self.rows = torch.arange(len(tails))
        # For each layer's keys and values: (head, token, dim) shared, (head, row, token, dim) own.
        self.shared: dict[int, list[Tensor]] = {}
        self.own: dict[int, list[Tensor]] = {}

    def start(self) -> Tensor:
        def keeping(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            nodes = self.nodes.clamp(min=0).flatten().to(k.device)
            self.shared[layer] = [states[0][:, self.shared_nodes] for states in (k, v)]
            self.own[layer] = [
                states[0].index_select(1, nodes).unflatten(1, self.nodes.shape) for states in (k, v)
            ]
            return self.batch.inputs["attend"](layer, q, k, v, scale)

        last = np.array([path[-1] for path in self.batch.paths])
        logits = logits_at(self.model, self.batch.inputs | {"attend": keeping}, last)
        return logits.repeat_interleave(self.copies, dim=0)

    def step(self, rows: Tensor, tokens: Tensor) -> Tensor:
        if 2 * len(rows) <= len(self.held):
            self._drop_finished(rows)
        self.rows, self.width = torch.searchsorted(self.held, rows), self.width + 1
        device = self.model.network.device
        ids, positions = tokens[None].to(device), self.positions[rows][None].to(device)
        self.positions += 1
        inputs = packing.with_attention(ids, positions, self._attend)
        return finite(self.model.network(**inputs).logits[0])

    def _drop_finished(self, rows: Tensor) -> None:
        kept = torch.searchsorted(self.held, rows)
        for layer, states in self.own.items():
            self.own[layer] = [one[:, kept] for one in states]
        self.held, self.padding = rows, self.padding[kept]

    def _attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
        shared_keys, shared_values = self.shared[layer]
        keys, values = (states[:, :, : self.width] for states in self.own[layer])
        keys[:, self.rows, -1], values[:, self.rows, -1] = k[0], v[0]
        heads, rows, _, dim = keys.shape
        # Finished rows get a zero query, which costs less than copying the cache at every step.
        queries = q.new_zeros(heads, rows, q.shape[1] // heads, dim)
        queries[:, self.rows] = q[0].unflatten(0, (heads, -1)).transpose(1, 2) * (
            scale or dim**-0.5
        )
        padding = self.padding[:, None, : self.width].to(q.device)
        on_own = (queries @ keys.mT).masked_fill_(padding, -torch.inf)
        on_shared = (queries.flatten(1, 2) @ shared_keys.mT).unflatten(1, queries.shape[1:3])
        weights = torch.cat([on_own, on_shared], dim=-1).softmax(-1, torch.float32).to(q.dtype)
        mixed = weights[..., : self.width] @ values
        mixed += (weights[..., self.width :].flatten(1, 2) @ shared_values).view_as(mixed)
        return mixed[:, self.rows].transpose(0, 1).flatten(1, 2)[None]


class PlainDecoder:
    """The model's own cache. Its batches hold prompts of one length, so nothing is padded."""

    def __init__(
        self, model: LanguageModel, prompts: Sequence[packing.Tokens], copies: int
    ) -> None:
        self.network, self.cache = model.network, None
        self.ids = torch.tensor(prompts).repeat_interleave(copies, dim=0)

    def start(self) -> Tensor:
        ids = self.ids.to(self.network.device)
        output = self.network(input_ids=ids, cache=self.cache, use_cache=True, logits_to_keep=1)
        self.cache = output.cache
        return finite(output.logits[:, -1])

    def step(self, rows: Tensor, tokens: Tensor) -> Tensor:
        self.ids = self.ids[:, -1:].index_copy(0, rows, tokens[:, None])
        return self.start()[rows]
