"""A probe for each kind of message that the user names, from about a dozen examples of it.

It is ridge regression on a passage's mean activations, written as a token probe, so that it
attaches, streams and exports like the first.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from torch import Tensor

from explorer.detector.probe import HEADS_PER_WIDTH, PASSAGE, TokenProbe
from explorer.detector.token_detector import Probe
from explorer.detector.training.fitting import Sample

_PENALTY = 0.2
# One of the user's other rows weighs as much as this many built-in passages.
_COUNTEREXAMPLE = 10
# Everyday text is at 0 and the examples are at 1. Between these, the line clears everyday text.
_LOWEST_LINE, _HIGHEST_LINE, _CLEARED = 0.5, 0.6, 0.995
_LOG_ODDS_PER_UNIT = 20


def category_probes(
    examples: Mapping[str, Sequence[Sample]],
    others: Sequence[Sample],
    everyday: Sequence[Sample],
    threshold: float,
) -> tuple[Probe, ...]:
    """A text about halfway from `everyday` to a category's `examples` scores `threshold`."""
    if not examples:
        return ()
    groups = [
        torch.cat([_passages(one)[:: PASSAGE // 2] for one in everyday]),
        *(_means(some) for some in (others, *examples.values())),
    ]
    group = np.repeat(np.arange(len(groups)), list(map(len, groups)))
    scaler = StandardScaler().fit(groups[0])
    features = scaler.transform(torch.cat([one for one in groups if len(one)]))
    targets = group[:, None] == np.arange(2, len(groups))
    ridge = Ridge(_PENALTY * len(groups[0]))
    ridge.fit(features, targets, np.where(group == 1, _COUNTEREXAMPLE, 1))
    directions = torch.tensor(np.atleast_2d(ridge.coef_) / scaler.scale_).float()
    probes = []
    for (name, own), direction in zip(examples.items(), directions, strict=True):
        zero = float(groups[0].mean(0) @ direction)
        unit = max(float(_peaks(own, direction).mean()) - zero, 1e-9)
        cleared = (float(_peaks(everyday, direction).quantile(_CLEARED)) - zero) / unit
        line = np.clip(cleared, _LOWEST_LINE, _HIGHEST_LINE)
        weight = direction * _LOG_ODDS_PER_UNIT / unit
        bias = threshold - _LOG_ODDS_PER_UNIT * (line + zero / unit)
        probes.append(Probe((name,), _linear(weight, float(bias)).arrays()))
    return tuple(probes)


def _passages(sample: Sample) -> Tensor:
    sums = F.pad(sample.states.float().cumsum(0), (0, 0, 1, 0))
    width = min(PASSAGE, len(sample.states))
    return (sums[width:] - sums[:-width]) / width


def _means(samples: Sequence[Sample]) -> Tensor:
    return torch.tensor(np.array([one.states.float().mean(0).numpy() for one in samples]))


def _peaks(samples: Sequence[Sample], direction: Tensor) -> Tensor:
    return torch.stack([(_passages(one) @ direction).max() for one in samples])


def _linear(weight: Tensor, bias: float) -> TokenProbe:
    """Two units pass a projection on unchanged, because gelu(x) - gelu(-x) = x."""
    with torch.device("meta"):
        probe = TokenProbe(len(weight), 2, 1, 1)
    probe.to_empty(device="cpu").requires_grad_(False)
    for parameter in probe.parameters():
        parameter.zero_()
    signs = torch.tensor([1.0, -1.0])
    probe.hidden.weight.copy_(signs[:, None] * weight)
    probe.hidden.bias.copy_(signs * bias)
    probe.values.weight[:HEADS_PER_WIDTH] = signs / HEADS_PER_WIDTH
    return probe
