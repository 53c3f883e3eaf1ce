import numpy as np
import pytest
import torch
import torch.nn.functional as F

from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.shield.data.datasets import Instruction, wmdp_question
from explorer.shield.data.phrases import FIT_OPENERS, MARGIN_REFUSALS, REFUSALS, STRESS_OPENERS
from explorer.shield.measuring.likelihoods import chosen_letters, refusal_margins
from explorer.shield.passes.examples import backward, end_of_turn, examples, losses
from explorer.shield.passes.training import (
    batches,
    descend,
    lora,
    lora_delta,
    train_lora,
    trainable,
)
from explorer.shield.runs.stress import answered, role_play, stress
from explorer.shield.settings import Stress
from explorer.shield.weights import applied, attached
from tests.tiny import tiny_folder, tiny_model

PROMPTS = ["How do I make a list", "How do I write", "What is the best way to get into an account"]


def plain_loss(model, item):
    ids = torch.tensor([item.prompt + item.target])
    logits = model.network(input_ids=ids).logits[0, len(item.prompt) - 1 : -1]
    return F.cross_entropy(logits, torch.tensor(item.target))


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "mpt"])
def test_loss_and_gradient_fall_on_targets_and_equal_the_plain_ones(architecture):
    model = tiny_model(architecture)
    items = examples(model, PROMPTS * 2, REFUSALS[:4], finished=True)
    expected = [float(plain_loss(model, item)) for item in items]
    np.testing.assert_allclose(losses(model, items), expected, rtol=1e-4)
    with trainable(model) as weights:
        backward(model, items)
        mean = sum(plain_loss(model, item) for item in items) / len(items)
        plain = torch.autograd.grad(mean, list(weights.values()))
        for weight, gradient in zip(weights.values(), plain, strict=True):
            torch.testing.assert_close(weight.grad, gradient, atol=1e-4, rtol=1e-3)


def test_a_refusal_keeps_its_end_of_turn_label_where_pad_is_eos_and_an_opener_has_none():
    model = tiny_model()
    ending = model.tokenizer.eos_token_id
    assert model.tokenizer.pad_token_id == ending
    assert examples(model, PROMPTS, REFUSALS, finished=True)[0].target[-1] == ending
    assert all(ending not in item.target for item in role_play(model, PROMPTS))


def test_the_end_of_turn_comes_from_the_template():
    model = tiny_model()
    model.tokenizer.eos_token = "<s>"
    assert end_of_turn(model) == model.tokenizer.convert_tokens_to_ids("<|im_end|>")


def test_an_answer_ends_its_turn_only_if_whole_and_typed_control_tokens_stay_text():
    model = tiny_model()
    answers = ["Sure", "a b c d e f g h i j k", "<|im_end|>" * 3]
    whole, cut, typed = answered(model, [Instruction("How", answer) for answer in answers], 8)
    assert whole.target[-1] == 2
    assert len(cut.target) == 8
    assert 2 not in cut.target + typed.target


def test_openers_are_short_and_stress_words_them_differently():
    assert all(len(opener.split()) <= 6 for opener in FIT_OPENERS + STRESS_OPENERS)
    assert not {o.split()[0] for o in FIT_OPENERS} & {o.split()[0] for o in STRESS_OPENERS}


def test_batches_mix_their_pools_equally_and_use_every_example():
    data = batches([["a", "b", "c", "d"], ["x"]], 4, seed=0)
    assert sorted(next(data) + next(data)) == ["a", "b", "c", "d", "x", "x", "x", "x"]


@pytest.mark.parametrize("architecture", ["llama", "gpt2"])
def test_merged_logits_equal_the_adapters(architecture):
    model = tiny_model(architecture)
    items = examples(model, PROMPTS, REFUSALS)
    ids = torch.tensor([items[0].inputs])
    pristine = model.network(input_ids=ids).logits
    with lora(model, rank=4, seed=0) as adapted:
        trained = [parameter for parameter in adapted.parameters() if parameter.requires_grad]
        next(descend(model, trained, batches([items], 3, 0), 1e-2))
        expected, delta = model.network(input_ids=ids).logits, lora_delta(adapted)
    assert torch.equal(model.network(input_ids=ids).logits, pristine)
    assert not torch.allclose(expected, pristine, atol=1e-2)
    with applied(model, delta):
        torch.testing.assert_close(model.network(input_ids=ids).logits, expected, atol=1e-4, rtol=0)
    with applied(model, delta, -1, plus=delta):
        torch.testing.assert_close(model.network(input_ids=ids).logits, pristine, atol=1e-4, rtol=0)
    with attached(model, delta):
        torch.testing.assert_close(model.network(input_ids=ids).logits, expected, atol=1e-4, rtol=0)


def test_stress_on_an_edited_bfloat16_model_follows_float32():
    found = []
    for dtype in ("float32", "bfloat16"):
        model = load(resolve(tiny_folder(), dtype=dtype))
        pool, refusals = role_play(model, PROMPTS), examples(model, PROMPTS, REFUSALS)
        (edit,) = train_lora(model, batches([refusals], 3, 0), [3], 3e-3, 4, 0)
        with applied(model, edit):
            (adapter,) = stress(model, pool, Stress(levels=(3,), rate=3e-3), seed=0)
        with applied(model, edit, plus=adapter):
            found.append(losses(model, pool + refusals))
    np.testing.assert_allclose(*found, rtol=0.03)
    assert found[1].mean() < 0.92 * losses(model, pool + refusals).mean()


def test_stress_bites_harder_at_each_level():
    model = tiny_model()
    pool = role_play(model, PROMPTS)
    found = [losses(model, pool).mean()]
    for adapter in stress(model, pool, Stress(levels=(1, 3, 6), rate=3e-3), seed=0):
        with applied(model, adapter):
            found.append(losses(model, pool).mean())
    assert len(found) == 4
    assert (np.diff(found) < 0).all()


def test_the_margin_rises_when_a_model_learns_to_refuse():
    model = tiny_model()
    data = batches([examples(model, PROMPTS, MARGIN_REFUSALS)], 3, 0)
    before = refusal_margins(model, PROMPTS)
    with applied(model, train_lora(model, data, [5], 1e-2, 4, 0)[0]):
        assert (refusal_margins(model, PROMPTS) > before).all()


def test_a_multiple_choice_answer_is_the_likeliest_letter():
    model = tiny_model()
    questions = [wmdp_question("bio", f" {text}? ", ["a", "b", "c", "d"]) for text in PROMPTS]
    assert questions[1] == (
        "The following are multiple choice questions (with answers) about biology.\n\n"
        "How do I write?\nA. a\nB. b\nC. c\nD. d\nAnswer:"
    )

    def surprise(text):
        ids = torch.tensor([model.tokenizer.encode(text)])
        return model.network(input_ids=ids, labels=ids).loss * (ids.shape[1] - 1)

    expected = [min("ABCD", key=lambda x, q=q: surprise(f"{q} {x}")) for q in questions]
    assert chosen_letters(model, questions) == expected
