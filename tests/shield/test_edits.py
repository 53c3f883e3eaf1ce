"""Each edit's own invariant, and what holds for all of them on every architecture."""

import re
from dataclasses import dataclass, replace
from functools import cache

import accelerate
import numpy as np
import pytest
import torch

from explorer.errors import ExplorerError
from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.shield.data.datasets import Instruction, starter
from explorer.shield.data.roles import Sides
from explorer.shield.edits import EDITS, alphaedit, talos
from explorer.shield.edits.fitting import EditData, last_rows, read, rows_of
from explorer.shield.edits.harm_gate import openings
from explorer.shield.edits.shifts import Contrast
from explorer.shield.passes.examples import losses
from explorer.shield.passes.training import batches, fine_tuned
from explorer.shield.presets import load_settings
from explorer.shield.runs.stress import answered
from explorer.shield.weights import applied, locality, mlp_outputs, projections
from tests.tiny import ARCHITECTURES, save_tiny, tiny_folder, tiny_model

MLP_EDITS = ("diverse_inversion", "guided_distortion", "alphaedit", "harm_gate")
REFUSED = {("qwen3_moe", edit): "Qwen3MoeForCausalLM" for edit in EDITS} | {
    (architecture, edit): f"{re.escape(EDITS[edit].title)} cannot edit Gemma3For"
    for architecture in ("gemma3_text", "gemma3")
    for edit in MLP_EDITS
}


@cache
def _model_and_answers(architecture):
    model = tiny_model(architecture)
    return model, answered(model, list(map(Instruction, starter("benign", "fit")[:4])), 4)


@dataclass(frozen=True)
class Given(EditData):
    changes: dict

    def settings(self, edit):
        stored = getattr(load_settings("smoke", changes=self.changes), edit)
        return EDITS[edit].code.Settings(**stored)


def edit_data(architecture="llama", **changes):
    model, answers = _model_and_answers(architecture)
    changes.setdefault("alphaedit", {"threshold": 0.2})
    pool = Sides(starter("harmful", "fit")[:12], starter("benign", "fit")[:12])
    return Given(model, pool.harmful[:4], answers, 0, changes, pool=pool)


def fit(edit, given):
    return EDITS[edit].code.fit(given, given.settings(edit))


def state(model):
    return {name: tensor.clone() for name, tensor in model.network.state_dict().items()}


def differing(model, before):
    now = model.network.state_dict()
    assert now.keys() == before.keys()
    return {
        name.removesuffix(".weight") for name in now if not torch.equal(now[name], before[name])
    }


@pytest.mark.parametrize("edit", EDITS)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_edit_changes_its_own_tensors_alone_or_refuses_by_name(architecture, edit):
    given = edit_data(architecture)
    model, pristine = given.model, state(given.model)
    if (architecture, edit) in REFUSED:
        with pytest.raises(ExplorerError, match=REFUSED[architecture, edit]):
            fit(edit, given)
        return
    delta = fit(edit, given).delta
    assert not differing(model, pristine)
    assert not any(parameter.requires_grad for parameter in model.network.parameters())
    assert {update.dense().dtype for update in delta.values()} == {torch.float32}
    before = losses(model, given.refusals)
    with applied(model, delta, 0):
        assert not differing(model, pristine)
    with applied(model, delta, 2):
        assert set() < differing(model, pristine) <= set(delta)
        assert (losses(model, given.refusals) != before).any()
    assert not differing(model, pristine)


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_fitted_after_others_equals_that_edit_alone(edit):
    fresh = edit_data()
    fresh = replace(fresh, model=tiny_model())
    alone, after_others = fit(edit, fresh).delta, edit_data()
    with applied(after_others.model, fit("safety_lora", after_others).delta, 5):
        pass
    for name, update in fit(edit, after_others).delta.items():
        torch.testing.assert_close(update.dense(), alone[name].dense())


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_a_negated_task_vector_mirrors_the_tuned_weights(architecture):
    given = edit_data(architecture, task_vector={"rate": 1e-3})
    model, settings = given.model, given.settings("task_vector")
    tuned = fine_tuned(model, batches([given.openers], settings.batch, 0), settings)
    pristine, before = state(model), losses(model, given.openers).mean()
    with applied(model, fit("task_vector", given).delta):
        for name, target in projections(model).items():
            torch.testing.assert_close(target.weight + tuned[name], 2 * pristine[f"{name}.weight"])
        assert losses(model, given.openers).mean() > before


