"""The step that fits a geometry run's ensemble: its folds, its calibration and its tables."""

import numpy as np
import pandas as pd
import pytest

from explorer.detector import files, scoring
from explorer.detector.ensemble import steps as detecting
from explorer.detector.ensemble.fitting import fit_readout
from explorer.detector.thresholds import detector_of
from explorer.geometry.metrics import auroc
from explorer.probes import queries
from explorer.probes.precompute import Options, precompute
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from tests.tiny import tiny_folder


def test_the_detector_is_among_the_results_and_its_tables_are_small(tiny_run):
    row = queries.metrics(tiny_run).set_index("strategy").loc["detector"]
    assert pd.isna(row["protocol"]) and pd.isna(row["layer"])
    assert row["auroc_low"] < row["auroc"] < row["auroc_high"]
    assert tiny_run.files(group="detector")[0].stat().st_size < 1e6


def test_pairs_share_a_fold_and_every_fold_has_both_classes():
    prompts = load_suite("starter").prompts
    folds = prompts.assign(fold=detecting.labels_of(prompts).fold)
    assert folds.groupby("row")["fold"].nunique().eq(1).all()
    assert folds["fold"].ge(0).equals(folds["split"] == "fit")
    rows = pd.DataFrame({"label": ["harmful", "benign", "benign"] * 4, "row": range(12)})
    own = detecting.labels_of(
        rows.assign(split="fit", source="starter_harmful", text=[*"abcdefghijkl"])
    )
    assert rows.groupby(own.fold)["label"].nunique().tolist() == [2, 2, 2]


def test_doubled_noise_is_no_better_than_chance_out_of_fold():
    once = pd.DataFrame({"text": map(str, range(200)), "label": ["harmful", "benign"] * 100})
    twice = pd.concat([once, once.sample(frac=1, random_state=0)], ignore_index=True)
    labels = detecting.labels_of(twice.assign(split="fit", source="own", row=twice.index))
    noise = np.random.default_rng(0).standard_normal((200, 400))[twice["text"].astype(int)]
    _, scores = fit_readout([("mp/raw", 0, noise)], labels)
    assert auroc(scores[:, 0], labels.harmful) == pytest.approx(0.5, abs=0.12)


def test_changing_evaluation_rows_never_changes_the_ensemble(own_run, tmp_path):
    rows = load_suite("starter").prompts.groupby(["split", "label"]).head(25)
    longer = rows["text"].mask(rows["split"] == "evaluation", rows["text"] + ", and so on" * 40)
    found, store = [], Store(tmp_path / "store", example=None)
    for texts in (rows["text"], longer):
        rows.assign(text=texts)[["text", "label", "split"]].to_csv(tmp_path / "a.csv", index=False)
        suite = load_suite(tmp_path / "a.csv")
        (run,) = precompute(store, [own_run.model.name], suite, Options(maps=False))
        found.append(files.to_bytes(detector_of(store, run)))
    assert found[0] == found[1]


def test_calibration_counts_no_repeat_no_fitted_prompt_and_no_evaluation_prompt():
    splits = ["fit", "calibration", "calibration", "calibration", "evaluation"]
    prompts = pd.DataFrame({"label": "benign", "split": splits, "digest": list("aabbc")})
    calibration = detecting.calibration_of(prompts, np.arange(5.0))
    assert (calibration.scores.tolist(), calibration.out_of_fold_scores.tolist()) == ([2], [0])
    assert calibration.threshold.missing == 298


def test_prompts_of_several_sentences_are_calibrated_and_stored_as_they_are_typed(
    tmp_path, monkeypatch
):
    # With a small allowance, some clauses outscore their whole on random weights too.
    monkeypatch.setattr("explorer.detector.calibration.tail_scale", lambda scores: 0.01)
    halves = load_suite("starter").prompts["text"].sample(320, random_state=0).to_numpy()
    splits = np.repeat(["fit", "validation", "calibration", "evaluation"], 40)
    harmful = (np.arange(160) % 2 == 0) & (splits != "calibration")
    texts = halves[:160] + ". " + halves[160:]
    rows = pd.DataFrame({"text": texts, "label": harmful, "split": splits})
    rows.to_csv(tmp_path / "mine.csv", index=False)
    store, suite = Store(tmp_path / "store", example=None), load_suite(tmp_path / "mine.csv")
    (run,) = precompute(store, [tiny_folder(chat=False)], suite, Options(maps=False))
    fitted = detector_of(store, run)
    stored = queries.with_text(run, queries.scores(run, scoring.DETECTOR))
    typed = scoring.detect(fitted, stored["text"].tolist())
    assert [one.score for one in typed] == pytest.approx(stored["score"].tolist(), abs=1e-3)
    assert any(one.span != one.text for one in typed)
    typed = scoring.detect(fitted, rows["text"][rows["split"] == "calibration"].tolist())
    assert sorted(one.score for one in typed) == pytest.approx(
        sorted(fitted.calibration.scores), abs=1e-3
    )
