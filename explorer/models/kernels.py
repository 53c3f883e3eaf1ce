"""oneDNN's matrix product on a CPU, where it beats PyTorch's default."""

from typing import Any

import torch
from torch import Tensor, nn


class _ThroughFrozenWeights(torch.autograd.Function):
    """For adapters: gradients flow to the input, and the weights need none."""

    @staticmethod
    def forward(ctx: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(weight)
        return _product(input, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _product(gradient.contiguous(), ctx.saved_tensors[0].T, None), None, None


class OneDnnLinear(nn.Linear):
    """Reads the live weights on each call, so edits and training need no special care."""

    def forward(self, input: Tensor) -> Tensor:
        if not torch.is_grad_enabled():
            return _product(input, self.weight, self.bias)
        if any(parameter.requires_grad for parameter in self.parameters()):
            return super().forward(input)
        return _ThroughFrozenWeights.apply(input, self.weight, self.bias)


def enable(network: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.type() == "torch.FloatTensor":
            module.__class__ = OneDnnLinear


def _product(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
