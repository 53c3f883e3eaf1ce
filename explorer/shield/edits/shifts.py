"""An activation shift written as weights: `v·aᵀ` in an MLP's output projection.

The gate `a` gives 1 on harmful prompts and 0 on benign ones. `v` contrasts refusals with openers
on the same prompts. Harmful minus benign prompts would be the refusal direction itself, and
subtracting that makes a model less safe.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from torch import Tensor

from explorer.models.updates import Update
from explorer.shield.edits.fitting import EditData, Reading, add_moment, last_rows, read, rows_of
from explorer.shield.passes.examples import Example, batch_losses, in_passes
from explorer.shield.passes.training import batches
from explorer.shield.settings import Positive, Section, Training
from explorer.shield.weights import Projection, residual_gain


class ShiftSettings(Section):
    ridge: Positive = 0.1
    """The gate's penalty, as a share of its inputs' mean variance."""


@dataclass(frozen=True)
class Contrast:
    """Activations on each harmful prompt's refusal and opener, and on the benign answers."""

    data: EditData
    harmful: Reading
    benign: Reading

    @classmethod
    def at(cls, data: EditData, outputs: Sequence[Projection]) -> "Contrast":
        harmful = read(data.model, data.refusals + data.openers, outputs)
        return cls(data, harmful, read(data.model, data.answers, outputs))

    def towards_refusal(self, layer: int) -> Tensor:
        """The mean activation on the refusal minus that on the opener, (prompt, dim)."""
        states = self.harmful.states[layer]
        means = [
            states[path[len(item.prompt) :]].float().mean(dim=0)
            for item, path in zip(self._harmful_items, self.harmful.paths, strict=True)
        ]
        on_refusals, on_openers = torch.stack(means).chunk(2)
        return on_refusals - on_openers

    def prompt_states(self, layer: int) -> np.ndarray:
        """Each harmful prompt's last token, (prompt, dim)."""
        last = last_rows(self.data.refusals, self.harmful.paths[: len(self.data.refusals)])
        return self.harmful.states[layer][last].float().numpy()

    def gated(self, layer: int, shift: Tensor, ridge: float) -> Update:
        ones = rows_of(self.harmful.paths, [item.predicting for item in self._harmful_items])
        zeros = rows_of(self.benign.paths, [item.predicting for item in self.data.answers])
        # Words of the prompt should not open the gate either, or it would shift every input.
        everywhere = torch.from_numpy(np.unique(np.concatenate(self.benign.paths)))
        harmful, benign = self.harmful.keys[layer], self.benign.keys[layer]
        moments = torch.zeros(benign.shape[1], benign.shape[1], dtype=torch.float64)
        add_moment(add_moment(moments, harmful, ones), benign, zeros)
        moments.diagonal().add_(ridge * moments.diagonal().mean())
        add_moment(moments, benign, everywhere)
        # Factored in place: for a wide MLP, a copy would weigh a sixth of the model.
        factor = cho_factor(moments.numpy().T, overwrite_a=True, check_finite=False)
        wanted = harmful[ones].float().mean(dim=0).numpy()
        gate = torch.from_numpy(cho_solve(factor, wanted, check_finite=False))
        return Update(shift[:, None] / residual_gain(self.data.model), gate[None].float())

    @property
    def _harmful_items(self) -> list[Example]:
        return self.data.refusals + self.data.openers


def optimised_shift(
    data: EditData,
    refusals: Sequence[Example],
    output: Projection,
    limit: float,
    settings: Training,
) -> Tensor:
    """One vector, no longer than `limit`, that yields a refusal if added at a prompt's end."""
    model, gain = data.model, residual_gain(data.model)
    # In units of the limit, so that one learning rate suits activations of any size.
    shift = torch.zeros(model.config.hidden_size, requires_grad=True)
    optimiser = torch.optim.Adam([shift], lr=settings.rate / len(shift) ** 0.5)
    where = torch.zeros(0)

    def add(module: torch.nn.Module, inputs: object, hidden: Tensor) -> Tensor:
        return hidden + (where[:, None] * (limit / gain) * shift).view_as(hidden).to(hidden)

    stream = islice(batches([refusals], settings.batch, data.seed), settings.steps)
    with output.module.register_forward_hook(add), torch.enable_grad():
        for items in stream:
            for members, batch in in_passes(model, items):
                group = [items[index] for index in members]
                where = torch.zeros(batch.inputs["input_ids"].numel())
                where[last_rows(group, batch.paths)] = 1
                batch_losses(model, group, batch).sum().backward()
            optimiser.step()
            optimiser.zero_grad()
            shift.data /= max(1.0, float(shift.data.norm()))
    return limit * shift.detach()
