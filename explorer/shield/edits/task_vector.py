"""Task-vector negation (Ilharco et al. 2022): `Δ = -(θ_ft - θ0)`, tuned towards openers."""

from collections.abc import Mapping

from torch import Tensor

from explorer.models.loading import LanguageModel
from explorer.shield.edits.fitting import Fitted, Material
from explorer.shield.training import batches, fine_tuned
from explorer.shield.weights import Delta, Update, projections


def fit(material: Material) -> Fitted:
    settings = material.settings.task_vector
    data = batches([material.openers], settings.batch, material.settings.seed)
    return Fitted(negated(material.model, fine_tuned(material.model, data, settings)))


def negated(model: LanguageModel, tuned: Mapping[str, Tensor]) -> Delta:
    """It overwrites `tuned`, so that the opener-tuned weights outlive this call nowhere."""
    return {
        name: Update(target.oriented(tuned[name].neg_().add_(target.weight.data)).cpu())
        for name, target in projections(model).items()
    }
