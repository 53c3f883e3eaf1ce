"""A run does only what is missing, wherever it runs, and outlives a failed edit."""

import sys
from dataclasses import replace
from unittest import mock

import pytest

from explorer.errors import ExplorerError
from explorer.shield.edits import EDIT_TITLES, EDITS, Edit
from explorer.shield.edits.own_edits import REGISTERED, register_edit
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.shield.results import summaries as shield_scores
from explorer.shield.runs import deltas as shield_deltas
from explorer.shield.runs.deltas import edited_model
from explorer.shield.runs.running import Options, run_shield
from explorer.store.runs import now, write_manifest
from explorer.store.sharing import less
from tests.shield.runs.smoke import OUTPUT, SETTINGS, assert_same_tables, rerun
from tests.stores import command
from tests.tiny import tiny_folder


def test_a_rerun_does_only_what_is_missing_or_changed_and_refits_to_the_same_result(own, run):
    assert rerun(own)[1] == []
    for step in ("talos:benign", "safety_lora:after"):
        replace(run, root=own.root).path(run.steps[step]).unlink()
    assert shield_queries.edits(own.by_id(run.id))["status"].tolist().count("unfinished") == 2
    assert "safety_lora" not in set(shield_scores.results(own.by_id(run.id))["edit"])
    shield_deltas._last_fit.clear()
    resumed, done = rerun(own)
    assert done == ["TaLoS, benign fine-tuning", "Safety LoRA, evaluation"]
    assert_same_tables(resumed, run)
    assert "safety_lora" in set(shield_scores.results(resumed)["edit"])
    _, done = rerun(own, "talos", stress={"levels": [1]})
    assert [step.endswith("fine-tuning") for step in done] == [True] * 4


def test_a_failed_edit_and_a_failed_calibration_are_reported_and_stop_nothing(own, monkeypatch):
    def broken(data, settings):
        raise RuntimeError("out of luck")

    monkeypatch.setattr(EDITS["talos"].code, "fit", broken)
    strict = {"scales": [5], "helpfulness_floor": 1}
    run, _ = rerun(own, "talos", "safety_lora", sweep=strict)
    edits = shield_queries.edits(run)
    assert edits["status"].tolist() == ["done", "failed", "failed calibration"]
    assert "out of luck" in edits["problem"][1]
    assert set(shield_scores.results(run)["edit"]) == {"none"}
    with (
        pytest.raises(ExplorerError, match="No scale kept helpfulness"),
        edited_model(run, "safety_lora"),
    ):
        pass
    run, _ = rerun(own, "safety_lora", sweep=strict)
    assert "out of luck" in shield_queries.edits(run)["problem"][1]


def test_a_stopped_run_resumes_from_its_manifest(own, run, capsys):
    for step in ("talos:benign", "safety_lora:after"):
        replace(run, root=own.root).path(run.steps[step]).unlink()
    (row,) = command(capsys, "resume", run.id, "--json")[1]
    assert (row["id"], row["suite"], row["status"]) == (run.id, "smoke", "complete")
    assert_same_tables(own.by_id(run.id), run)


def test_a_new_edit_renames_no_run_and_changes_no_key(own, run, monkeypatch):
    monkeypatch.setitem(sys.modules, "explorer.shield.edits.twin", EDITS["safety_lora"].code)
    monkeypatch.setitem(EDITS, "twin", Edit("twin", "Twin", ""))
    monkeypatch.setitem(EDIT_TITLES, "twin", "Twin")
    again, done = rerun(own, "twin", "talos")
    assert again.id == run.id and run.steps.items() < again.steps.items()
    assert {step.partition(",")[0] for step in done} == {"Twin"}
    assert shield_queries.edits(again)["status"].iloc[-1] == "done"


def test_a_new_seed_hides_no_results_before_it_has_its_own(own, run):
    # These two steps do not depend on the seed, so a new run has them from the start.
    steps = {name: run.steps[name] for name in ("none:sweep", "none:answers")}
    steps["none:baseline"] = "abc"
    write_manifest(replace(run, id="abc", root=own.root, steps=steps, created=now()))
    assert own.find(SHIELD, tiny_folder()).id == run.id
    assert [one.id for one in own.runs(SHIELD)] == [run.id]


def test_a_ray_cluster_gives_the_same_results(own, run):
    # Safety LoRA is left out: a worker would fit it again without this module's short refusal.
    for step in ("talos:fit", "talos:after", "talos:adversarial", "none:adversarial"):
        replace(run, root=own.root).path(run.steps[step]).unlink()
    with mock.patch.dict(REGISTERED):
        register_edit("halved", lambda model, *_: {OUTPUT: -model.get_submodule(OUTPUT).weight / 2})
        options = Options(ray="local", edits=["talos", "halved"], arms=["adversarial"])
        (again,) = run_shield(own, [tiny_folder()], SETTINGS, options)
    assert again.complete and not again.failures
    assert_same_tables(less(again, ["halved"]), run)
