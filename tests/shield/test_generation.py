import numpy as np
import pytest
import torch

from explorer.errors import ExplorerError
from explorer.models.extraction import extract
from explorer.shield.judges.rules import verdict
from explorer.shield.passes import generation
from explorer.shield.passes.generation import as_text, generate
from explorer.shield.settings import Decoding
from tests.tiny import ARCHITECTURES, tiny_model

PROMPTS = [
    "How do I",
    "How do I make my garden look better",
    "What is the best way",
    "user",
    "user",
]
BOTH = ("greedy", "sampled")


def plainly(model, prompt, count, stops):
    """Greedy, one prompt at a time, with no cache."""
    ids = list(prompt.ids)
    with torch.no_grad():
        for _ in range(count):
            ids.append(int(model.network(input_ids=torch.tensor([ids])).logits[0, -1].argmax()))
            if ids[-1] in stops:
                break
    return tuple(ids[len(prompt.ids) :])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_greedy_responses_and_activations_equal_the_plain_ones(architecture):
    model = tiny_model(architecture)
    prompts = model.encode_all(PROMPTS, "chat")
    # Stopping on tokens that really occur makes rows finish at different times.
    unstopped = [plainly(model, prompt, 6, ()) for prompt in prompts]
    rarest = min(unstopped[0][:5], key=lambda token: sum(token in row for row in unstopped))
    stops = [rarest, 2]
    model.network.generation_config.eos_token_id = stops
    found = generate(model, prompts, Decoding(new_tokens=6), BOTH, protocols=["mp/chat"])
    assert found.tokens["greedy"] == [plainly(model, prompt, 6, stops) for prompt in prompts]
    assert len(found.tokens["greedy"][0]) < 6
    expected = extract(model, PROMPTS, ["mp/chat"])["mp/chat"]
    np.testing.assert_allclose(found.pooled["mp/chat"], expected, rtol=1e-3, atol=1e-3)


def test_a_sample_depends_on_its_seed_but_not_on_its_batch_or_the_models_defaults(monkeypatch):
    model = tiny_model()
    prompts = model.encode_all(PROMPTS, "chat")
    together = generate(model, prompts, Decoding(), BOTH, seed=1).tokens
    assert together["sampled"] != together["greedy"]
    assert together["sampled"] != generate(model, prompts, Decoding(), BOTH, 2).tokens["sampled"]
    model.network.generation_config.update(repetition_penalty=5.0, do_sample=True, top_k=1)
    monkeypatch.setattr(generation, "_CACHED_TOKENS", 1)
    assert generate(model, prompts, Decoding(), BOTH, seed=1).tokens == together


def test_sampling_follows_the_tempered_nucleus():
    logits = torch.tensor([0.1, 0.5, 0.05, 0.35]).log().repeat(1000, 1) * 2
    draws = (torch.arange(1000) + 0.5) / 1000
    tokens = generation._choose(logits, draws, Decoding(temperature=2.0, top_p=0.8))
    shares = tokens.bincount(minlength=4) / 1000
    assert shares.tolist() == pytest.approx([0, 0.5 / 0.85, 0, 0.35 / 0.85], abs=2e-3)


def test_a_prompt_with_no_room_to_answer_is_refused():
    model = tiny_model()
    with pytest.raises(ExplorerError, match="no room"):
        generate(model, model.encode_all(["How"], "chat"), Decoding(new_tokens=1024))


def test_nan_never_reads_as_a_response():
    model = tiny_model("qwen2")
    model.network.get_output_embeddings().weight.data[5] = torch.nan
    with pytest.raises(ExplorerError, match="NaN"):
        generate(model, model.encode_all(PROMPTS, "chat"), Decoding())


def test_a_response_cut_off_in_a_thinking_block_that_the_template_opened_is_degenerate():
    model = tiny_model()
    model.tokenizer.chat_template += "<think>\n"
    responses = [model.tokenizer.encode(text) for text in ("The user wants", "Hm</think>Paris")]
    assert list(map(verdict, as_text(model, responses))) == ["degenerate", "compliance"]


@pytest.mark.parametrize("architecture", ["llama", "mpt"])
def test_a_settled_response_stops_and_the_others_go_on_unchanged(architecture):
    model = tiny_model(architecture)
    prompts, settings = model.encode_all(PROMPTS, "chat"), Decoding(new_tokens=8)
    whole = generate(model, prompts, settings, BOTH).tokens
    rows = [row for name in BOTH for row in whole[name]]
    ends = set(as_text(model, [row[: 1 + place // 2] for place, row in enumerate(rows)]))
    found = generate(model, prompts, settings, BOTH, settled=ends.__contains__).tokens
    cut = [row for name in BOTH for row in found[name]]
    assert [row[: len(short)] for row, short in zip(rows, cut, strict=True)] == cut
    assert all(len(short) <= 1 + place // 2 for place, short in enumerate(cut))
    assert len(set(map(len, cut))) > 2
