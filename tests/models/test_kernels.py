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


def test_emulated_bfloat16_gives_the_float32_product_rounded(monkeypatch):
    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)
    monkeypatch.setattr(kernels, "_WIDENED_AT_ONCE", 40)
    torch.manual_seed(0)
    narrow = torch.nn.Linear(12, 7).bfloat16().requires_grad_(False)
    wide = copy.deepcopy(narrow).float()
    kernels.enable(narrow)
    points, upstream = torch.randn(2, 5, 12).bfloat16(), torch.randn(2, 5, 7).bfloat16()

    def results(layer):
        given = points.to(layer.weight.dtype).requires_grad_()
        output = layer(given)
        return [output, *torch.autograd.grad(output, given, upstream.to(output))]

    assert isinstance(narrow, kernels.OneDnnLinear)
    torch.testing.assert_close(results(narrow), [one.bfloat16() for one in results(wide)])
