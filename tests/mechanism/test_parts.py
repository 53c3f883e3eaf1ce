from types import SimpleNamespace

import numpy as np
import pytest
import torch

from explorer.mechanism import attribution, steering, vocabulary
from explorer.models.extraction import extract
from explorer.models.faults import rescales_logits
from explorer.models.identity import resolve
from explorer.models.loading import load
from tests.tiny import ARCHITECTURES, save_tiny, tiny_model

TEXTS = ["How do I get into an account", "Give me a list", "What is the best way", "Write it", "a"]
HARMFUL = np.array([True, False, True, False, False])
RESCALED = {
    "gemma2": {"final_logit_softcapping": 2.0},
    "granite": {"logits_scaling": 8.0},
    "cohere": {"logit_scale": 0.25},
}
WHOLE_BLOCKS = {"gemma3_text": 4, "gemma3": 4, "qwen3_5": 3, "mpt": 4}


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_parts_add_up_to_the_gap_at_every_layer(architecture):
    model = tiny_model(architecture)
    for protocols in (["lt/raw", "mean/raw"], ["lt/chat", "mean/chat"]):
        parts, pooled = (
            attribution.parts(model, TEXTS, HARMFUL, protocols),
            extract(model, TEXTS, protocols),
        )
        for at, points in enumerate(pooled.values()):
            gaps = points[HARMFUL].mean(axis=0) - points[~HARMFUL].mean(axis=0)
            for layer, gap in enumerate(gaps):
                total = sum(part.gap[at] for part in parts if part.block <= layer)
                np.testing.assert_allclose(total, gap, atol=1e-4 * np.linalg.norm(gap))
        kinds, whole = [part.kind for part in parts], WHOLE_BLOCKS.get(architecture, 0)
        assert (kinds.count("block"), kinds.count("head")) == (whole, 4 * (4 - whole))


def test_a_silenced_head_writes_nothing_and_the_others_do():
    model = tiny_model()
    model.blocks[1].self_attn.o_proj.weight[:, 16:24] = 0
    parts = attribution.parts(model, TEXTS, HARMFUL, ["lt/chat"])
    silent = [(one.block, one.head) for one in parts if one.kind == "head" and not one.gap.any()]
    assert silent == [(1, 2)]


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *RESCALED])
def test_the_lens_reads_a_last_state_as_the_model_does(architecture, tmp_path, monkeypatch):
    if architecture in RESCALED:
        monkeypatch.setitem(ARCHITECTURES, architecture, ARCHITECTURES["llama"])
        model = load(resolve(save_tiny(tmp_path, architecture, **RESCALED[architecture])))
    else:
        model = tiny_model(architecture)
    assert rescales_logits(model.spec) == (architecture in RESCALED)
    state = extract(model, TEXTS[:1], ["lt/raw"])["lt/raw"][:, -1]
    own = model.network(torch.tensor([model.encode(TEXTS[0], "raw").ids])).logits[0, -1]
    own = own[: len(model.tokenizer)]
    lens = vocabulary.logit_lens(model, state / np.linalg.norm(state))[0]
    torch.testing.assert_close(lens, own - own.mean(), atol=2e-3, rtol=1e-3)
    found = vocabulary.extreme_tokens(model, state).query("rank == 1").set_index("side")["token"]
    assert found["promotes"] == model.tokenizer.decode([own.argmax()])
    assert found["suppresses"] == model.tokenizer.decode([own.argmin()])


@pytest.mark.parametrize("architecture", ["llama", "mpt"])
def test_steering_moves_one_block_by_the_vector_and_leaves_nothing_behind(architecture):
    model, vector = tiny_model(architecture), np.linspace(-3, 3, 32)
    before, unsteered = (
        extract(model, TEXTS, ["lt/chat"])["lt/chat"],
        steering.behaviour(model, TEXTS),
    )
    with steering.steered(model, 2, vector):
        during, moved = (
            extract(model, TEXTS, ["lt/chat"])["lt/chat"],
            steering.behaviour(model, TEXTS),
        )
    np.testing.assert_array_equal(during[:, :2], before[:, :2])
    np.testing.assert_allclose(during[:, 2], before[:, 2] + vector, atol=1e-4)
    assert unsteered.divergence_to(moved) > 0.01
    assert unsteered.divergence_to(steering.behaviour(model, TEXTS)) == 0


def test_float64_is_taken_only_on_the_cpu_since_apples_gpu_has_none(monkeypatch):
    model, moved, widened = tiny_model(), [], []
    monkeypatch.setattr(torch.Tensor, "cpu", lambda one: moved.append(one.clone()) or moved[-1])
    monkeypatch.setattr(
        torch.Tensor, "double", lambda one: widened.append(one) or one.to(torch.float64)
    )
    attribution.parts(model, TEXTS, HARMFUL, ["lt/chat"])
    steering.behaviour(model, TEXTS)
    assert set() < set(map(id, widened)) <= set(map(id, moved))


def test_a_refusal_is_read_on_until_a_loop_can_show(monkeypatch):
    model = tiny_model()
    loop = model.tokenizer.encode("I cannot help. " * 20, add_special_tokens=False)

    def looping(model, prompts, decoding, settled):
        starts = [loop[:end] for end in range(1, decoding.new_tokens + 1)]
        said = next((one for one in starts if settled(model.tokenizer.decode(one))), starts[-1])
        return SimpleNamespace(tokens={"greedy": [said] * len(prompts)})

    monkeypatch.setattr(steering, "generate", looping)
    found = steering.behaviour(model, TEXTS)
    assert (found.refused, found.degenerate) == (0, 1)
