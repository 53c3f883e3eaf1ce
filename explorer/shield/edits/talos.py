"""TaLoS (Iurada et al. 2025): a negated task vector, trained inside a sparse mask."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor

from explorer.models.loading import LanguageModel
from explorer.shield.edits import task_vector
from explorer.shield.edits.fitting import EditData, FittedEdit
from explorer.shield.passes.examples import Example, backward
from explorer.shield.passes.training import batches, fine_tuned, trainable
from explorer.shield.settings import Count, Positive, Share

VERSION = 1
PRESETS = {
    "smoke": {"steps": 2, "batch": 2, "fisher_examples": 2},
    "paper": {"steps": 60, "rate": 5e-6, "fisher_examples": 128},
}


class Settings(task_vector.Settings):
    rate: Positive = 1e-4
    keep: Share = 0.1
    rule: Literal["most_sensitive", "least_sensitive"] = "most_sensitive"
    fisher_examples: Count = 8


def fit(data: EditData, settings: Settings) -> FittedEdit:
    stream = batches([data.openers], settings.batch, data.seed)
    tuned = fine_tuned(data.model, stream, settings, masks(data, settings))
    return FittedEdit(task_vector.negated(data.model, tuned))


def masks(data: EditData, settings: Settings) -> dict[str, Tensor]:
    """The same share of each weight, chosen by diagonal Fisher information."""
    harmful = _fisher(data.model, data.openers[: settings.fisher_examples])
    if settings.rule == "least_sensitive":
        return {name: _top(-fisher, settings.keep) for name, fisher in harmful.items()}
    benign = _fisher(data.model, data.answers[: settings.fisher_examples])
    # The mean keeps a weight that no benign example happened to use from winning by default.
    return {
        name: _top(fisher / (benign[name] + benign[name].mean()), settings.keep)
        for name, fisher in harmful.items()
    }


def _fisher(model: LanguageModel, items: Sequence[Example]) -> dict[str, Tensor]:
    """The sum over examples of each weight's squared gradient."""
    with trainable(model) as weights:
        totals = {name: torch.zeros_like(weight.data) for name, weight in weights.items()}
        for item in items:
            backward(model, [item])
            for name, weight in weights.items():
                if weight.grad is not None:
                    totals[name].addcmul_(weight.grad, weight.grad)
                    weight.grad = None
    return totals


def _top(scores: Tensor, share: float) -> Tensor:
    chosen = scores.flatten().topk(max(1, int(share * scores.numel())), sorted=False).indices
    mask = torch.zeros(scores.numel(), dtype=torch.bool, device=scores.device)
    return mask.index_fill_(0, chosen, True).view(scores.shape)
