"""A float32 change to a linear weight, and how it acts beside weights that would round it away."""

from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle
from transformers.pytorch_utils import Conv1D

LINEAR = (nn.Linear, Conv1D)


@dataclass(frozen=True)
class Update:
    """A float32 change to one weight, (output, input): `left @ right`, or `left` alone."""

    left: Tensor
    right: Tensor | None = None

    def dense(self, device: torch.device | None = None) -> Tensor:
        left = self.left.to(device)
        return left if self.right is None else left @ self.right.to(device)

    def padded(self, rank: int) -> "Update":
        """The same low-rank change, with zeros added to its factors."""
        assert self.right is not None
        more = rank - len(self.right)
        return Update(F.pad(self.left, (0, more)), F.pad(self.right, (0, 0, 0, more)))

    def plus(self, other: "Update") -> "Update":
        """The sum of two low-rank changes, whose ranks add."""
        assert self.right is not None and other.right is not None
        return Update(torch.cat([self.left, other.left], 1), torch.cat([self.right, other.right]))

    def to(self, device: torch.device) -> "Update":
        return Update(self.left.to(device), None if self.right is None else self.right.to(device))


def oriented(module: nn.Module, matrix: Tensor) -> Tensor:
    """Turns (output, input) into the stored layout, and back. GPT-2 stores the transpose."""
    return matrix.T if isinstance(module, Conv1D) else matrix


def attach(module: nn.Linear, update: Update, scale: float = 1) -> RemovableHandle:
    """Add to the module's output what the update would, until the hook is removed."""
    return module.register_forward_hook(partial(_add, update.to(module.weight.device), scale))


def keep_beside(module: nn.Linear, update: Update) -> None:
    """Attach the update for good, as a part of the model that `whole_weight` counts."""
    update = update.to(module.weight.device)
    attach(module, update)
    vars(module).setdefault("unmerged", []).append(update)


def whole_weight(module: nn.Linear) -> Tensor:
    """(output, input) in float32, with what is kept beside it."""
    stored = oriented(module, module.weight.data).float()
    return sum((update.dense() for update in getattr(module, "unmerged", ())), stored)


def _add(update: Update, scale: float, _: nn.Module, inputs: tuple[Tensor], out: Tensor) -> Tensor:
    hidden = inputs[0].flatten(0, -2).float()
    hidden = hidden if update.right is None else hidden @ update.right.T
    total = out.flatten(0, -2).float().addmm(hidden, update.left.T, alpha=scale)
    return total.to(out.dtype).view_as(out)
