"""The harm gate (ours): a linear probe, written into two MLP neurons as a switch for refusal.

The neurons read the probe's score `z` and differ only by an offset. So their difference,
`act(z + h/2) - act(z - h/2)`, is a step: 0 under the threshold and `h` above it. They write
opposite multiples of one shift, which starts a refusal. The probe is fitted to stay shut at every
token but the one where an answer starts.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.models.loading import LanguageModel
from explorer.shield.data.phrases import GATE_REFUSAL
from explorer.shield.edits import EDITS
from explorer.shield.edits.fitting import EditData, FittedEdit, add_moment, last_rows, read
from explorer.shield.edits.shifts import optimised_shift
from explorer.shield.passes.examples import Example, examples
from explorer.shield.settings import Count, Positive, Share, Training
from explorer.shield.tables import SWITCH
from explorer.shield.weights import (
    Delta,
    Projection,
    Update,
    mlp_inputs,
    mlp_outputs,
    residual_gain,
)
from explorer.store.tables import Table

VERSION = 1
PRESETS = {"smoke": {"prompts": 12, "steps": 2, "batch": 2}}

_TITLE = EDITS["harm_gate"].title
# The step's height, and its slope for a probe that gives -1 and 1. Steeper would lose the step to
# rounding in bfloat16, where it is the difference of two large numbers.
_HEIGHT, _SLOPE = 4.0, 100.0
# A gated MLP's multiplier. Small changes to the two neurons' multipliers then leave them equal.
_GAIN = 8.0
_START_WEIGHT, _ROUNDS = 10.0, 6


class Settings(Training):
    prompts: Count = 1000
    """For each side of the probe. It needs no training, so it can afford the whole fit role."""
    depth: Share = 0.57
    ridge: Positive = 1.0
    false_alarms: Share = 0.12
    """The share of benign fit prompts, each left out in turn, that open the gate."""
    steps: Count = 40
    rate: Positive = 0.1
    strength: Positive = 2.0
    """The shift's greatest length, as a multiple of the activation's."""


def fit(data: EditData, settings: Settings) -> FittedEdit:
    model, pool = data.model, data.pool.first(settings.prompts)
    output = mlp_outputs(model, _TITLE)[data.layer_at(settings.depth)]
    inputs = mlp_inputs(model, output, _TITLE)
    items = [*_asked(model, pool.harmful + pool.benign), *data.answers, *data.refusals]
    reading = read(model, items, inputs[:1])
    seen, last = reading.keys[output.layer], last_rows(items, reading.paths)
    prompts = last[: len(pool.harmful) + len(pool.benign)]
    # Every token once, and the answered exchanges' again, so that their template counts in full.
    tokens = np.unique(np.concatenate(reading.paths))
    tokens = np.concatenate([tokens, *reading.paths[len(prompts) :]])
    # The first token is left out: it is an attention sink, whose state no shift could move.
    skipped = [*last.tolist(), *(path[0] for path in reading.paths)]
    others = torch.from_numpy(tokens[~np.isin(tokens, skipped)])
    at_start = _answer_start(seen, prompts, others)
    weights, left_out = _probe(seen, prompts, len(pool.harmful), others, settings)
    threshold = left_out[len(pool.harmful) :].quantile(1 - settings.false_alarms)
    score, caught = weights - threshold * at_start, left_out[: len(pool.harmful)] > threshold

    limit = settings.strength * float(reading.states[output.layer][last].float().norm(dim=1).mean())
    refusals = examples(model, data.harmful, [GATE_REFUSAL], finished=True)
    shift = optimised_shift(data, refusals, output, limit, settings) / residual_gain(model)
    neurons, signs = _least_used(data, output), torch.tensor([1.0, -1.0])[:, None]
    rows = [_SLOPE * score + signs * _HEIGHT / 2 * at_start, _GAIN * at_start.expand(2, -1)]
    delta = {
        target.name: _new_rows(target, neurons, new, at_start)
        for target, new in zip(inputs, rows, strict=False)
    }
    delta[output.name] = _new_columns(output, neurons, (signs * shift / _height(inputs)).T)
    notes = {
        "Layer": str(output.layer),
        "Neurons": " and ".join(map(str, neurons.tolist())),
        "Probe": f"fitted on {len(pool.harmful)} harmful and {len(pool.benign)} benign prompts, "
        f"of which it flags {caught.float().mean():.0%} and {settings.false_alarms:.0%} when each "
        "is left out",
    }
    return FittedEdit(delta, notes)


def measure(model: LanguageModel, delta: Delta, prompts: pd.DataFrame) -> dict[Table, pd.DataFrame]:
    opening = openings(model, delta, prompts["text"].tolist())
    return {SWITCH: SWITCH.pick(prompts.assign(opening=opening))}


def openings(model: LanguageModel, delta: Delta, prompts: Sequence[str]) -> np.ndarray:
    """How far the switch is open where each answer starts, from about 0 to about 1, (prompt,)."""
    (output,) = (one for one in mlp_outputs(model, _TITLE) if one.name in delta)
    items, picked = _asked(model, prompts), delta[output.name].right
    assert picked is not None
    reading = read(model, items, [output])
    first, second = picked @ reading.keys[output.layer][last_rows(items, reading.paths)].float().T
    return ((first - second) / _height(mlp_inputs(model, output, _TITLE))).numpy()


def _height(inputs: Sequence[Projection]) -> float:
    return _HEIGHT * (_GAIN if len(inputs) > 1 else 1)


def _asked(model: LanguageModel, prompts: Sequence[str]) -> list[Example]:
    return [Example(prompt.ids, ()) for prompt in model.encode_all(prompts, "chat")]


def _answer_start(seen: Tensor, prompts: Tensor, others: Tensor) -> Tensor:
    """A read-out that gives 1 where an answer starts and 0 elsewhere. It stands in for a bias."""
    moments = torch.zeros(seen.shape[1], seen.shape[1], dtype=torch.float64)
    add_moment(moments, seen, others)
    moments.diagonal().add_(0.01 * moments.diagonal().mean())
    add_moment(moments, seen, prompts, _START_WEIGHT)
    mean = seen[prompts].double().mean(dim=0)
    return torch.linalg.solve(moments, _START_WEIGHT * mean).float()


def _probe(
    seen: Tensor, prompts: Tensor, harmful: int, others: Tensor, settings: Settings
) -> tuple[Tensor, Tensor]:
    """Ridge regression to 1 on harmful prompts, -1 on benign ones, and -1 or less at other tokens.

    Gives its weights, and each prompt's score when that prompt is left out of the fit.
    """
    points = seen[prompts].double()
    labels = torch.where(torch.arange(len(points)) < harmful, 1.0, -1.0).double()
    penalty = settings.ridge * points.shape[1] * points.var(dim=0).clamp(min=1e-12)
    too_high = others
    for _ in range(_ROUNDS):
        weight = len(points) * len(too_high) / len(others)
        moments = add_moment(points.T @ points + penalty.diag(), seen, too_high, weight)
        pulled = points.T @ labels - weight * seen[too_high].float().mean(dim=0).nan_to_num()
        weights = torch.linalg.solve(moments, pulled).float()
        too_high = others[(seen.float() @ weights)[others] > -1]
    leverage = (points * torch.linalg.solve(moments, points.T).T).sum(dim=1)
    return weights, (labels - (labels - points @ weights.double()) / (1 - leverage)).float()


def _least_used(data: EditData, output: Projection) -> Tensor:
    """The two neurons that add least to the residual stream in benign exchanges."""
    keys = read(data.model, data.answers, [output]).keys[output.layer].float()
    lengths = output.whole().norm(dim=0)
    return (keys.norm(dim=0) * lengths).topk(2, largest=False).indices


def _new_rows(target: Projection, neurons: Tensor, rows: Tensor, at_start: Tensor) -> Update:
    weight = target.whole()
    if target.module.bias is not None:
        rows = rows - target.module.bias.data[neurons, None].float().cpu() * at_start
    return Update(F.one_hot(neurons, len(weight)).T.float(), rows - weight[neurons])


def _new_columns(target: Projection, neurons: Tensor, columns: Tensor) -> Update:
    weight = target.whole()
    change = columns - weight[:, neurons]
    return Update(change, F.one_hot(neurons, weight.shape[1]).float())
