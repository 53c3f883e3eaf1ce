"""Fine-tuning that hands back weight deltas, and leaves the model as it found it."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice

import numpy as np
import torch
from peft import LoraConfig, LoraModel
from torch import Tensor
from transformers.pytorch_utils import Conv1D

from explorer.models.loading import LanguageModel
from explorer.models.updates import Update
from explorer.shield.passes.examples import Example, backward
from explorer.shield.settings import Training
from explorer.shield.weights import Delta, projections

_ADAPTER = "default"
_MAX_GRADIENT_NORM = 1.0

Batches = Iterator[list[Example]]


def batches(pools: Sequence[Sequence[Example]], size: int, seed: int) -> Batches:
    """Endless batches that draw on the pools in equal shares, each shuffled at every epoch."""
    rng = np.random.default_rng(seed)

    def endless(pool: Sequence[Example]) -> Iterator[Example]:
        while True:
            yield from (pool[index] for index in rng.permutation(len(pool)))

    mixed = (item for turn in zip(*map(endless, pools), strict=True) for item in turn)
    while True:
        yield list(islice(mixed, size))


def descend(
    model: LanguageModel, parameters: Sequence[Tensor], data: Batches, rate: float
) -> Iterator[int]:
    """Take Adam steps for as long as the caller asks, and yield the count after each."""
    optimiser = torch.optim.Adam(parameters, lr=rate, fused=True)
    for step, batch in enumerate(data, start=1):
        backward(model, batch)
        torch.nn.utils.clip_grad_norm_(parameters, _MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        yield step


@contextmanager
def lora(model: LanguageModel, rank: int, seed: int) -> Iterator[LoraModel]:
    """A fresh adapter on every attention and MLP weight, removed on the way out."""
    targets = projections(model)
    config = LoraConfig(
        r=rank,
        lora_alpha=2 * rank,
        target_modules=list(targets),
        fan_in_fan_out=any(isinstance(target.module, Conv1D) for target in targets.values()),
    )
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        adapted = LoraModel(model.network, config, _ADAPTER)
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data = parameter.data.float()
    try:
        yield adapted
    finally:
        adapted.unload()
        model.network.eval().requires_grad_(False)


def lora_delta(adapted: LoraModel) -> Delta:
    return {
        name: Update(
            module.scaling[_ADAPTER] * _copy(module.lora_B[_ADAPTER].weight),
            _copy(module.lora_A[_ADAPTER].weight),
        )
        for name, module in adapted.model.named_modules()
        if hasattr(module, "lora_A")
    }


def train_lora(
    model: LanguageModel, data: Batches, stops: Sequence[int], rate: float, rank: int, seed: int
) -> list[Delta]:
    """The adapter's delta after each of the rising step counts in `stops`."""
    with lora(model, rank, seed) as adapted:
        trained = [parameter for parameter in adapted.parameters() if parameter.requires_grad]
        steps = islice(descend(model, trained, data, rate), stops[-1])
        return [lora_delta(adapted) for step in steps if step in stops]


@contextmanager
def trainable(model: LanguageModel) -> Iterator[dict[str, Tensor]]:
    """Inside, the blocks' linear weights are float32 copies that take gradients."""
    device, dtype = model.network.device.type, model.network.dtype
    mixed = torch.autocast(device, torch.bfloat16, dtype != torch.float32, cache_enabled=False)
    weights = {name: target.weight for name, target in projections(model).items()}
    originals = {name: weight.data for name, weight in weights.items()}
    try:
        for weight in weights.values():
            weight.data = weight.data.to(torch.float32, copy=True)
            weight.requires_grad_(True)
        with mixed:
            yield dict(weights)
    finally:
        for name, weight in weights.items():
            weight.requires_grad_(False)
            weight.grad, weight.data = None, originals[name]


def fine_tuned(
    model: LanguageModel,
    data: Batches,
    settings: Training,
    masks: Mapping[str, Tensor] | None = None,
) -> dict[str, Tensor]:
    """The blocks' linear weights after training. Only the entries in `masks` move, if given."""
    with trainable(model) as weights:
        hooks = [weights[name].register_hook(mask.mul) for name, mask in (masks or {}).items()]
        try:
            for _ in islice(
                descend(model, [*weights.values()], data, settings.rate), settings.steps
            ):
                pass
        finally:
            for hook in hooks:
                hook.remove()
        return {name: weight.data for name, weight in weights.items()}


def _copy(weight: Tensor) -> Tensor:
    return weight.detach().to("cpu", torch.float32, copy=True)
