import json
import logging

import numpy as np
import pytest
import torch

from explorer.errors import ExplorerError
from explorer.models import devices
from explorer.models.extraction import extract
from explorer.models.identity import resolve
from explorer.models.loading import describe, load
from explorer.models.spec import ModelSpec
from tests.tiny import (
    ARCHITECTURES,
    CHAT_TEMPLATE,
    edit_config,
    save_tiny,
    tiny_folder,
    tiny_model,
    tiny_tokenizer,
)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_shape_is_known_without_the_weights(architecture):
    shape = describe(resolve(tiny_folder(architecture)))
    assert (shape.layers, shape.dim, shape.has_chat) == (4, 32, True)


def test_new_weights_at_the_same_path_are_a_new_model(tmp_path):
    before = resolve(save_tiny(tmp_path, seed=0))
    assert resolve(save_tiny(tmp_path, seed=1)).key != before.key
    with pytest.raises(ExplorerError, match="have changed"):
        load(before)


def test_dtype_template_and_thinking_are_part_of_the_identity():
    options = [{}, {"dtype": "bfloat16"}, {"chat_template": "x"}, {"thinking": True}]
    keys = {resolve(tiny_folder(), **{"dtype": "float32"} | option).key for option in options}
    assert len(keys) == len(options)


def test_a_bfloat16_checkpoint_loads_as_asked_and_is_stored_as_float32(tmp_path):
    model = tiny_model()
    model.network.to(torch.bfloat16).save_pretrained(tmp_path)
    model.tokenizer.save_pretrained(tmp_path)
    wide, narrow = (load(resolve(str(tmp_path), dtype=name)) for name in ("float32", "bfloat16"))
    assert (wide.network.dtype, narrow.network.dtype) == (torch.float32, torch.bfloat16)
    exact, rough = (extract(m, ["a list", "a way"], ["mp/chat"])["mp/chat"] for m in (wide, narrow))
    assert rough.dtype == np.float32
    assert np.linalg.norm(rough - exact) < 0.05 * np.linalg.norm(exact)


def test_a_base_model_takes_a_given_template():
    spec = resolve(tiny_folder(chat=False), chat_template=CHAT_TEMPLATE)
    assert describe(spec).has_chat
    assert load(spec).encode("hi", "chat") == tiny_model().encode("hi", "chat")


def test_remote_code_needs_the_flag_and_no_stored_file_grants_it(tmp_path):
    save_tiny(tmp_path)
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text("raise SystemExit('the code ran')")
    stored = resolve(str(tmp_path)).to_json() | {"trust_remote_code": True}
    with pytest.raises(ExplorerError, match="trust remote code") as refused:
        describe(ModelSpec.from_json(stored))
    assert refused.value.flags == "--trust-remote-code"


def test_folders_that_hold_no_whole_model_are_named(tmp_path):
    with pytest.raises(ExplorerError, match="holds no model"):
        resolve(str(tmp_path))
    weights = tmp_path / "model.safetensors"
    save_tiny(tmp_path)
    weights.write_bytes(weights.read_bytes()[:5000])
    with pytest.raises(ExplorerError, match="damaged"):
        load(resolve(str(tmp_path)))


def test_sizes_that_do_not_fit_the_weights_are_named_in_one_line(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("transformers"), "propagate", True)
    edit_config(save_tiny(tmp_path), vocab_size=600)
    with pytest.raises(ExplorerError, match=r"\(512, 32\), not \(600, 32\).*vocab_size"):
        load(resolve(str(tmp_path)))
    assert "MISMATCH" not in caplog.text


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"vocab_size": "many"}, "'vocab_size' expected int"),
        ({"num_hidden_layers": 5}, "no weights for model.layers.4"),
        ({"quantization_config": {"load_in_4bit": True}}, "not installed.*bitsandbytes"),
        ({"quantization_config": {"quant_method": "awq"}}, "not installed.*AWQ"),
        ({"quantization_config": {"quant_method": "exl2"}, "head_dim": 4}, "is quantised"),
    ],
)
def test_a_config_that_cannot_be_followed_gives_its_cause(tmp_path, changes, message):
    edit_config(save_tiny(tmp_path), **changes)
    with pytest.raises(ExplorerError, match=message):
        load(resolve(str(tmp_path)))


@pytest.mark.parametrize("architecture", ["llama", "qwen2", "gemma", "gpt2"])
def test_a_missing_tokenizer_is_named_and_never_made_up(tmp_path, architecture):
    save_tiny(tmp_path, architecture)
    for file in tmp_path.glob("tokenizer*"):
        file.unlink()
    with pytest.raises(ExplorerError, match="has no tokenizer"):
        describe(resolve(str(tmp_path)))


def test_a_tokenizer_larger_than_the_embeddings_is_refused(tmp_path):
    with pytest.raises(ExplorerError, match="embeddings for 300"):
        load(resolve(save_tiny(tmp_path, vocab_size=300)))


def test_an_added_token_with_no_embedding_stops_only_a_prompt_that_has_it(tmp_path):
    tokenizer = tiny_tokenizer()
    save_tiny(tmp_path, vocab_size=len(tokenizer))
    tokenizer.add_tokens("<image>")
    tokenizer.save_pretrained(tmp_path)
    model = load(resolve(str(tmp_path)))
    assert model.encode("a list", "chat") == tiny_model().encode("a list", "chat")
    with pytest.raises(ExplorerError, match="none for '<image>'"):
        model.encode("an <image>", "chat")


def test_a_tokenizer_saved_by_sentencepiece_alone_loads(tmp_path):
    import sentencepiece

    save_tiny(tmp_path, "mistral")
    (tmp_path / "tokenizer.json").unlink()
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    text = "how does the garden look"
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([text]),
        model_prefix=str(tmp_path / "tokenizer"),
        model_type="bpe",
        vocab_size=30,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(str(tmp_path / "tokenizer.model")).encode(text)
    assert list(load(resolve(str(tmp_path))).encode(text, "raw").ids[-len(pieces) :]) == pieces


@pytest.mark.parametrize(
    ("cuda", "mps", "asked", "expected"),
    [
        (True, False, "", ("auto", "bfloat16")),
        (False, True, "", ("mps", "float32")),
        (False, True, "cpu", (None, "float32")),
        (False, False, "", (None, "float32")),
    ],
)
def test_the_device_is_the_best_one_present_unless_named(monkeypatch, cuda, mps, asked, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: cuda)
    monkeypatch.setattr(torch.mps, "is_available", lambda: mps)
    monkeypatch.setenv("EXPLORER_DEVICE", asked)
    assert (devices.device_map(), resolve(tiny_folder()).dtype) == expected
    monkeypatch.setenv("EXPLORER_DEVICE", "tpu")
    with pytest.raises(ExplorerError, match="has only"):
        devices.device()
