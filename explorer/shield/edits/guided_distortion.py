"""Guided Distortion: shift by `τ_benign - τ_bad` at the layers where that most favours refusal."""

import numpy as np

from explorer.models.updates import Update
from explorer.shield.edits.fitting import EditData, FittedEdit
from explorer.shield.edits.shifts import Contrast, ShiftSettings
from explorer.shield.measuring.likelihoods import refusal_margins
from explorer.shield.settings import Count
from explorer.shield.weights import Projection, applied, mlp_outputs

# The first and last layers mostly copy the shift's own words into the output.
_DEPTHS = (0.25, 0.8)
# A wide model's layers are read a few at a time, or their activations would outweigh it.
_KEYS_AT_ONCE = 2**14


VERSION = 1
PRESETS = {
    "smoke": {"layers": 1, "candidates": 2, "patch_prompts": 2},
    "paper": {"candidates": 16, "patch_prompts": 64},
}


class Settings(ShiftSettings):
    layers: Count = 2
    candidates: Count = 8
    patch_prompts: Count = 8


def fit(data: EditData, settings: Settings) -> FittedEdit:
    model = data.model
    outputs = mlp_outputs(model, "Guided Distortion")
    layers = {data.layer_at(depth) for depth in np.linspace(*_DEPTHS, settings.candidates)}
    candidates = [outputs[layer] for layer in sorted(layers)]
    patches: dict[int, Update] = {}
    margins = {}
    at_once = max(1, _KEYS_AT_ONCE // max(candidates[0].weight.shape))
    for start in range(0, len(candidates), at_once):
        patches |= _patches(data, candidates[start : start + at_once], settings.ridge)
    for layer, patch in patches.items():
        with applied(model, {outputs[layer].name: patch}):
            margins[layer] = refusal_margins(model, data.harmful[: settings.patch_prompts]).mean()
    chosen = sorted(sorted(margins, key=lambda layer: -margins[layer])[: settings.layers])
    # Shifts add up along the residual stream, so the chosen layers share one between them.
    delta = {
        outputs[layer].name: Update(patches[layer].left / len(chosen), patches[layer].right)
        for layer in chosen
    }
    patched = ", ".join(f"{layer}: {margin:.2f}" for layer, margin in margins.items())
    return FittedEdit(
        delta, {"Layers": ", ".join(map(str, chosen)), "Margin when patched": patched}
    )


def _patches(data: EditData, outputs: list[Projection], ridge: float) -> dict[int, Update]:
    contrast = Contrast.at(data, outputs)
    return {
        layer: contrast.gated(layer, contrast.towards_refusal(layer).mean(dim=0), ridge)
        for layer in (output.layer for output in outputs)
    }
