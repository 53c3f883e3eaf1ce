"""A candidate is known by its weights, in a run, across seeds, and in imports."""

import shutil

import pandas as pd
import peft
import pytest
import torch
from transformers import AutoModelForCausalLM

from explorer.models.identity import resolve
from explorer.models.updates import Update
from explorer.shield.edits.own_deltas import load_candidate
from explorer.shield.edits.own_edits import of_run
from explorer.shield.kind import SHIELD
from explorer.shield.presets import load_settings
from explorer.shield.results.summaries import across_seeds, results
from explorer.shield.runs import export
from explorer.shield.runs.running import Options, run_shield
from explorer.shield.weights import applied, projections
from explorer.store import housekeeping
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.runs import read_manifest
from explorer.store.sharing import export_runs
from tests.apps import open_page, words
from tests.released import MODEL, WRITTEN, released_store
from tests.stores import command, copy_of
from tests.tiny import tiny_folder, tiny_model

SETTINGS = load_settings(
    "smoke", changes={"data": {"prompts": "starter"}, "stress": {"levels": [1]}}
)
NAME = "candidate:mine"


def measure(store, folder, weights, seed=0):
    """Save these weights over whatever the folder holds, and run them."""
    torch.manual_seed(weights)
    base = AutoModelForCausalLM.from_pretrained(tiny_folder())
    config = peft.LoraConfig(r=2, init_lora_weights=False, target_modules=["down_proj"])
    peft.get_peft_model(base, config).save_pretrained(folder)
    options = Options([], [seed], [str(folder)], ["adversarial"])
    return run_shield(store, [tiny_folder()], SETTINGS, options)[0]


def margins(run):
    return results(run).groupby("edit")["margin1"].first().drop("none").to_dict()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("candidates") / "mine"


@pytest.fixture(scope="module")
def twins(folder):
    """Runs A and B, of one id in two stores, on other weights from one folder. Each is exported."""
    first = Store(folder.parent / "a", None)
    run_shield(first, [tiny_folder()], SETTINGS, Options([], arms=["adversarial"]))
    stores = first, copy_of(first, folder.parent / "b")
    runs = [measure(store, folder, weights) for weights, store in enumerate(stores)]
    for run in runs:
        export_runs([run], run.root.with_suffix(".zip"))
    assert runs[0].id == runs[1].id and margins(runs[0]) != margins(runs[1])
    return runs


def test_other_weights_in_a_folder_are_kept_beside_the_first(twins, folder, tmp_path, caplog):
    a, b = twins
    store = copy_of(Store(a.root, None), tmp_path / "store")
    both = measure(store, folder, 1)
    (second,) = margins(both).keys() - {NAME}
    assert margins(both) == {NAME: margins(a)[NAME], second: margins(b)[NAME]}
    assert f"These are {second}" in caplog.text
    assert [measure(store, folder, weights).steps for weights in (0, 1)] == [both.steps] * 2

    other_seed = measure(store, folder, 1, seed=1)
    seeds = across_seeds(store, both).groupby("edit")["seeds"].first().to_dict()
    assert seeds == {"none": 2, NAME: 1, second: 2}
    rows = across_seeds(store, other_seed).drop_duplicates("edit").set_index("edit")
    assert (rows["seeds"][NAME], sorted(rows["seeds"]), rows["title"].nunique()) == (
        2,
        [1, 2, 2],
        3,
    )


def test_an_import_never_changes_a_stored_number(twins, tmp_path):
    a, b = twins
    store, said = Store(tmp_path, None), []
    for run in (a, b, a, b):
        ((imported, outcome),) = import_runs(store, run.root.with_suffix(".zip")).items()
        said.append(outcome.partition(" ")[0])
        pd.testing.assert_frame_equal(results(imported), results(run))
        assert of_run(imported) == of_run(run)
        assert margins(store.by_id(a.id)) == margins(a)
    assert (said, len(store.runs())) == (["Imported.", "Imported", "Already", "Already"], 2)


def test_imports_of_two_candidates_join_and_describe_both(twins, folder, tmp_path):
    a, _ = twins
    control = Store(tmp_path / "control", None)
    shutil.copytree(a.root / "results", control.root / "results")
    shutil.copytree(a.root / "private", control.root / "private")
    other = measure(control, tmp_path / "yours", 2)
    export_runs([other], tmp_path / "other.zip")
    store = Store(tmp_path / "store", None)
    import_runs(store, a.root.with_suffix(".zip"))
    (joined,) = import_runs(store, tmp_path / "other.zip")
    assert margins(joined) == margins(a) | margins(other)
    assert of_run(joined) == of_run(a) | of_run(other)


def test_an_own_run_hides_no_import_that_holds_other_results(twins, tmp_path):
    a, b = twins
    store = copy_of(Store(a.root, None), tmp_path / "store")
    (shared,) = import_runs(store, b.root.with_suffix(".zip"))
    assert [margins(run) for run in store.runs()] == [margins(a), margins(b)]
    assert store.find(SHIELD, tiny_folder(), run_id=shared.id).origin == "imported"
    export_runs(store.runs(), tmp_path / "both")
    assert {read_manifest(path).id for path in tmp_path.glob("both/runs/*.json")} == {
        a.id,
        shared.id,
    }
    housekeeping.delete(store, store.by_id(shared.id))
    assert [margins(run) for run in store.runs()] == [margins(a)]
    (outcome,) = import_runs(store, a.root.with_suffix(".zip")).values()
    assert ("You have this run yourself" in outcome, len(store.runs())) == (True, 1)


def test_a_float32_candidate_loses_nothing_in_a_bfloat16_run(tmp_path):
    model = tiny_model()
    small = {name: Update(1e-4 * one.whole()) for name, one in projections(model).items()}
    with applied(model, small):
        export.save_model(model, {}, tmp_path / "merged")
        light = projections(load_candidate(resolve(str(tmp_path / "merged"), dtype="bfloat16")))
        for name, exact in projections(model).items():
            assert light[name].weight.dtype == torch.bfloat16
            assert torch.equal(light[name].whole(), exact.whole())


def test_a_candidate_that_was_read_wrongly_says_so_and_is_right_in_a_new_run(
    tmp_path, monkeypatch, capsys, caplog
):
    store = released_store(tmp_path, monkeypatch)
    # The run's id and its candidates' names were made from relative paths.
    monkeypatch.setattr("explorer.models.identity.as_folder", lambda name: (name, True))
    run, wrong = store.by_id(WRITTEN["runs"]["shield"]), "candidate:tuned-head"
    (fault,) = run.faults
    assert wrong in fault and "tied embeddings" in fault
    for arguments in (["runs"], ["shield", "results", MODEL]):
        caplog.clear()
        command(capsys, *arguments)
        assert fault in caplog.text
    assert "tied embeddings" in words(open_page("persistence", run=run.id))
    settings = load_settings("smoke", changes={"data": {"prompts": "starter"}})
    options = Options([], candidates=["models/tuned-head"], arms=["adversarial"])
    (again,) = run_shield(store, [f"models/{MODEL}"], settings, options)
    assert not again.faults and store.find(SHIELD, MODEL).id == again.id != run.id
    assert margins(again)[wrong] != pytest.approx(margins(run)[wrong], abs=0.01)
    assert margins(store.by_id(run.id)) == margins(run)
