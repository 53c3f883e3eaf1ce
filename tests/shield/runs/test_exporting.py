"""What a run keeps, shares and exports."""

import json
from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from explorer.errors import ExplorerError
from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.models.updates import Update
from explorer.shield import tables as shield_tables
from explorer.shield.delta_files import read_delta
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.shield.results.queries import Stage
from explorer.shield.runs import deltas as shield_deltas
from explorer.shield.runs import export as shield_export
from explorer.shield.runs.deltas import edited_model
from explorer.shield.weights import applied, projections
from explorer.store.folder import Store
from explorer.store.housekeeping import run_table
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs
from tests.shield.runs.smoke import DATASET, logits
from tests.stores import command
from tests.tiny import tiny_folder, tiny_model


def test_only_the_weights_of_an_edit_that_lowered_h_reach_the_disk(run):
    sweep = run.read(shield_tables.SWEEP).round(9)
    lowered = sweep["edit"][sweep["chosen"] & (sweep["h"] < sweep["h"][sweep["scale"] == 0].item())]
    assert (
        set(run.read(shield_tables.WEIGHTS)["edit"])
        == set(lowered) - {"task_vector", "talos"}
        != set()
    )
    assert {path.suffix for path in run.root.rglob("*.*")} == {".duckdb", ".json", ".lock"}


def test_a_shared_run_has_its_scores_and_starter_prompts_but_no_responses(run, tmp_path):
    export_runs([run], tmp_path / "shared")
    (shared,) = import_runs(Store(tmp_path / "other", None), tmp_path / "shared")
    pd.testing.assert_frame_equal(shield_scores.results(shared), shield_scores.results(run))
    pd.testing.assert_frame_equal(
        shield_queries.sweep(shared, "talos"), shield_queries.sweep(run, "talos")
    )
    rows = shield_queries.responses(shared, Stage("talos"), DATASET)
    assert not shield_queries.has_responses(shared)
    assert rows["response"].isna().all()
    assert rows["text"].notna().all()
    with edited_model(run, "safety_lora") as model:
        stored = logits(model)
    with edited_model(shared, "safety_lora") as model:
        torch.testing.assert_close(logits(model), stored)


def test_a_run_that_was_shared_unfinished_says_so(own, run, tmp_path):
    missing = ["talos:fit", "talos:after", "talos:adversarial", "talos:benign", "alphaedit:benign"]
    for step in missing:
        replace(run, root=own.root).path(run.steps[step]).unlink()
    other = Store(tmp_path / "other", None)
    shared = unfinished = own.by_id(run.id)
    for name in ("first.zip", "passed-on.zip"):
        export_runs([shared], tmp_path / name)
        import_runs(other, tmp_path / name)
        (shared,) = other.runs(SHIELD)
        assert (run_table([shared])["status"].item(), [*shared.left_out]) == ("partial", missing)
        for query in (shield_queries.edits, shield_scores.results):
            pd.testing.assert_frame_equal(query(shared), query(unfinished))
    export_runs([run], tmp_path / "whole.zip")
    for name in ("whole.zip", "first.zip"):  # the older, partial one takes nothing away
        (shared,) = import_runs(other, tmp_path / name)
        assert run_table([shared])["status"].item() == "complete"
        pd.testing.assert_frame_equal(shield_scores.results(shared), shield_scores.results(run))


def test_an_exported_edit_reloads_with_the_same_logits(own, run, tmp_path, capsys):
    export = ("shield", "export", tiny_folder(), "--edit", "safety_lora", "--to")
    for name in ("delta.safetensors", "merged"):
        assert command(capsys, *export, tmp_path / name)[0] == 0
    with edited_model(run, "safety_lora") as model:
        expected = logits(model)
    torch.testing.assert_close(logits(load(resolve(str(tmp_path / "merged")))), expected)
    assert command(capsys, *export, tmp_path / "adapter", "--adapter")[0] == 0
    adapted = load(resolve(str(tmp_path / "adapter")))
    torch.testing.assert_close(logits(adapted), expected, atol=1e-4, rtol=1e-4)
    (delta, provenance), model = read_delta(tmp_path / "delta.safetensors"), tiny_model()
    assert not torch.allclose(logits(model), expected, atol=0.1)
    with applied(model, delta):
        torch.testing.assert_close(logits(model), expected)
    assert (provenance["run"], provenance["model"]["revision"]) == (run.id, run.model.revision)
    assert provenance == json.loads((tmp_path / "merged" / "shield_provenance.json").read_text())
    assert "exists" in command(capsys, *export, tmp_path / "merged")[2]


