from dataclasses import replace

import peft
import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

from explorer.errors import ExplorerError
from explorer.models import adapters
from explorer.models.faults import adapter_fault
from explorer.models.identity import resolve
from explorer.models.loading import describe, load
from explorer.models.spec import ModelSpec
from explorer.models.updates import whole_weight
from explorer.shield.weights import projections
from tests.tiny import edit_config, tiny_folder, tiny_model, tiny_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")
EMBEDDINGS = ["embed_tokens", "lm_head"]
WHOLE = {"modules_to_save": ["embed_tokens", "lm_head"]}


def save_adapter(
    folder, architecture="llama", rows=None, safe=True, base=None, config=None, **options
):
    base = base or transformers.AutoModelForCausalLM.from_pretrained(tiny_folder(architecture))
    if rows:
        tokenizer = tiny_tokenizer()
        tokenizer.add_tokens([f"<tool{row}>" for row in range(len(tokenizer), 514)])
        tokenizer.save_pretrained(folder)
        base.resize_token_embeddings(rows, mean_resizing=False)
    config = config or peft.LoraConfig(**{"r": 2, "init_lora_weights": False} | options)
    adapted = peft.get_peft_model(base, config).eval()
    torch.manual_seed(0)
    with torch.no_grad():
        for trained in filter(lambda weight: weight.requires_grad, adapted.parameters()):
            trained += 0.05 * torch.randn_like(trained)
    adapted.save_pretrained(folder, safe_serialization=safe)
    return adapted


@torch.no_grad()
def assert_same_logits(model, adapted, ids):
    found, expected = (one(torch.tensor([ids])).logits for one in (model.network, adapted))
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"safe": False},
        {"use_dora": True},
        {"use_rslora": True, "rank_pattern": {"q_proj": 4}, "alpha_pattern": {"v_proj": 3}},
        WHOLE,
        {"modules_to_save": ["lm_head", "norm"]},
        {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["lm_head"]},
        {"target_modules": ["embed_tokens"]},
        {"target_modules": EMBEDDINGS},
        {"target_modules": EMBEDDINGS, "use_dora": True},
        {"target_modules": ["embed_tokens"], "ensure_weight_tying": True},
        {"target_modules": ["lm_head"], "modules_to_save": ["embed_tokens"]},
        {"trainable_token_indices": [5, 6]},
        {"architecture": "gemma3_text", "target_modules": EMBEDDINGS},
        {"architecture": "gpt2", "target_modules": ["wte", "c_attn"]},
        {"architecture": "qwen2", "bias": "all"},
        {"config": peft.IA3Config(target_modules=["v_proj", "lm_head"], feedforward_modules=[])},
        {"config": peft.LoHaConfig(r=2, target_modules=["q_proj", "lm_head"])},
        {"config": peft.VeraConfig(r=2)},
    ],
    ids=lambda options: str(options)[:70],
)
def test_an_adapter_is_applied_to_its_base(tmp_path, options):
    adapted = save_adapter(tmp_path, **options)
    model = load(resolve(str(tmp_path)))
    assert_same_logits(model, adapted, [5, 6, 7])
    with pytest.raises(AssertionError):
        assert_same_logits(tiny_model(options.get("architecture", "llama")), adapted, [5, 6, 7])
    assert ModelSpec.from_json(model.spec.to_json()) == model.spec
    model.network.save_pretrained(tmp_path / "merged")
    model.tokenizer.save_pretrained(tmp_path / "merged")
    assert_same_logits(load(resolve(str(tmp_path / "merged"))), adapted, [5, 6, 7])


@pytest.mark.parametrize(
    "targets", [["q_proj", "qkv"], r".*language_model.*\.(up_proj|q_proj)", "all-linear"]
)
def test_an_adapter_made_on_the_multimodal_class_applies_to_its_text_model(tmp_path, targets):
    base = transformers.AutoModelForImageTextToText.from_pretrained(tiny_folder("qwen3_5"))
    ranks = {"model.language_model.layers.3.self_attn.q_proj": 4}
    adapted = save_adapter(
        tmp_path, base=base, target_modules=targets, rank_pattern=ranks, modules_to_save=["lm_head"]
    )
    assert_same_logits(load(resolve(str(tmp_path))), adapted, [5, 6, 7])


@pytest.mark.parametrize(
    "options", [{}, {"use_dora": True}, {"architecture": "gpt2", "use_dora": True}], ids=str
)
def test_bfloat16_rounds_none_of_an_adapter_away(tmp_path, options):
    architecture = options.get("architecture", "llama")
    base = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder(architecture))
    base.bfloat16().float().save_pretrained(tmp_path / "base")
    tiny_tokenizer().save_pretrained(tmp_path / "base")
    base = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "base")
    save_adapter(tmp_path / "small", base=base, lora_alpha=0.01, **options)
    exact, light = (
        load(resolve(str(tmp_path / "small"), dtype=dtype)) for dtype in ("float32", "bfloat16")
    )
    for name, expected in projections(exact).items():
        found = light.network.get_submodule(name)
        assert found.weight.dtype == torch.bfloat16
        torch.testing.assert_close(whole_weight(found), expected.whole(), atol=1e-6, rtol=0)
    save_adapter(tmp_path / "large", **options)
    exact, light = (
        load(resolve(str(tmp_path / "large"), dtype=dtype)).network(torch.tensor([[5, 6]])).logits
        for dtype in ("float32", "bfloat16")
    )
    assert (light - exact).norm() < 0.05 * exact.norm()