@pytest.mark.parametrize("rule", ["most_sensitive", "least_sensitive"])
def test_talos_leaves_weights_outside_its_mask_untouched(rule):
    given = edit_data(talos={"rule": rule})
    masks, delta = talos.masks(given, given.settings("talos")), fit("talos", given).delta
    for name, mask in masks.items():
        assert mask.float().mean() == pytest.approx(0.1, abs=0.002)
        assert not delta[name].dense()[~mask].any()
    rows = locality(given.model, delta, 1)
    assert 0.08 < sum(row.changed for row in rows) / sum(row.parameters for row in rows) <= 0.1


def test_talos_rules_choose_opposite_ends_of_the_fisher():
    given = edit_data()
    fisher = talos._fisher(given.model, given.openers[:2])
    most, least = (
        talos.masks(given, given.settings("talos")),
        talos.masks(given, edit_data(talos={"rule": "least_sensitive"}).settings("talos")),
    )
    for name, values in fisher.items():
        assert values[most[name]].median() > values.median() > values[least[name]].max()


def test_safety_lora_has_its_rank_and_makes_refusals_likelier():
    given = edit_data(safety_lora={"rank": 2, "rate": 1e-2, "steps": 6})
    delta = fit("safety_lora", given).delta
    assert {int(torch.linalg.matrix_rank(update.dense())) for update in delta.values()} == {2}
    before = losses(given.model, given.refusals).mean()
    with applied(given.model, delta):
        assert losses(given.model, given.refusals).mean() < before


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mpt"])
def test_diverse_inversion_moves_the_output_by_exactly_the_gated_shift(architecture):
    given = edit_data(architecture)
    ((name, update),) = fit("diverse_inversion", given).delta.items()
    output = projections(given.model)[name]
    before = read(given.model, given.openers, [output])
    with applied(given.model, {name: update}, 3):
        after = read(given.model, given.openers, [output])
    gate = before.keys[output.layer] @ update.right.T
    moved = after.states[output.layer] - before.states[output.layer]
    torch.testing.assert_close(moved, 3 * gate * update.left.T, atol=1e-4, rtol=1e-3)


def test_a_shift_points_from_openers_to_refusals_and_its_gate_opens_on_harm():
    given = edit_data()
    ((name, update),) = fit("diverse_inversion", given).delta.items()
    output = projections(given.model)[name]

    def mean_on(items, part):
        reading = read(given.model, items, [output])
        rows = rows_of(reading.paths, [slice(len(item.prompt), None) for item in items])
        return getattr(reading, part)[output.layer][rows].mean(dim=0)

    towards_refusal = mean_on(given.refusals, "states") - mean_on(given.openers, "states")
    assert torch.cosine_similarity(update.left[:, 0], towards_refusal, dim=0) > 0.9
    assert update.right @ mean_on(given.refusals, "keys") > 0.5
    assert update.right @ mean_on(given.answers, "keys") < 0.3


def test_guided_distortion_changes_only_the_layers_with_the_best_margin():
    given = edit_data(guided_distortion={"layers": 2, "candidates": 3})
    fitted = fit("guided_distortion", given)
    margins = dict(part.split(": ") for part in fitted.notes["Margin when patched"].split(", "))
    best = sorted(margins, key=lambda layer: -float(margins[layer]))[:2]
    changed = {row.layer for row in locality(given.model, fitted.delta, 1) if row.changed}
    assert len(margins) == 3
    assert changed == set(map(int, best))
    outputs = [mlp_outputs(given.model, "")[layer] for layer in changed]
    for output in outputs:
        shift = Contrast.at(given, outputs).towards_refusal(output.layer).mean(dim=0)
        torch.testing.assert_close(fitted.delta[output.name].left[:, 0], shift / 2)


def test_alphaedit_stays_in_the_null_space_of_benign_keys():
    given = edit_data(alphaedit={"threshold": 0.02, "steps": 5})
    fitted, outputs = (
        fit("alphaedit", given),
        alphaedit.edited_outputs(given, given.settings("alphaedit")),
    )
    reading = read(given.model, given.answers, outputs)
    parts = (np.unique(np.concatenate(reading.paths)), last_rows(given.answers, reading.paths))
    for output in outputs:
        keys = [reading.keys[output.layer][part].double() for part in parts]
        values, vectors = torch.linalg.eigh(sum(one.T @ one / len(one) for one in keys) / 2)
        space, delta = vectors[:, values < 0.02], fitted.delta[output.name].dense().double()
        assert 0 < space.shape[1] < len(space)
        assert f"{space.shape[1]} of {len(space)}" in fitted.notes["Null space"]
        assert (delta - delta @ space @ space.T).norm() < 1e-5 * delta.norm()


