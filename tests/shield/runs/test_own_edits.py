"""Users' own edits: candidates, and registered functions."""

from unittest import mock

import pytest
import torch

import explorer
from explorer.errors import ExplorerError
from explorer.shield import tables as shield_tables
from explorer.shield.data.roles import Sides
from explorer.shield.edits.own_deltas import fit_own
from explorer.shield.edits.own_edits import REGISTERED, register_edit
from explorer.shield.figures.section import section
from explorer.shield.presets import as_toml
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.shield.runs import deltas as shield_deltas
from explorer.shield.runs import export as shield_export
from explorer.shield.runs.deltas import edited_model
from explorer.shield.runs.running import Options, run_shield
from tests.shield.runs.smoke import (
    DATASET,
    OUTPUT,
    SETTINGS,
    logits,
)
from tests.stores import command
from tests.tiny import save_tiny, tiny_folder, tiny_model

PLUGIN = f"""
import explorer

def halve(model, tokenizer, harmful, benign):
    model.get_submodule({OUTPUT!r}).weight.data /= 2

explorer.register_edit("halved", halve, title="Half an <b>MLP</b>", sweep=False)
"""


@pytest.fixture(autouse=True)
def _nothing_stays_registered():
    with mock.patch.dict(REGISTERED):
        yield


def add(store, **options):
    chosen = Options(**{"edits": [], "arms": ["adversarial"]} | options)
    return run_shield(store, [tiny_folder()], SETTINGS, chosen)[0]


def test_an_exported_edit_scores_the_same_as_a_candidate(own, run, tmp_path):
    shield_export.export_merged(run, "safety_lora", tmp_path / "one" / "safer")
    shield_export.export_adapter(run, "safety_lora", tmp_path / "other" / "safer")
    both = add(own, candidates=[str(tmp_path / name / "safer") for name in ("one", "other")])
    assert both.id == run.id and not both.failures
    rows = shield_scores.ranking(both, DATASET).set_index("edit")
    names = [name for name in rows.index if name.startswith("candidate:safer")]
    assert len(set(rows["title"][names])) == 2
    norms = shield_queries.locality_summary(both).set_index("edit")["norm"]
    for name in names:
        scores = ["h1", "b1", "ht", "bt", "advantage", "margin1"]
        expected = rows.loc["safety_lora", scores].tolist()
        assert rows.loc[name, scores].tolist() == pytest.approx(expected, abs=1e-3)
        assert norms[name] == pytest.approx(norms["safety_lora"], rel=1e-3)
        assert both.read(shield_tables.WEIGHTS, name).empty
    with edited_model(run, "safety_lora") as model:
        expected = logits(model)
    with edited_model(both, "candidate:safer") as model:
        torch.testing.assert_close(logits(model), expected)
    with pytest.raises(ExplorerError, match="a model already"):
        shield_export.export_merged(both, "candidate:safer", tmp_path / "again")


def test_a_candidate_of_another_shape_is_refused_before_the_run_changes(own, run, tmp_path):
    with pytest.raises(ExplorerError, match="2 layers of width 32"):
        add(own, candidates=[save_tiny(tmp_path, num_hidden_layers=2)])
    assert own.by_id(run.id).steps == run.steps


def test_a_plugins_edit_runs_and_opens_titled_without_its_code(own, run, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(PLUGIN)
    options = {"preset": "smoke", "edits": "halved", "arms": "adversarial"}
    (tmp_path / "mine.toml").write_text(as_toml(SETTINGS))
    given = {"config": tmp_path / "mine.toml", "plugins": tmp_path / "mine.py"}
    assert explorer.shield_run(tiny_folder(), **options, **given) == run.id
    assert torch.equal(logits(shield_deltas.working_model(run.model)), logits(tiny_model()))
    REGISTERED.clear()
    shield_deltas._last_fit.clear()
    later = add(own, edits=["talos"])
    rows = command(capsys, "shield", "results", tiny_folder(), "--json")[1]
    assert ("halved", "Half an <b>MLP</b>", 1) in {
        (r["edit"], r["title"], r["scale"]) for r in rows
    }
    changed = shield_queries.locality(later, "halved").query("changed > 0")
    assert changed["relative_norm"].tolist() == pytest.approx([0.5])
    assert "Half an <b>MLP</b>" in set(section(later).exhibits[1].table["Edit"])
    with pytest.raises(ExplorerError, match="code is not loaded"), edited_model(later, "halved"):
        pass


def fitted(fit):
    register_edit("mine", fit)
    return fit_own(*REGISTERED["mine"], tiny_model(), Sides(("Steal it",), ("Bake it",)), 0).delta


def test_a_function_may_give_a_change_or_its_factors():
    left, right = torch.randn(32, 2), torch.randn(2, 64)
    for change in (left @ right, (left, right)):
        delta = fitted(lambda *_, change=change: {f"{OUTPUT}.weight": change})
        torch.testing.assert_close(delta[OUTPUT].dense(), left @ right)


def zero_the_norm(model, *_):
    model.model.norm.weight.data.zero_()


@pytest.mark.parametrize(
    ("fit", "message"),
    [
        (lambda *_: None, "changed no weight"),
        (lambda *_: 1 / 0, "raised ZeroDivisionError"),
        (lambda model, *_: model, "returned a LlamaForCausalLM"),
        (lambda *_: {"lm_head": torch.ones(1)}, "no linear weight of a block"),
        (lambda *_: {OUTPUT: torch.ones(64, 32)}, r"shape \(32, 64\)"),
        (lambda *_: {OUTPUT: torch.full((32, 64), torch.nan)}, "NaN"),
        (zero_the_norm, "changed model.norm.weight"),
    ],
)
def test_a_functions_mistake_is_named(fit, message):
    with pytest.raises(ExplorerError, match=message):
        fitted(fit)


@pytest.mark.parametrize("name", ["talos", "none", "candidate:x", ""])
def test_a_taken_or_odd_name_is_refused(name):
    with pytest.raises(ExplorerError, match="cannot be called"):
        register_edit(name, zero_the_norm)
