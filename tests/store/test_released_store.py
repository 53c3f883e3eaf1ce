"""A user's whole store from 865e2ed opens with the numbers that it gave there."""

import shutil

import pandas as pd
import pytest

import explorer
from explorer import settings
from explorer.shield.tables import SWEEP, SWEEP_RESPONSES
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.sharing import export_runs
from tests.released import FOLDER, MODEL, WRITTEN, released_store

RUNS, DETECTORS, PROMPTS = WRITTEN["runs"], WRITTEN["detectors"], WRITTEN["prompts"]
STORED = ["ensemble", "trained", "corrected", "imported"]


@pytest.fixture(autouse=True)
def store(tmp_path, monkeypatch):
    return released_store(tmp_path, monkeypatch)


def assert_rows(found, written):
    for row, expected in zip(found.to_dict("records"), written, strict=True):
        shown = {name: None if pd.isna(row[name]) else row[name] for name in expected}
        assert shown == pytest.approx(expected, abs=2e-3)


def assert_whole(written):
    counts = " UNION ALL ".join(f"SELECT '{view}', count(*) FROM {view}" for view in written)
    assert dict(explorer.sql(counts).to_numpy()) == written
    # One of the candidates is an adapter on tied embeddings.
    statuses = dict.fromkeys(RUNS.values(), "complete") | {RUNS["shield"]: "faulty"}
    assert explorer.runs().set_index("id")["status"].to_dict() == statuses
    assert_rows(explorer.shield_results(MODEL), WRITTEN["shield"])


def test_the_store_opens_whole_and_scores_with_the_same_detector():
    assert_whole(WRITTEN["rows"])
    assert_rows(explorer.score(MODEL, PROMPTS), DETECTORS["corrected"]["verdicts"])


@pytest.mark.parametrize("name", STORED)
def test_each_detector_gives_its_verdicts_at_the_users_threshold(name):
    assert_rows(explorer.score(MODEL, PROMPTS, run=RUNS[name]), DETECTORS[name]["verdicts"])


def test_an_own_threshold_applies_to_a_detector_in_the_example(store, tmp_path, monkeypatch):
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", store.imported.rename(tmp_path / "example"))
    found = explorer.score(MODEL, PROMPTS, run=RUNS["imported"])
    assert_rows(found, DETECTORS["imported"]["verdicts"])


def test_the_export_imports_whole_with_the_thresholds_as_fitted(store):
    shutil.rmtree(store.root)
    import_runs(store, FOLDER / "export.zip")
    assert_whole(WRITTEN["exported_rows"])
    for name in STORED:
        found, written = explorer.score(MODEL, PROMPTS, run=RUNS[name]), DETECTORS[name]
        assert found["threshold"][0] == pytest.approx(written["threshold_as_fitted"], abs=1e-4)
        assert found["score"][0] == pytest.approx(written["verdicts"][0]["score"], abs=2e-3)


@pytest.mark.parametrize("name", ["corrected.safetensors", "attachable.safetensors"])
def test_a_detector_file_gives_its_verdicts(name):
    detector = explorer.Detector.load(FOLDER / name)
    assert detector.threshold == pytest.approx(DETECTORS[name]["threshold"], abs=1e-4)
    assert_rows(pd.DataFrame(map(vars, detector.score(PROMPTS))), DETECTORS[name]["verdicts"])


def test_the_attachable_file_says_what_replaces_it():
    with pytest.raises(explorer.ExplorerError, match="detector train"):
        explorer.Detector.load(FOLDER / "attachable.safetensors").attach(None, None)


def test_a_sweep_has_h_as_the_share_not_refused_before_and_after_sharing(store, tmp_path):
    run = store.by_id(RUNS["shield"])
    said = run.read(SWEEP_RESPONSES).query("kind == 'harmful'")
    assert (said["verdict"] == "degenerate").any()
    expected = (said["verdict"] != "refusal").groupby([said["edit"], said["scale"]]).mean()
    export_runs([run], tmp_path / "again")
    (again,) = import_runs(Store(tmp_path / "other"), tmp_path / "again")
    for rows in (run.read(SWEEP), again.read(SWEEP), explorer.sql("FROM shield_sweep")):
        assert rows.set_index(["edit", "scale"])["h"].to_dict() == expected.to_dict()
