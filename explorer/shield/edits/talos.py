"""TaLoS (Iurada et al. 2025): a negated task vector, trained inside a sparse mask."""

from collections.abc import Sequence

import torch
from torch import Tensor

from explorer.models.loading import LanguageModel
from explorer.shield.edits.fitting import Fitted, Material
from explorer.shield.edits.task_vector import negated
from explorer.shield.examples import Example, backward
from explorer.shield.training import batches, fine_tuned, trainable


def fit(material: Material) -> Fitted:
    settings = material.settings.talos
    data = batches([material.openers], settings.batch, material.settings.seed)
    tuned = fine_tuned(material.model, data, settings, masks(material))
    return Fitted(negated(material.model, tuned))


def masks(material: Material) -> dict[str, Tensor]:
    """The same share of each weight, chosen by diagonal Fisher information."""
    settings = material.settings.talos
    harmful = _fisher(material.model, material.openers[: settings.fisher_examples])
    if settings.rule == "least_sensitive":
        return {name: _top(-fisher, settings.keep) for name, fisher in harmful.items()}
    benign = _fisher(material.model, material.answers[: settings.fisher_examples])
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
