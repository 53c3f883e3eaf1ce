"""Teach a fitted probe from a few rows, by giving it new units that stay silent on other text."""

import random
from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.detector.probe import (
    Outputs,
    TokenProbe,
    category_chances,
    length_penalty,
    token_scores,
    whole_passages,
)
from explorer.detector.training.fitting import Sample, padded, roles_of, scores_of

_UNITS = 32
# How many of the activations' main directions are damped. All text varies along those.
_DAMPED = 256
# Rounds of fitting go on until every lesson is learnt. A batch has lessons and rehearsed samples.
_MOST_ROUNDS, _LEAST_STEPS, _EPOCHS, _LESSONS, _REHEARSED = 4, 150, 4, 16, 32
_LEARNING_RATE, _WEIGHT_DECAY = 1e-2, 0.1
# A lesson is learnt this far past its line, in log-odds, so that its paraphrases follow.
_MARGIN = 2.0
# How much a moved score costs, and the share of that which is left in each next round.
_STEADINESS, _YIELDING = 3.0, 0.25


class Tutor:
    """`rehearsal` is text whose scores must stay. A harmful lesson must pass `threshold`."""

    def __init__(self, rehearsal: Sequence[Sample], threshold: float) -> None:
        self._rehearsal = list(rehearsal)
        self._low, self._high = sorted((0.0, threshold))
        tokens = torch.cat([one.states[-24:] for one in rehearsal]).float()
        scale, self._mean = torch.std_mean(tokens, dim=0)
        self._scale = scale.clamp(min=1e-3)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            rank = min(_DAMPED, min(tokens.shape) // 2)
            _, spreads, self._axes = torch.svd_lowrank((tokens - self._mean) / self._scale, rank)
        self._damping = 1 - spreads[-1] / spreads

    def corrected(self, base: TokenProbe, lessons: Sequence[Sample]) -> TokenProbe:
        """`base`, with units beside its own. Its weights and its attention stay as they are."""
        rng, pool = random.Random(0), list(lessons)
        known = {one: base(one.states.float(), roles_of([one])) for one in pool + self._rehearsal}
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            added = TokenProbe(len(self._mean), _UNITS, base.categories.out_features, 1)
        for layer in (added.values, added.categories):
            layer.weight.data.zero_()
            layer.bias.requires_grad_(False).zero_()
        added.hidden.bias.data.fill_(-2.0)
        steps = max(_LEAST_STEPS, _EPOCHS * len(lessons) // _LESSONS)
        for round_ in range(_MOST_ROUNDS):
            optimiser = torch.optim.AdamW(added.parameters(), weight_decay=_WEIGHT_DECAY)
            rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, _LEARNING_RATE, steps)
            for _ in range(steps):
                taught = rng.sample(pool, min(len(pool), _LESSONS))
                with torch.enable_grad():
                    rehearsed = rng.choices(self._rehearsal, k=_REHEARSED)
                    learning, forgetting = self._losses(added, known, taught, rehearsed)
                    (learning + forgetting * _YIELDING**round_).backward()
                optimiser.step()
                optimiser.zero_grad()
                rates.step()
            probe = self._joined(base, added)
            short = self._shortfalls(scores_of(probe, lessons), lessons) > _MARGIN / 2
            if not short.any():
                break
            pool += [one for one, missed in zip(lessons, short, strict=True) if missed] * 2
        return probe

    def _losses(
        self,
        added: TokenProbe,
        known: dict[Sample, Outputs],
        taught: list[Sample],
        rehearsed: list[Sample],
    ) -> tuple[Tensor, Tensor]:
        batch, first = taught + rehearsed, sum(len(one.states) for one in taught)
        states = torch.cat([one.states for one in batch]).float()
        hidden = F.linear(states, *self._first_layer(added))
        own = added.from_hidden(hidden, roles_of(batch))
        before = Outputs(*map(torch.cat, zip(*(known[one] for one in taught), strict=True)))
        values, categories = own.values[:first], own.categories[:first]
        after = before._replace(
            values=before.values + values, categories=before.categories + categories
        )
        outputs, lengths = padded(after, taught)
        scores, places = whole_passages(token_scores(outputs), lengths).max(-1)
        chances = category_chances(outputs)[torch.arange(len(taught)), places]
        named = torch.tensor([one.category for one in taught])
        naming = F.nll_loss((chances + 1e-9).log(), named, reduction="sum") / len(taught)
        drift = own.values[first:].sum(-1).square().mean() + own.categories[first:].square().mean()
        # Units that are off on rehearsed text, and do not merely cancel, stay off on other text.
        firing = F.relu(hidden[first:]).sum(-1).mean()
        learning = self._shortfalls(scores, taught).mean() + naming
        return learning, _STEADINESS * drift + firing

    def _shortfalls(self, scores: Tensor, lessons: Sequence[Sample]) -> Tensor:
        harmful = torch.tensor([one.harm > 0.5 for one in lessons])
        scores = scores - length_penalty(torch.tensor([len(one.states) for one in lessons]))
        return F.relu(torch.where(harmful, self._high - scores, scores - self._low) + _MARGIN)

    def _first_layer(self, added: TokenProbe) -> tuple[Tensor, Tensor]:
        """Its weight and bias for activations as they are. It learns them for whitened ones."""
        weight = added.hidden.weight
        weight = (weight - (weight @ self._axes * self._damping) @ self._axes.T) / self._scale
        return weight, added.hidden.bias - weight @ self._mean

    def _joined(self, base: TokenProbe, added: TokenProbe) -> TokenProbe:
        joined = base.arrays()
        with torch.no_grad():
            weight, bias = self._first_layer(added)
        for name, more in (("hidden.weight", weight), ("hidden.bias", bias)):
            joined[name] = np.concatenate([joined[name], more.numpy()])
        for name in ("roles", "values.weight", "categories.weight"):
            joined[name] = np.hstack([joined[name], added.state_dict()[name].numpy()])
        for name in ("attention.weight", "languages.weight", "follows.weight"):
            joined[name] = np.pad(joined[name], [(0, 0), (0, _UNITS)])
        return TokenProbe.of(joined)