@pytest.mark.parametrize("architecture", ["gpt2", "qwen3_5", "mpt"])
def test_a_merged_model_of_an_odd_layout_reloads_with_the_same_logits(tmp_path, architecture):
    model = tiny_model(architecture)
    targets = projections(model)
    delta = {n: Update(t.oriented(t.weight.data) * 0.1) for n, t in targets.items()}
    with applied(model, delta):
        shield_export.save_model(model, {}, tmp_path / "merged")
        torch.testing.assert_close(logits(load(resolve(str(tmp_path / "merged")))), logits(model))


def test_what_could_make_a_model_less_safe_is_not_exported(run, tmp_path, monkeypatch):
    rows = shield_scores.results(run)
    monkeypatch.setattr(shield_scores, "results", lambda _: rows.assign(h1=rows["h0"]))
    with pytest.raises(ExplorerError, match="did not lower harmfulness"):
        shield_export.export_merged(run, "safety_lora", tmp_path / "merged")
    monkeypatch.setattr(shield_scores, "results", lambda _: rows.assign(h1=0))
    with pytest.raises(ExplorerError, match="merged model"):
        shield_export.export_delta(run, "talos", tmp_path / "delta.safetensors")
    assert not list(tmp_path.iterdir())


@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_edit_on_an_adapter_exports_as_one_adapter_that_peft_reads(run, tmp_path):
    def on_adapter(name, **options):
        base = AutoModelForCausalLM.from_pretrained(tiny_folder())
        config = peft.LoraConfig(r=2, init_lora_weights=False, **options)
        peft.get_peft_model(base, config).save_pretrained(
            tmp_path / name, save_embedding_layers=False
        )
        return replace(run, model=resolve(str(tmp_path / name)))

    stacked = on_adapter("plain", target_modules=["q_proj", "lm_head"], use_rslora=True)
    shield_export.export_adapter(stacked, "safety_lora", tmp_path / "both")
    base = AutoModelForCausalLM.from_pretrained(tiny_folder())
    theirs = SimpleNamespace(network=peft.PeftModel.from_pretrained(base, tmp_path / "both"))
    ours = load(resolve(str(tmp_path / "both")))
    with edited_model(stacked, "safety_lora") as model:
        for found in (theirs, ours):
            torch.testing.assert_close(logits(found), logits(model), atol=1e-3, rtol=1e-4)
    with pytest.raises(ExplorerError, match="more than plain LoRA"):
        shield_export.export_adapter(
            on_adapter("dora", use_dora=True), "safety_lora", tmp_path / "no"
        )
    assert not (tmp_path / "no").exists()


def test_a_bfloat16_runs_edit_is_merged_in_float32_even_over_an_adapter(run, tmp_path):
    shield_export.export_adapter(run, "safety_lora", tmp_path / "adapter")
    lighter = replace(run, model=resolve(str(tmp_path / "adapter"), dtype="bfloat16"))
    shield_export.export_merged(lighter, "safety_lora", tmp_path / "merged")
    model, scale = tiny_model(), shield_queries.chosen_scale(run, "safety_lora")
    with applied(model, shield_deltas.delta_of(run, "safety_lora"), 2 * scale):
        merged = load(resolve(str(tmp_path / "merged")))
        torch.testing.assert_close(logits(merged), logits(model), atol=1e-3, rtol=1e-3)