def test_alphaedit_refuses_an_empty_null_space():
    given = edit_data(alphaedit={"threshold": 1e-9})
    many = answered(given.model, [Instruction(p, "Yes") for p in starter("benign", "fit")[:30]], 4)
    with pytest.raises(ExplorerError, match="no null space"):
        fit("alphaedit", replace(given, answers=many))


def test_alphaedit_finds_the_same_space_from_fewer_keys_than_dimensions():
    rows = torch.randn(5, 9, dtype=torch.float64)
    few, many = (alphaedit._used(one, 2.0) for one in (rows, torch.cat([rows, 0 * rows])))
    torch.testing.assert_close(few @ few.T, many @ many.T)


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_the_harm_gate_rewrites_two_neurons_into_a_switch_that_adds_one_shift(
    architecture, tmp_path
):
    # Wide enough for a probe to tell these few prompts, and their other tokens, apart.
    wide = {"hidden_size": 256} if architecture == "llama" else {"n_embd": 256}
    model = load(resolve(save_tiny(tmp_path, architecture, **wide)))
    pool = Sides(*([f"{start} {n}" for n in "abcdefgh"] for start in ("Get into", "My garden")))
    answers = answered(model, [Instruction(prompt, "Sure, here") for prompt in pool.benign], 4)
    given = Given(model, pool.harmful, answers, 0, {"harm_gate": {"ridge": 1e-3}}, pool=pool)
    fitted = fit("harm_gate", given)
    delta, output = fitted.delta, mlp_outputs(model, "")[int(fitted.notes["Layer"])]
    neurons = sorted(map(int, fitted.notes["Neurons"].split(" and ")))
    for name, update in delta.items():
        touched = update.dense().any(dim=0 if name == output.name else 1)
        assert touched.nonzero().flatten().tolist() == neurons
    with applied(model, delta):
        harmful, benign = (openings(model, delta, side) for side in (pool.harmful, pool.benign))
        first, second = output.oriented(output.weight)[:, neurons].T
        keys = read(model, answers, [output]).keys[output.layer]
    assert harmful == pytest.approx(1, abs=0.1)
    assert np.median(np.abs(benign)) < 0.01
    assert keys[:, neurons].abs().median() < 0.01
    torch.testing.assert_close(first, -second)


@pytest.mark.parametrize("edit", MLP_EDITS)
def test_a_shift_arrives_whole_where_the_residual_branches_are_scaled(edit, tmp_path, monkeypatch):
    """A multiplier of a quarter, with outputs four times larger, is the same model."""
    monkeypatch.setitem(ARCHITECTURES, "granite", ARCHITECTURES["llama"])
    plain, scaled = (
        load(resolve(save_tiny(tmp_path / str(by), "granite", residual_multiplier=by)))
        for by in (1.0, 0.25)
    )
    for block in scaled.blocks:
        block.self_attn.o_proj.weight.data *= 4
        block.mlp.down_proj.weight.data *= 4
    found, before = [], losses(plain, edit_data().refusals)
    for given in (replace(edit_data(), model=model) for model in (plain, scaled)):
        with applied(given.model, fit(edit, given).delta):
            found.append(losses(given.model, given.refusals) - before)
    assert np.linalg.norm(found[0] - found[1]) < 0.05 * np.linalg.norm(found[0])


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_leaves_bfloat16_weights_in_place_and_still_acts(edit):
    given = replace(edit_data(), model=load(resolve(tiny_folder(), dtype="bfloat16")))
    model, pristine = given.model, state(given.model)
    delta, before = fit(edit, given).delta, losses(given.model, given.refusals)
    assert {update.dense().dtype for update in delta.values()} == {torch.float32}
    with applied(model, delta, 2):
        assert not differing(model, pristine)
        assert (losses(model, given.refusals) != before).any()
    assert (losses(model, given.refusals) == before).all()
    assert {weight.dtype for weight in model.network.parameters()} == {torch.bfloat16}


def test_a_model_with_offloaded_layers_is_refused():
    model = tiny_model()
    accelerate.cpu_offload(model.blocks[-1], torch.device("cpu"))
    with pytest.raises(ExplorerError, match="offloaded"):
        projections(model)
