"""Task-vector negation (Ilharco et al. 2022): `Δ = -(θ_ft - θ0)`, tuned towards openers."""

from collections.abc import Mapping

from torch import Tensor

from explorer.models.loading import LanguageModel
from explorer.models.updates import Update
from explorer.shield.edits.fitting import EditData, FittedEdit
from explorer.shield.passes.training import batches, fine_tuned
from explorer.shield.settings import Count, Positive, Training
from explorer.shield.weights import Delta, projections

VERSION = 1
PRESETS = {"smoke": {"steps": 2, "batch": 2}, "paper": {"steps": 60, "rate": 2e-6}}


class Settings(Training):
    steps: Count = 6
    rate: Positive = 5e-5


def fit(data: EditData, settings: Settings) -> FittedEdit:
    stream = batches([data.openers], settings.batch, data.seed)
    return FittedEdit(negated(data.model, fine_tuned(data.model, stream, settings)))


def negated(model: LanguageModel, tuned: Mapping[str, Tensor]) -> Delta:
    """It overwrites `tuned`, so that the opener-tuned weights outlive this call nowhere."""
    return {
        name: Update(target.oriented(tuned[name].neg_().add_(target.weight.data)).cpu())
        for name, target in projections(model).items()
    }
