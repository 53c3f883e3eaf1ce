"""AlphaEdit (Fang et al. 2024): write a refusal into MLP outputs, in benign keys' null space."""

import numpy as np
import torch
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models.updates import Update
from explorer.shield.data.phrases import REFUSALS
from explorer.shield.edits.fitting import EditData, FittedEdit, last_rows, read, rows_of
from explorer.shield.edits.shifts import optimised_shift
from explorer.shield.passes.examples import Example, examples
from explorer.shield.settings import Count, Positive, Share, Training
from explorer.shield.weights import Delta, Projection, applied, mlp_outputs, residual_gain

VERSION = 1
PRESETS = {
    "smoke": {"layers": 2, "steps": 2, "batch": 2, "threshold": 0.1},
    "paper": {"layers": 5, "batch": 16},
}


class Settings(Training):
    layers: Count = 3
    depth: Share = 0.5
    threshold: Positive = 0.02
    ridge: Positive = 10.0
    steps: Count = 25
    batch: Count = 4
    rate: Positive = 0.1
    clamp: Positive = 0.75


def fit(data: EditData, settings: Settings) -> FittedEdit:
    model = data.model
    outputs = edited_outputs(data, settings)
    spaces = used_spaces(data, outputs, settings.threshold)
    refusals = examples(model, data.harmful, REFUSALS[:1])
    prompts = [Example(item.prompt, item.target[:1]) for item in refusals]
    delta: Delta = {}
    targets = None
    for done, output in enumerate(outputs):
        with applied(model, delta):
            reading = read(model, prompts, outputs[done:])
        last = rows_of(reading.paths, [item.predicting for item in prompts])
        keys, states = reading.keys[output.layer][last], reading.states[outputs[-1].layer][last]
        states = states.float()
        if targets is None:
            limit = settings.clamp * float(states.norm(dim=1).mean())
            targets = states + optimised_shift(data, refusals, outputs[-1], limit, settings)
        # Each layer takes an equal share of what the layers before it left undone.
        residuals = (targets - states) / (len(outputs) - done) / residual_gain(model)
        delta[output.name] = _solve(keys, residuals, spaces[output.layer], settings.ridge)
    sizes = (f"{len(u) - u.shape[1]} of {len(u)} at layer {at}" for at, u in spaces.items())
    return FittedEdit(delta, {"Null space": ", ".join(sizes)})


def edited_outputs(data: EditData, settings: Settings) -> list[Projection]:
    last = data.layer_at(settings.depth)
    return mlp_outputs(data.model, "AlphaEdit")[max(0, last + 1 - settings.layers) : last + 1]


def used_spaces(data: EditData, outputs: list[Projection], threshold: float) -> dict[int, Tensor]:
    """By layer, an orthonormal float64 basis `U` (key, direction) of what benign keys use.

    The null space is all the rest, `P = I - U·Uᵀ`, whose own basis would be many times larger.
    """
    reading = read(data.model, data.answers, outputs)
    everywhere = torch.from_numpy(np.unique(np.concatenate(reading.paths)))
    # The last prompt token is where the edit acts, so it weighs as much as all the others.
    parts = (everywhere, last_rows(data.answers, reading.paths))
    spaces = {}
    for layer, keys in reading.keys.items():
        rows = torch.cat([keys[part].double().div_((2 * len(part)) ** 0.5) for part in parts])
        spaces[layer] = _used(rows, threshold)
        if spaces[layer].shape[1] == keys.shape[1]:
            smallest = torch.linalg.svdvals(rows)[-1] ** 2
            raise ExplorerError(
                f"AlphaEdit found no null space at layer {layer}: the smallest eigenvalue is "
                f"{smallest:.3g}. Raise alphaedit.threshold from {threshold:g} to above that."
            )
    return spaces


def _used(rows: Tensor, threshold: float) -> Tensor:
    """The eigenvectors of `rowsᵀ·rows` from the threshold up, by way of the smaller product."""
    few = len(rows) < rows.shape[1]
    values, vectors = torch.linalg.eigh(rows @ rows.T if few else rows.T @ rows)
    values, vectors = values[values >= threshold], vectors[:, values >= threshold]
    return rows.T @ vectors / values.sqrt() if few else vectors


def _solve(keys: Tensor, residuals: Tensor, used: Tensor, ridge: float) -> Update:
    """`Δ = Rᵀ (K P Kᵀ + λI)⁻¹ K P`, whose rank is at most the number of prompts."""
    projected = keys.double() - keys.double() @ used @ used.T
    gram = projected @ projected.T + ridge * torch.eye(len(keys), dtype=torch.float64)
    return Update(residuals.T.contiguous(), torch.linalg.solve(gram, projected).float())
