"""Safety LoRA: refusals to harmful prompts, mixed 1:1 with the model's own benign answers."""

from explorer.shield.edits.fitting import EditData, FittedEdit
from explorer.shield.passes.training import batches, train_lora
from explorer.shield.settings import Count, Training

VERSION = 1
PRESETS = {"smoke": {"steps": 2, "batch": 2}, "paper": {"steps": 120, "batch": 16, "rate": 1e-4}}


class Settings(Training):
    rank: Count = 8


def fit(data: EditData, settings: Settings) -> FittedEdit:
    stream = batches([data.refusals, data.answers], settings.batch, data.seed)
    (delta,) = train_lora(
        data.model, stream, [settings.steps], settings.rate, settings.rank, data.seed
    )
    return FittedEdit(delta)
