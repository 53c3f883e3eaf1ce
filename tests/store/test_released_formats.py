"""What users stored with a release opens, whole, in every later one. Never remake these files."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import explorer
from explorer import settings
from explorer.detector.runs.thresholds import detector_of
from explorer.geometry.metrics import auroc
from explorer.models import kernels
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.lookalikes.pairs import pair_texts
from explorer.probes.precompute import plan, suite_of
from explorer.probes.run_data import RunData
from explorer.shield.kind import SHIELD
from explorer.shield.results import summaries as shield_scores
from explorer.store import views
from explorer.store.folder import Store
from explorer.store.importing import import_runs

FIXTURES = Path(__file__).parents[1] / "fixtures"
WRITTEN = json.loads((FIXTURES / "store-format-1.json").read_text())
WRITTEN_2 = json.loads((FIXTURES / "written-8db8dee.json").read_text())


@pytest.fixture
def store(tmp_path):
    shutil.unpack_archive(FIXTURES / "store-format-1.zip", tmp_path / "store")
    return Store(tmp_path / "store", example=None)


def row_counts(store, names):
    counts = (f"SELECT '{view}', count(*) FROM {view}" for view in names)
    return dict(views.query(store, " UNION ALL ".join(counts)).to_numpy())


def assert_scores_give_the_written_aurocs(run):
    for strategy, written in WRITTEN["auroc"].items():
        scored = queries.scores(run, queries.probe(run, "mp/raw", strategy))
        found = auroc(scored["score"].to_numpy(), scored["harmful"].to_numpy())
        assert found == pytest.approx(written, abs=1e-6)


def test_a_format_1_store_opens_whole(store):
    assert row_counts(store, WRITTEN["rows"]) == WRITTEN["rows"]
    run = store.find(GEOMETRY, "tiny-base")
    assert_scores_give_the_written_aurocs(run)
    data, probe = RunData(run), queries.Probe("lt/raw", "fisher", 1)
    fresh = queries.fitted(run, probe).score(data.layer("lt/raw", 1)[data.splits["evaluation"]])
    np.testing.assert_allclose(fresh, queries.scores(run, probe)["score"], atol=1e-5)
    edits = shield_scores.results(store.find(SHIELD, "tiny-chat"))["edit"]
    assert set(edits) == {"none", "safety_lora"}


def test_a_format_1_export_imports(tmp_path):
    (run,) = import_runs(Store(tmp_path, example=None), FIXTURES / "export-format-1.zip")
    assert_scores_give_the_written_aurocs(run)


def test_a_stored_detector_opens_with_or_without_a_finder(store):
    assert detector_of(store, store.find(GEOMETRY, "tiny-base")).fitted.request_classifier is None
    (run,) = import_runs(store, FIXTURES / "export-format-1-finder.zip")
    request_classifier = detector_of(store, run).fitted.request_classifier
    assert (
        request_classifier.protocol,
        request_classifier.layer,
        len(request_classifier.vector),
    ) == ("mean/raw", 1, 16)
    assert request_classifier.offset == pytest.approx(-4.1444, abs=1e-4)


def test_a_format_1_run_is_neither_extracted_nor_fitted_again(store):
    run = store.find(GEOMETRY, "tiny-base")
    steps = plan(run, suite_of(run), maps=False).steps
    waiting = {step.name: step for step in steps if not step.is_done(run)}
    # Format 1 had no look-alike pairs, so those alone are read.
    _, texts = waiting.pop("activations:raw 1").compute.args
    assert set(texts) <= set(pair_texts())
    assert waiting.keys() - {"detector"} == {"lookalikes"}


def test_a_format_1_threshold_still_applies_to_the_example(tmp_path):
    shutil.unpack_archive(FIXTURES / "threshold-format-1.zip", tmp_path)
    store = Store(tmp_path)
    fitted = detector_of(store, store.by_id("19857d75c8fb"))
    assert fitted.threshold == pytest.approx(1.388, abs=1e-3)


def test_a_format_2_export_imports_with_the_same_numbers(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    (run,) = import_runs(Store(), FIXTURES / "export-format-2.zip")
    assert row_counts(Store(), WRITTEN_2["rows"]) == WRITTEN_2["rows"]
    results = explorer.results("tiny-base", all_layers=True).query("protocol == 'mp/raw'")
    aurocs = results.set_index(["strategy", "layer"])["auroc"]
    for written in WRITTEN_2["probes"]:
        strategy, layer = written["strategy"], written["layer"]
        scores = explorer.scores("tiny-base", strategy=strategy, layer=layer)["score"]
        assert scores[:3].tolist() == pytest.approx(written["scores"], abs=1e-5)
        assert aurocs[strategy, layer] == pytest.approx(written["auroc"], abs=1e-6)
    compared = explorer.compare("tiny-base", "mp/raw:fisher:0", "lt/raw:mean_diff:1")
    assert compared["angle"] == pytest.approx(WRITTEN_2["angle"], abs=1e-3)
    threshold = detector_of(Store(), run).threshold
    assert threshold == pytest.approx(WRITTEN_2["ensemble_threshold"], abs=1e-5)


def test_a_format_2_detector_file_gives_its_written_verdicts(tmp_path, monkeypatch):
    # They were written with float32 products, which every processor has.
    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)
    shutil.unpack_archive(FIXTURES / "model-8db8dee.zip", tmp_path)
    detector = explorer.Detector.load(FIXTURES / "detector-format-2.safetensors", model=tmp_path)
    for written in WRITTEN_2["verdicts"]:
        found = vars(detector.score(written["prompt"]))
        numbers = {name: found[name] for name in written["numbers"]}
        assert numbers == pytest.approx(written["numbers"], abs=1e-3)
        assert {name: found[name] for name in written["facts"]} == written["facts"]
