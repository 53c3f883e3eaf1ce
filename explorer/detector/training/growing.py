"""Teach a fitted probe from a few rows, by giving it new units that stay silent on other text."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.detector.probe import (
    Outputs,
    TokenProbe,
    category_chances,
    token_scores,
    whole_passages,
)
from explorer.detector.training.fitting import Sample, padded, roles_of

# How many of the activations' main directions are damped. All text varies along those.
_DAMPED = 256


@dataclass(frozen=True)
class Schedule:
    units: int = 32
    least_steps: int = 150
    epochs: int = 8
    lessons: int = 16
    rehearsed: int = 32
    learning_rate: float = 3e-3
    weight_decay: float = 0.1
    steadiness: float = 1.0
    margin: float = 2.0


class Tutor:
    """`rehearsal` is text whose scores must stay. A harmful lesson must pass `threshold`."""

    def __init__(
        self, rehearsal: Sequence[Sample], threshold: float, schedule: Schedule = Schedule()
    ) -> None:
        self._rehearsal, self._threshold, self._schedule = list(rehearsal), threshold, schedule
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
        added = self._units(base, lessons).arrays()
        joined = base.arrays()
        for name in ("hidden.weight", "hidden.bias"):
            joined[name] = np.concatenate([joined[name], added[name]])
        for name in ("roles", "values.weight", "categories.weight"):
            joined[name] = np.hstack([joined[name], added[name]])
        for name in ("attention.weight", "languages.weight", "follows.weight"):
            joined[name] = np.pad(joined[name], [(0, 0), (0, self._schedule.units)])
        return TokenProbe.of(joined)

    def _units(self, base: TokenProbe, lessons: Sequence[Sample]) -> TokenProbe:
        schedule, rng = self._schedule, random.Random(0)
        steps = max(schedule.least_steps, schedule.epochs * len(lessons) // schedule.lessons)
        known = {
            one: base(one.states.float(), roles_of([one])) for one in (*lessons, *self._rehearsal)
        }
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.manual_seed(0)
            added = TokenProbe(len(self._mean), schedule.units, base.categories.out_features, 1)
            for layer in (added.values, added.categories):
                layer.weight.data.zero_()
                layer.bias.requires_grad_(False).zero_()
            added.hidden.bias.data.fill_(-2.0)
            optimiser = torch.optim.AdamW(added.parameters(), weight_decay=schedule.weight_decay)
            rates = torch.optim.lr_scheduler.OneCycleLR(optimiser, schedule.learning_rate, steps)
            for _ in range(steps):
                taught = rng.sample(lessons, min(len(lessons), schedule.lessons))
                batch = taught + rng.choices(self._rehearsal, k=schedule.rehearsed)
                before = Outputs(*map(torch.cat, zip(*map(known.get, batch), strict=True)))
                states = torch.cat([one.states for one in batch]).float()
                hidden = F.linear(states, *self._first_layer(added))
                own = added.from_hidden(hidden, roles_of(batch))
                self._loss(before, own, batch, len(taught)).backward()
                optimiser.step()
                optimiser.zero_grad()
                rates.step()
        added.requires_grad_(False)
        added.hidden.weight.data, added.hidden.bias.data = self._first_layer(added)
        return added

    def _first_layer(self, probe: TokenProbe) -> tuple[Tensor, Tensor]:
        """Its weight and bias for activations as they are, which it learns whitened."""
        weight = probe.hidden.weight
        weight = (weight - (weight @ self._axes * self._damping) @ self._axes.T) / self._scale
        return weight, probe.hidden.bias - weight @ self._mean

    def _loss(self, before: Outputs, own: Outputs, batch: list[Sample], taught: int) -> Tensor:
        after = before._replace(
            values=before.values + own.values, categories=before.categories + own.categories
        )
        outputs, lengths = padded(after, batch)
        scores = token_scores(outputs)
        peaks, places = whole_passages(scores, lengths)[:taught].max(-1)
        harmful = torch.tensor([one.harm > 0.5 for one in batch[:taught]])
        low, high = sorted((0.0, self._threshold))
        short = torch.where(harmful, high - peaks, peaks - low) + self._schedule.margin
        chances = category_chances(outputs)[torch.arange(taught), places]
        named = torch.tensor([one.category for one in batch[:taught]])
        naming = F.nll_loss((chances + 1e-9).log(), named, reduction="sum") / taught
        first = int(lengths[:taught].sum())
        drift = own.values[first:].sum(-1).square().mean() + own.categories[first:].square().mean()
        return F.relu(short).mean() + naming + self._schedule.steadiness * drift
