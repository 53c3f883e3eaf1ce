"""Which of a model's weights can be edited, and how a delta is laid on them and taken off."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from explorer.errors import ExplorerError
from explorer.models import updates
from explorer.models.loading import LanguageModel
from explorer.models.updates import Update

_MLP_OUTPUTS = ("mlp.down_proj", "ffn.down_proj", "mlp.c_proj", "mlp.dense_4h_to_h", "mlp.fc2")
_MLP_INPUTS = ("gate_proj", "up_proj", "c_fc", "dense_h_to_4h", "fc1")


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
        return updates.oriented(self.module, matrix)

    def whole(self) -> Tensor:
        """(output, input) in float32 on the CPU, with any adapter that stays beside it."""
        return updates.whole_weight(self.module).cpu()


def projections(model: LanguageModel) -> dict[str, Projection]:
    """Every attention and MLP weight of the blocks."""
    if any("experts" in name for block in model.blocks for name, _ in block.named_modules()):
        raise ExplorerError(
            f"{_architecture(model)} is a mixture of experts, whose fused expert weights "
            "ShieldBench cannot edit. Choose a dense model."
        )
    # A device map leaves placeholders for the layers that did not fit, and loads each as it runs.
    if any(weight.is_meta for weight in model.blocks.parameters()):
        raise ExplorerError(
            f"Some layers of {model.spec.short_name} did not fit on the GPU and were offloaded, so "
            "an edit would not reach them. Free some GPU memory, or set EXPLORER_DEVICE=cpu."
        )
    names = {module: name for name, module in model.network.named_modules()}
    return {
        names[module]: Projection(names[module], layer, module)
        for layer, block in enumerate(model.blocks)
        for module in block.modules()
        if isinstance(module, updates.LINEAR)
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


def mlp_inputs(model: LanguageModel, output: Projection, edit: str) -> list[Projection]:
    """The maps into this MLP's neurons: the activation's, then in a gated MLP the multiplier's."""
    mlp, known = output.name.rpartition(".")[0], projections(model)
    if found := [known[f"{mlp}.{name}"] for name in _MLP_INPUTS if f"{mlp}.{name}" in known]:
        return found
    raise ExplorerError(
        f"{edit} cannot edit {_architecture(model)}: it has no separate MLP input projection "
        "under a known name. Choose another edit."
    )


def residual_gain(model: LanguageModel) -> float:
    """What an MLP's output is multiplied by on its way into the residual stream, as in Granite."""
    return getattr(model.config, "residual_multiplier", 1.0)


@contextmanager
def applied(
    model: LanguageModel,
    delta: Mapping[str, Update],
    scale: float = 1,
    *,
    plus: Delta | None = None,
) -> Iterator[None]:
    """Inside, the model computes with `θ + scale·Δ + plus`, and afterwards with `θ` again, exactly.

    Float32 weights are replaced by one copy, with the originals set aside. A small delta would
    round away in bfloat16 weights, so there it stays `attached`.
    """
    parts = [(part, by) for part, by in ((delta, scale), (plus, 1)) if part and by]
    targets = projections(model) if parts else {}
    with ExitStack() as undo:
        if model.network.dtype != torch.float32:
            for part, by in parts:
                undo.enter_context(attached(model, part, by))
        else:
            for name in {name for part, _ in parts for name in part}:
                target, weight = targets[name], targets[name].weight.data
                undo.callback(setattr, target.weight, "data", weight)
                for part, by in (one for one in parts if name in one[0]):
                    change = target.oriented(part[name].dense(weight.device))
                    weight = torch.add(weight, change, alpha=by)
                target.weight.data = weight.contiguous()
        yield


@contextmanager
def attached(model: LanguageModel, delta: Mapping[str, Update], scale: float = 1) -> Iterator[None]:
    """As an unmerged float32 adapter: it adds to each module's output, and copies no weights."""

    targets = projections(model) if delta and scale else {}
    with ExitStack() as hooks:
        for name in delta if scale else ():
            hooks.enter_context(updates.attach(targets[name].module, delta[name], scale))
        yield


@dataclass(frozen=True)
class Locality:
    """What an edit does to one weight."""

    layer: int
    module: str
    parameters: int
    changed: int
    norm: float
    weight_norm: float


def locality(model: LanguageModel, delta: Mapping[str, Update], scale: float) -> list[Locality]:
    """A row for every editable weight, touched or not."""
    return locality_of(
        model, lambda one: scale * delta[one.name].dense() if one.name in delta else torch.zeros(1)
    )


def locality_of(model: LanguageModel, change_to: Callable[[Projection], Tensor]) -> list[Locality]:
    rows = []
    for name, target in projections(model).items():
        change = change_to(target)
        rows.append(
            Locality(
                layer=target.layer,
                module=name.split(f".{target.layer}.", 1)[-1],
                parameters=target.weight.numel(),
                changed=int(change.count_nonzero()),
                norm=float(change.norm()),
                weight_norm=float(target.weight.detach().float().norm()),
            )
        )
    return rows


def _architecture(model: LanguageModel) -> str:
    return type(model.network).__name__
