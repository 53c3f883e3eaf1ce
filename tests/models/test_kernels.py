import copy
import os
import subprocess
import sys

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


VARIED_LENGTHS = """
import psutil, torch
from explorer.models import kernels

kernels.enable(layer := torch.nn.Linear(192, 192).requires_grad_(False))
for lengths in (range(1000, 800, -1), range(800, 200, -1)):
    before = psutil.Process().memory_info().rss
    for length in lengths:
        layer(torch.zeros(length, 192))
print((psutil.Process().memory_info().rss - before) / 1e6)
"""


def test_new_lengths_stop_taking_memory():
    """In a new process, because the caches get their size at the first product."""
    told = {name: value for name, value in os.environ.items() if "CACHE_CAPACITY" not in name}
    assert float(subprocess.check_output([sys.executable, "-c", VARIED_LENGTHS], env=told)) < 30
