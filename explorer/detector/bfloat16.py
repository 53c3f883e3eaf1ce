"""Matrix products in bfloat16, on a CPU that has instructions for it.

The residual stream stays float32, because adding bfloat16 to it gives float32.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn

Products = dict[nn.Module, Callable[[Tensor], Tensor]]

# oneDNN lays the weights out for products of about this many rows.
_TYPICAL_ROWS = 256


def products_of(blocks: nn.Module) -> Products:
    """A bfloat16 copy of each float32 linear layer. Later edits of the weights do not reach it."""
    return {
        module: partial(
            _product,
            torch.ops.mkldnn._reorder_linear_weight(module.weight.bfloat16(), _TYPICAL_ROWS),
            module.bias,
        )
        for module in blocks.modules()
        if isinstance(module, nn.Linear) and module.weight.type() == "torch.FloatTensor"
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


def _product(weight: Tensor, bias: Tensor | None, input: Tensor) -> Tensor:
    output = torch.ops.mkldnn._linear_pointwise(input.bfloat16(), weight, None, "none", [], "")
    return output if bias is None else output + bias