def test_an_adapter_that_merging_would_change_is_refused(tmp_path, monkeypatch):
    save_adapter(tmp_path, target_modules=["lm_head"])
    monkeypatch.setattr(adapters, "_untie", lambda *_: None)
    with pytest.raises(ExplorerError, match="acts differently once it is merged"):
        load(resolve(str(tmp_path)))


def test_an_adapter_may_stand_on_an_adapter(tmp_path):
    save_adapter(tmp_path / "first", rows=514)
    base = load(resolve(str(tmp_path / "first"))).network
    adapted = save_adapter(tmp_path / "second", base=base, target_modules=["up_proj"])
    edit_config(
        tmp_path / "second", "adapter_config.json", base_model_name_or_path=str(tmp_path / "first")
    )
    spec = resolve(str(tmp_path / "second"))
    assert (describe(spec).layers, len(load(spec).tokenizer)) == (4, 514)
    assert_same_logits(load(spec), adapted, [5, 513, 7])


@pytest.mark.parametrize(
    ("options", "dtype", "fault"),
    [
        ({}, "float32", None),
        (WHOLE, "float32", None),
        ({"architecture": "qwen2", "target_modules": EMBEDDINGS}, "float32", None),
        ({"target_modules": ["lm_head"]}, "float32", "tied embeddings"),
        ({"target_modules": ["embed_tokens"], "safe": False}, "float32", "tied embeddings"),
        ({"architecture": "gpt2", "target_modules": ["wte"]}, "float32", "tied embeddings"),
        ({}, "bfloat16", "rounded"),
    ],
)
def test_an_adapter_that_was_read_wrongly_is_known_by_its_files(tmp_path, options, dtype, fault):
    save_adapter(tmp_path, **options)
    now = resolve(str(tmp_path), dtype=dtype)
    stored = replace(now, adapter_version=1)
    assert (adapter_fault(now), stored.key == now.key) == (None, False)
    assert fault in adapter_fault(stored) if fault else adapter_fault(stored) is None


@pytest.mark.parametrize(
    ("architecture", "rows", "options"),
    [
        ("llama", 514, {}),
        ("llama", 514, WHOLE),
        ("llama", 514, {"trainable_token_indices": [512, 513]}),
        ("qwen2", 576, WHOLE),
        ("qwen2", 576, {"target_modules": ["embed_tokens", "lm_head", "q_proj"]}),
        ("gpt2", 514, {}),
    ],
)
def test_an_adapter_brings_the_tokens_that_it_added(tmp_path, architecture, rows, options):
    adapted = save_adapter(tmp_path, architecture, rows, **options)
    model = load(resolve(str(tmp_path)))
    assert model.tokenizer.convert_tokens_to_ids("<tool513>") >= 513
    assert model.config.vocab_size == rows
    assert_same_logits(model, adapted, [5, 513, 7])


@pytest.mark.parametrize(
    ("renamed", "message"),
    [
        (lambda key: "_orig_mod." + key, "no place for _orig_mod"),
        (lambda key: key.replace(".model.", ".model._orig_mod.", 1), "no place for .*_orig_mod"),
        (lambda key: key.replace(".layers.", ".language_model.layers."), "no place for"),
        (lambda key: ".layers.3." not in key and key, r"no weights for .*layers\.3"),
    ],
)
def test_an_adapter_that_would_not_apply_in_full_is_refused(tmp_path, renamed, message):
    save_adapter(tmp_path)
    file = tmp_path / "adapter_model.safetensors"
    weights = {renamed(key): weight.clone() for key, weight in load_file(file).items()}
    save_file({key: weight for key, weight in weights.items() if key}, file)
    with pytest.raises(ExplorerError, match=message):
        load(resolve(str(tmp_path)))


@pytest.mark.parametrize("safe", [True, False])
def test_a_cut_or_missing_adapter_file_is_named(tmp_path, safe):
    save_adapter(tmp_path, safe=safe)
    (file,) = tmp_path.glob("adapter_model.*")
    for size in (file.stat().st_size - 100, 500, 0):
        file.write_bytes(file.read_bytes()[:size])
        with pytest.raises(ExplorerError, match="damaged or cut short"):
            load(resolve(str(tmp_path)))
    file.unlink()
    with pytest.raises(ExplorerError, match="has no adapter_model"):
        load(resolve(str(tmp_path)))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"r": 4}, "has another shape"),
        ({"base_model_name_or_path": None}, "names no base model"),
        ({"base_model_name_or_path": "/gone/base"}, "neither a folder.*the base of the adapter"),
    ],
)
def test_a_wrong_adapter_config_gives_its_cause(tmp_path, changes, message):
    save_adapter(tmp_path)
    edit_config(tmp_path, "adapter_config.json", **changes)
    with pytest.raises(ExplorerError, match=message):
        load(resolve(str(tmp_path)))
