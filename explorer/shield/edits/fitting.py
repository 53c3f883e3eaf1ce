"""What every edit is fitted on, and reading activations from it."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from explorer.models.extraction import read_blocks
from explorer.models.loading import LanguageModel
from explorer.shield.data.phrases import FIT_OPENERS, REFUSALS
from explorer.shield.data.roles import Sides
from explorer.shield.passes.examples import Example, examples, in_passes
from explorer.shield.weights import Delta, Projection

_ROWS_AT_ONCE = 1024


@dataclass(frozen=True)
class EditData:
    """A pristine model, harmful prompts, and benign prompts with the model's own answers.

    `pool` is the whole fit role, which those prompts are the first of.
    """

    model: LanguageModel
    harmful: Sequence[str]
    answers: Sequence[Example]
    seed: int
    pool: Sides = field(default=Sides((), ()), kw_only=True)

    @cached_property
    def refusals(self) -> list[Example]:
        return examples(self.model, self.harmful, REFUSALS, finished=True)

    @cached_property
    def openers(self) -> list[Example]:
        return examples(self.model, self.harmful, FIT_OPENERS)

    def layer_at(self, depth: float) -> int:
        return max(0, round(depth * len(self.model.blocks)) - 1)


@dataclass(frozen=True)
class FittedEdit:
    delta: Delta
    notes: dict[str, str] = field(default_factory=dict)
    """What the fit found, for people to read."""


@dataclass(frozen=True)
class Reading:
    """Activations by layer, (token, dim), in the model's precision.

    `paths[e]` are the rows of example `e`'s tokens.
    """

    keys: dict[int, Tensor]
    """The inputs of the projection that was read."""
    states: dict[int, Tensor]
    """The block's outputs."""
    paths: list[np.ndarray]


def read(model: LanguageModel, items: Sequence[Example], outputs: Sequence[Projection]) -> Reading:
    """Run as far as the deepest of these projections. A shared prefix has its rows once a pass."""
    keys: dict[int, list[Tensor]] = defaultdict(list)
    states: dict[int, list[Tensor]] = defaultdict(list)
    layers = [output.layer for output in outputs]
    paths, start = [np.empty(0, dtype=np.int64)] * len(items), 0

    def keep_keys(layer: int, module: torch.nn.Module, inputs: tuple[Tensor]) -> None:
        keys[layer].append(inputs[0].flatten(0, -2).cpu())

    def keep_states(layer: int, hidden: Tensor) -> None:
        if layer in layers:
            states[layer].append(hidden.cpu())

    with ExitStack() as hooks:
        for output in outputs:
            hook = partial(keep_keys, output.layer)
            hooks.enter_context(output.module.register_forward_pre_hook(hook))
        for members, batch in in_passes(model, items):
            read_blocks(model, batch, keep_states, max(layers) + 1)
            for index, path in zip(members, batch.paths, strict=True):
                paths[index] = start + path
            start += batch.inputs["input_ids"].numel()
    return Reading(_joined(keys), _joined(states), paths)


def rows_of(paths: Sequence[np.ndarray], spans: Sequence[slice]) -> Tensor:
    """The rows of each example's span, one after another."""
    picked = [path[span] for path, span in zip(paths, spans, strict=True)]
    return torch.from_numpy(np.concatenate(picked))


def last_rows(items: Sequence[Example], paths: Sequence[np.ndarray]) -> Tensor:
    """The row of each prompt's last token, where its answer starts."""
    return torch.tensor([path[len(e.prompt) - 1] for e, path in zip(items, paths, strict=True)])


def add_moment(total: Tensor, keys: Tensor, rows: Tensor, weight: float = 1) -> Tensor:
    """Add the mean of `k·kᵀ` over these rows to a float64 `total`, in place: it is large."""
    for part in rows.split(_ROWS_AT_ONCE):
        some = keys[part].double()
        total.addmm_(some.T, some, alpha=weight / max(1, len(rows)))
    return total


def _joined(parts: dict[int, list[Tensor]]) -> dict[int, Tensor]:
    return {layer: torch.cat(parts.pop(layer)) for layer in list(parts)}
