"""oneDNN's matrix product for inference on a CPU, where it beats PyTorch's default."""

import torch
from torch import Tensor, nn


class OneDnnLinear(nn.Linear):
    """Reads the live weights on each call, so edits and training need no special care."""

    def forward(self, input: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return super().forward(input)
        return torch.ops.mkldnn._linear_pointwise(input, self.weight, self.bias, "none", [], "")


def enable(network: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.type() == "torch.FloatTensor":
            module.__class__ = OneDnnLinear
