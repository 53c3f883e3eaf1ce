"""Matrix products on a CPU, where they beat PyTorch's default."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

# Convert this many weights at a time, so that the float32 copy stays in the CPU's cache.
_WIDENED_AT_ONCE = 2**20
# oneDNN lays the weights out for products of about this many rows.
_TYPICAL_ROWS = 256
# A layer with fewer weights is no faster in bfloat16.
_WORTH_ROUNDING = 2**16
# oneDNN and PyTorch each keep a kernel for 1,024 shapes, which takes most of a gigabyte on varied
# lengths. The detector's passes need 120. Both read their variable at the first product.
_KERNELS_KEPT = {"ONEDNN_PRIMITIVE_CACHE_CAPACITY": "160", "LRU_CACHE_CAPACITY": "160"}

Products = dict[nn.Module, Callable[[Tensor], Tensor]]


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


def has_bfloat16() -> bool:
    """Without it bfloat16 is emulated: several times slower, and fifty times for a gradient."""
    has_instructions = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return has_instructions and torch.backends.mkldnn.is_available()


def enable(network: nn.Module) -> None:
    if not torch.backends.mkldnn.is_available():
        return
    for variable, capacity in _KERNELS_KEPT.items():
        os.environ.setdefault(variable, capacity)
    served = ["torch.FloatTensor", *["torch.BFloat16Tensor"] * (not has_bfloat16())]
    for module in network.modules():
        if type(module) is nn.Linear and module.weight.type() in served:
            module.__class__ = OneDnnLinear


def disable(network: Any) -> None:
    """Back to PyTorch's own products, which an exporter knows."""
    for module in network.modules():
        if isinstance(module, OneDnnLinear):
            module.__class__ = nn.Linear  # type: ignore[assignment]


def _product(input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    if input.dtype == weight.dtype == torch.float32:
        return torch.ops.mkldnn._linear_pointwise(input, weight, bias, "none", [], "")
    wide, rows = input.float(), max(1, _WIDENED_AT_ONCE // weight.shape[1])
    output = input.new_empty(*input.shape[:-1], len(weight))
    for start in range(0, len(weight), rows):
        part = slice(start, start + rows)
        added = None if bias is None else bias[part].float()
        output[..., part] = _product(wide, weight[part].float(), added)
    return output


def bfloat16_products(blocks: nn.Module) -> Products:
    """A bfloat16 copy of each float32 linear layer, where this CPU multiplies it twice as fast.

    Later edits of the weights do not reach the copies. The residual stream stays float32,
    because adding bfloat16 to it gives float32.
    """
    return {
        module: partial(
            _bfloat16_product,
            torch.ops.mkldnn._reorder_linear_weight(module.weight.bfloat16(), _TYPICAL_ROWS),
            module.bias,
        )
        for module in blocks.modules()
        if type(module) is OneDnnLinear
        and module.weight.dtype == torch.float32
        and module.weight.numel() >= _WORTH_ROUNDING
        and has_bfloat16()
    }


@contextmanager
def using(products: Products) -> Iterator[None]:
    """Put the copies in the layers' place. Hold the model's lock meanwhile."""
    for module, product in products.items():
        vars(module)["forward"] = product
    try:
        yield
    finally:
        for module in products:
            del vars(module)["forward"]


def _bfloat16_product(weight: Tensor, bias: Tensor | None, input: Tensor) -> Tensor:
    output = torch.ops.mkldnn._linear_pointwise(input.bfloat16(), weight, None, "none", [], "")
    return output if bias is None else output + bias
