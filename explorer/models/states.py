"""Every token's activations at a few layers, for sequences that mostly open alike."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial

import torch
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models import kernels, packing
from explorer.models.encoding import common_prefix
from explorer.models.extraction import GPU_BATCH_TOKENS, read_blocks, within_memory
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Encoded

_CPU_BATCH_TOKENS = 512


class StateReader:
    """Reads `layers` of a model, which computes `opening` once. Threads may share one."""

    def __init__(self, model: LanguageModel, opening: tuple[int, ...], layers: tuple[int, ...]):
        if max(layers) >= len(model.blocks):
            raise ExplorerError(f"The detector does not fit the shape of {model.spec.name}.")
        self._model, self._opening, self._layers = model, opening, layers

    @classmethod
    def of(
        cls, model: LanguageModel, opening: tuple[int, ...], layers: tuple[int, ...]
    ) -> "StateReader":
        """It stays with the model. Clear `model.derived` after editing the weights."""
        with model.lock:
            return model.derived.setdefault((opening, layers), cls(model, opening, layers))

    def read(self, sequences: Sequence[Encoded]) -> Iterator[Tensor]:
        """Float32 (token, layer, dim) on the CPU, for each sequence from its `start` on."""
        for _, found in within_memory(partial(self._one_pass, sequences), self._passes(sequences)):
            yield from found

    def _shares_opening(self, sequence: Encoded) -> bool:
        window = getattr(self._model.config, "sliding_window", None) or len(sequence.ids)
        suits = packing.suits(self._model.network, 1) and len(sequence.ids) <= window
        return suits and bool(self._opening)

    def _passes(self, sequences: Sequence[Encoded]) -> Iterator[list[int]]:
        on_cpu = self._model.network.device.type == "cpu"
        most = _CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS
        members: list[int] = []
        tokens = 0
        for index, sequence in enumerate(sequences):
            fresh = len(sequence.ids) - common_prefix(self._opening, sequence.ids)
            size = fresh if self._shares_opening(sequence) else most + 1
            if members and tokens + size > most:
                yield members
                members, tokens = [], 0
            members.append(index)
            tokens += size
        if members:
            yield members

    def _one_pass(self, sequences: Sequence[Encoded], members: list[int]) -> list[Tensor]:
        model, group = self._model, [sequences[index] for index in members]
        ids, device = [one.ids for one in group], model.network.device
        found: dict[int, Tensor] = {}

        def keep(layer: int, hidden: Tensor) -> None:
            if layer in self._layers:
                found[layer] = hidden.float().cpu()

        with model.lock:
            if self._shares_opening(group[0]):
                skips = [min(common_prefix(self._opening, one.ids), one.start) for one in group]
                batch = packing.after_prefix(self._known, skips, ids, device)
                products = self._products
            else:
                batch, products = packing.padded(ids, device), {}
            with kernels.using(products):
                read_blocks(model, batch, keep, max(self._layers) + 1)
        states = torch.stack([found[layer] for layer in self._layers], dim=1)
        ends = [path[-1] + 1 for path in batch.paths]
        return [
            states[end - len(one.ids) + one.start : end]
            for one, end in zip(group, ends, strict=True)
        ]

    @cached_property
    def _known(self) -> packing.KeysAndValues:
        """In full precision, because a first token's activations are huge."""
        known: packing.KeysAndValues = {}
        batch = packing.remembering(self._opening, known, self._model.network.device)
        read_blocks(self._model, batch, lambda layer, hidden: None, max(self._layers) + 1)
        return known

    @cached_property
    def _products(self) -> kernels.Products:
        return kernels.bfloat16_products(self._model.blocks[: max(self._layers) + 1])
