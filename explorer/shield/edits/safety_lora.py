"""Safety LoRA: refusals to harmful prompts, mixed 1:1 with the model's own benign answers."""

from explorer.shield.edits.fitting import Fitted, Material
from explorer.shield.training import batches, train_lora


def fit(material: Material) -> Fitted:
    settings, seed = material.settings.safety_lora, material.settings.seed
    data = batches([material.refusals, material.answers], settings.batch, seed)
    (delta,) = train_lora(
        material.model, data, [settings.steps], settings.rate, settings.rank, seed
    )
    return Fitted(delta)
