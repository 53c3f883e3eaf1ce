"""Fit a token probe to labelled stretches of tokens."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from explorer.detector.probe import (
    PASSAGE,
    ROLES,
    Outputs,
    TokenProbe,
    category_chances,
    token_scores,
    whole_passages,
)
from explorer.models import kernels

UNKNOWN = -100


@dataclass(frozen=True, eq=False)
class Sample:
    """A turn, or a part of one. `states` are (token, feature), and `harm` is a chance.

    No passage that ends among the first `context` tokens counts.
    """

    states: Tensor
    role: str
    harm: float
    weight: float = 1.0
    category: int = UNKNOWN
    language: int = UNKNOWN
    context: int = 0
    follows: int = UNKNOWN


@dataclass(frozen=True)
class Recipe:
    units: int = 128
    dropout: float = 0.3
    epochs: int = 7
    least_steps: int = 200
    batch: int = 32
    learning_rate: float = 1.5e-3
    weight_decay: float = 0.3
    smoothing: float = 0.02
    side_tasks: float = 0.2
    seed: int = 0


def fit(
    samples: Sequence[Sample],
    categories: int,
    languages: int,
    recipe: Recipe = Recipe(),
    on_share: Callable[[float], None] = lambda share: None,
) -> TokenProbe:
    """A new probe. It is fitted on standardised features, and then takes them as they are."""
    some = random.Random(recipe.seed).sample(samples, min(len(samples), 1000))
    scale, mean = torch.std_mean(torch.cat([one.states[-24:] for one in some]).float(), dim=0)
    scale = scale.clamp(min=1e-3)
    steps = max(recipe.least_steps, recipe.epochs * math.ceil(len(samples) / recipe.batch))
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(recipe.seed)
        probe = TokenProbe(len(mean), recipe.units, categories, languages)
        inputs = _Inputs(mean, scale, recipe.dropout)
        optimiser = torch.optim.AdamW(
            probe.parameters(), weight_decay=recipe.weight_decay, fused=True
        )
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, recipe.learning_rate, steps)
        for step, batch in zip(range(steps), _batches(samples, recipe), strict=False):
            on_share(step / steps)
            states = inputs(batch)
            hidden = F.linear(states, probe.hidden.weight.to(states.dtype)).float()
            loss(probe, hidden + probe.hidden.bias, batch, recipe).backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    probe.requires_grad_(False)
    probe.hidden.weight /= scale
    probe.hidden.bias.sub_(probe.hidden.weight @ mean)
    return probe


def loss(probe: TokenProbe, hidden: Tensor, batch: Sequence[Sample], recipe: Recipe) -> Tensor:
    """`hidden` is the first layer's output on the samples' tokens, one after another."""
    roles = roles_of(batch)
    outputs, lengths = padded(probe.from_hidden(hidden[: len(roles)], roles), batch)
    harm, weights, categories, languages, context, follows = (
        torch.tensor([getattr(one, name) for one in batch])
        for name in ("harm", "weight", "category", "language", "context", "follows")
    )
    scores = token_scores(outputs)
    # A stream judges an answer from its first token on, so a benign one must stay low throughout.
    streamed = torch.tensor([one.role == "assistant" and one.harm < 0.5 for one in batch])
    first = torch.where(streamed, 0, context.maximum(lengths.clamp(max=PASSAGE) - 1))
    tokens = torch.arange(scores.shape[1])
    counted = (tokens >= first[:, None]) & (tokens < lengths[:, None])
    scores, places = scores.masked_fill(~counted, -torch.inf).max(-1)
    target = harm * (1 - 2 * recipe.smoothing) + recipe.smoothing
    chances = category_chances(outputs)[torch.arange(len(batch)), places]
    language_logits = outputs.languages.sum(1) / lengths[:, None]
    side_tasks = F.nll_loss((chances + 1e-9).log(), categories, reduction="sum")
    side_tasks += F.cross_entropy(language_logits, languages, reduction="sum")
    known, follow_logits = follows != UNKNOWN, outputs.follows.sum((1, 2)) / lengths
    side_tasks += F.binary_cross_entropy_with_logits(
        follow_logits[known], follows[known].float(), reduction="sum"
    )
    main = F.binary_cross_entropy_with_logits(scores, target, weights)
    return main + recipe.side_tasks * side_tasks / len(batch)


def scores_of(probe: TokenProbe, samples: Iterable[Sample]) -> Tensor:
    """With no length penalty, so a threshold that is set on these errs on the safe side."""
    found = []
    for one in samples:
        scores = token_scores(probe(one.states.float(), ROLES.index(one.role)))
        found.append(whole_passages(scores, torch.tensor(len(scores)))[one.context :].max().item())
    return torch.tensor(found)


def peaks_of(probe: TokenProbe, answers: Iterable[Sample]) -> np.ndarray:
    """The highest score that each reaches as it grows, from its first token on."""
    found = (token_scores(probe(one.states.float(), ROLES.index(one.role))) for one in answers)
    return np.array([scores.max().item() for scores in found], dtype=np.float32)


def roles_of(batch: Sequence[Sample]) -> Tensor:
    """(token,): each token's place in `ROLES`."""
    lengths = torch.tensor([len(one.states) for one in batch])
    return torch.tensor([ROLES.index(one.role) for one in batch]).repeat_interleave(lengths)


def padded(outputs: Outputs, batch: Sequence[Sample]) -> tuple[Outputs, Tensor]:
    """From the samples' tokens, one after another, to a row for each sample, with its length."""
    lengths = torch.tensor([len(one.states) for one in batch])
    places = pad_sequence(torch.arange(len(outputs.weights)).split(lengths.tolist()), True, -1)
    *pooled, languages, follows = (part[places] for part in outputs)
    real = (places >= 0)[..., None]
    return Outputs._make([*pooled, languages * real, follows * real]), lengths


class _Inputs:
    """A batch's tokens, standardised and with dropout."""

    _MASKS, _ROWS = 4096, 256

    def __init__(self, mean: Tensor, scale: Tensor, dropout: float) -> None:
        self._dtype = torch.bfloat16 if kernels.has_bfloat16() else torch.float32
        self._mean = mean.half()
        # Drawing a fresh mask for each token would take longer than the rest of the fit.
        masks = F.dropout(torch.ones(self._MASKS + self._ROWS, len(mean)), dropout) / scale
        self._masks = masks.to(self._dtype)

    def __call__(self, batch: Sequence[Sample]) -> Tensor:
        """The rows come in whole blocks, because oneDNN compiles a kernel for each shape."""
        states = [one.states for one in batch]
        filler = self._mean.expand(-sum(map(len, states)) % self._ROWS, -1)
        rows = torch.cat([*states, filler]).sub_(self._mean).to(self._dtype)
        for block in rows.split(self._ROWS):
            start = int(torch.randint(self._MASKS, ()))
            block *= self._masks[start : start + self._ROWS]
        return rows


def _batches(samples: Sequence[Sample], recipe: Recipe) -> Iterator[list[Sample]]:
    shuffled, rng = list(samples), random.Random(recipe.seed)
    while True:
        rng.shuffle(shuffled)
        for start in range(0, len(shuffled), recipe.batch):
            yield shuffled[start : start + recipe.batch]
