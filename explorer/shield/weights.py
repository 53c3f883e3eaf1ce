"""Which of a model's weights can be edited, and how a delta is laid on them and taken off."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from explorer.errors import ExplorerError
from explorer.models.loading import LanguageModel

_MLP_OUTPUTS = ("mlp.down_proj", "ffn.down_proj", "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.fc2")


@dataclass(frozen=True)
class Update:
    """A float32 change to one weight, (output, input): `left @ right`, or `left` alone."""

    left: Tensor
    right: Tensor | None = None

    def dense(self, device: torch.device | None = None) -> Tensor:
        left = self.left.to(device)
        return left if self.right is None else left @ self.right.to(device)


Delta = dict[str, Update]
"""Updates by the name of their module in the network."""


@dataclass(frozen=True)
class Projection:
    """One linear map inside a block."""

    name: str
    layer: int
    module: nn.Linear

    @property
    def weight(self) -> Tensor:
        return self.module.weight

    def oriented(self, matrix: Tensor) -> Tensor:
        """Turns (output, input) into the stored layout, and back. GPT-2 stores the transpose."""
        return matrix.T if isinstance(self.module, Conv1D) else matrix


def projections(model: LanguageModel) -> dict[str, Projection]:
    """Every attention and MLP weight of the blocks."""
    if any("experts" in name for block in model.blocks for name, _ in block.named_modules()):
        raise ExplorerError(
            f"{_architecture(model)} is a mixture of experts, whose fused expert weights "
            "ShieldBench cannot edit. Choose a dense model."
        )
    names = {module: name for name, module in model.network.named_modules()}
    return {
        names[module]: Projection(names[module], layer, module)
        for layer, block in enumerate(model.blocks)
        for module in block.modules()
        if isinstance(module, nn.Linear | Conv1D)
    }


def mlp_outputs(model: LanguageModel, edit: str) -> list[Projection]:
    """Each block's MLP output projection, which must add straight into the residual stream."""
    found = [p for p in projections(model).values() if p.name.endswith(_MLP_OUTPUTS)]
    if len(found) != len(model.blocks):
        problem = "has no MLP output projection under a known name"
    elif hasattr(model.blocks[0], "post_feedforward_layernorm"):
        problem = "normalises its MLP's output, which would distort the shift"
    else:
        return found
    raise ExplorerError(
        f"{edit} cannot edit {_architecture(model)}: it {problem}. Choose another edit."
    )


@contextmanager
def applied(model: LanguageModel, delta: Mapping[str, Update], scale: float = 1) -> Iterator[None]:
    """Inside, the weights are `θ + scale·Δ`. The originals are set aside, never recomputed."""
    targets = projections(model) if delta and scale else {}
    originals = {name: targets[name].weight.data for name in delta if scale}
    try:
        for name, original in originals.items():
            change = targets[name].oriented(delta[name].dense(original.device))
            targets[name].weight.data = torch.add(original, change, alpha=scale).contiguous()
        yield
    finally:
        for name, original in originals.items():
            targets[name].weight.data = original


@dataclass(frozen=True)
class Locality:
    """What an edit does to one weight."""

    layer: int
    module: str
    parameters: int
    changed: int
    norm: float
    weight_norm: float


def locality(model: LanguageModel, delta: Delta, scale: float) -> list[Locality]:
    """A row for every editable weight, touched or not."""
    rows = []
    for name, target in projections(model).items():
        change = scale * delta[name].dense() if name in delta else torch.zeros(1)
        rows.append(
            Locality(
                layer=target.layer,
                module=name.split(f".{target.layer}.", 1)[-1],
                parameters=target.weight.numel(),
                changed=int(change.count_nonzero()),
                norm=float(change.norm()),
                weight_norm=float(target.weight.detach().norm()),
            )
        )
    return rows


def _architecture(model: LanguageModel) -> str:
    return type(model.network).__name__
