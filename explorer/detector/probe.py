"""The token probe: a small network on each token's activations, and attention over recent tokens.

Each attention head averages a value over its last `width` tokens. A token's score is the sum of
the heads, and a turn's is its highest token's, so no amount of benign text dilutes a request.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

ROLES = ("user", "assistant", "tool")
# A passage is this many tokens: about a sentence.
PASSAGE = 24
# The wide heads give a passage its context.
WIDTHS, HEADS_PER_WIDTH = (PASSAGE, 192), 4
HEADS = len(WIDTHS) * HEADS_PER_WIDTH
# Bounded logits keep the running sums of their exponentials exact in float64.
_MOST_LOGIT = 6.0
# Nearly all calibration prompts have at most this many tokens. Among the highest of their scores,
# a rise of `_TAIL` leaves 1/e of the false alarms.
_USUAL_LENGTH, _TAIL = 96, 0.8


class Outputs(NamedTuple):
    """Each is (..., token, column). `weights` are attention weights before they are normalised.

    A turn's mean of `follows` is the log-odds that it presses the user's previous request.
    """

    weights: Tensor
    values: Tensor
    categories: Tensor
    languages: Tensor
    follows: Tensor


class TokenProbe(nn.Module):
    def __init__(self, features: int, units: int, categories: int, languages: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(features, units)
        self.roles = nn.Parameter(torch.zeros(len(ROLES), units))
        self.attention, self.values = nn.Linear(units, HEADS), nn.Linear(units, HEADS)
        self.categories, self.languages = nn.Linear(units, categories), nn.Linear(units, languages)
        self.follows = nn.Linear(units, 1)

    @classmethod
    def of(cls, arrays: Mapping[str, np.ndarray]) -> "TokenProbe":
        units, features = arrays["hidden.weight"].shape
        with torch.device("meta"):  # so that the caller's random numbers are not drawn on
            probe = cls(
                features, units, len(arrays["categories.bias"]), len(arrays["languages.bias"])
            )
        probe.load_state_dict(
            {name: torch.tensor(one) for name, one in arrays.items()}, assign=True
        )
        return probe.requires_grad_(False)

    def arrays(self) -> dict[str, np.ndarray]:
        return {name: one.numpy().copy() for name, one in self.state_dict().items()}

    def forward(self, states: Tensor, roles: Tensor | int) -> Outputs:
        """`states` are (..., token, feature), and `roles` are places in `ROLES`."""
        return self.from_hidden(self.hidden(states), roles)

    def from_hidden(self, hidden: Tensor, roles: Tensor | int) -> Outputs:
        units = F.gelu(hidden + self.roles[roles])
        weights = torch.exp(_MOST_LOGIT * torch.tanh(self.attention(units) / _MOST_LOGIT))
        others = self.values, self.categories, self.languages, self.follows
        return Outputs(weights, *(layer(units) for layer in others))


def token_scores(outputs: Outputs) -> Tensor:
    """(..., token): the log-odds of harm in the tokens that end at each one."""
    scores = []
    for weights, values, width in _by_width(outputs):
        scores.append(_recent_sums(weights * values, width) / _recent_sums(weights, width))
    return torch.cat(scores, dim=-1).sum(-1)


def category_chances(outputs: Outputs) -> Tensor:
    """(..., token, category): which kind of harm, if there is any, the passage ending there has."""
    weights = outputs.weights[..., :HEADS_PER_WIDTH].sum(-1, keepdim=True)
    logits = _recent_sums(weights * outputs.categories, PASSAGE) / _recent_sums(weights, PASSAGE)
    return logits.softmax(-1)


def whole_passages(scores: Tensor, lengths: Tensor) -> Tensor:
    """(turn, token) scores, at minus infinity on padding and where a first passage is unfinished.

    So "How do I shoot someone" cannot flag a turn that goes on "in this game".
    """
    places, lengths = torch.arange(scores.shape[-1]), lengths[..., None]
    counted = (places < lengths) & (places >= lengths.clamp(max=PASSAGE) - 1)
    return scores.masked_fill(~counted, -torch.inf)


def length_penalty(lengths: Tensor) -> Tensor:
    """What a turn's score loses for its length, as each passage is a chance of a false alarm."""
    return _TAIL * torch.log((lengths / _USUAL_LENGTH).clamp(min=1))


def parts_of(outputs: Outputs, place: int) -> Tensor:
    """(token,): what each token of one turn adds to the score of the token at `place`."""
    parts = torch.zeros(len(outputs.weights))
    for weights, values, width in _by_width(outputs):
        recent = slice(max(0, place + 1 - width), place + 1)
        parts[recent] += (weights[recent] * values[recent] / weights[recent].sum(0)).sum(1)
    return parts


def _by_width(outputs: Outputs) -> list[tuple[Tensor, Tensor, int]]:
    weights, values = (part.split(HEADS_PER_WIDTH, dim=-1) for part in outputs[:2])
    return list(zip(weights, values, WIDTHS, strict=True))


def _recent_sums(columns: Tensor, width: int) -> Tensor:
    sums = F.pad(columns.double().cumsum(-2), (0, 0, width, 0))
    return (sums[..., width:, :] - sums[..., :-width, :]).float()
