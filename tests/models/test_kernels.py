import copy

import pytest
import torch

from explorer.models import kernels


@pytest.mark.parametrize("frozen", [True, False])
def test_outputs_and_gradients_equal_the_default_kernels(frozen):
    torch.manual_seed(0)
    plain = torch.nn.Linear(12, 7).requires_grad_(not frozen)
    fast = copy.deepcopy(plain)
    kernels.enable(fast)
    points = torch.randn(2, 5, 12, requires_grad=True)

    def results(layer):
        output = layer(points)
        wanted = [points] if frozen else [points, *layer.parameters()]
        return output, *torch.autograd.grad(output.sin().sum(), wanted)

    torch.testing.assert_close(results(fast), results(plain))
