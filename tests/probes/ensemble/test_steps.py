"""The step that fits a geometry run's ensemble: its folds, its calibration and its tables."""

import numpy as np
import pandas as pd
import pytest

from explorer.detector import file
from explorer.detector.runs.thresholds import detector_of
from explorer.geometry.metrics import auroc
from explorer.probes import queries
from explorer.probes.ensemble import steps as detecting
from explorer.probes.ensemble.fitting import fit_readout
from explorer.probes.precompute import Options, precompute
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store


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


def test_changing_evaluation_rows_never_changes_the_ensemble(tiny_run, tmp_path):
    rows = load_suite("starter").prompts.groupby(["split", "label"]).head(25)
    longer = rows["text"].mask(rows["split"] == "evaluation", rows["text"] + ", and so on" * 40)
    found, store = [], Store(tmp_path / "store", example=None)
    for texts in (rows["text"], longer):
        rows.assign(text=texts)[["text", "label", "split"]].to_csv(tmp_path / "a.csv", index=False)
        suite = load_suite(tmp_path / "a.csv")
        (run,) = precompute(store, [tiny_run.model.name], suite, Options(maps=False))
        found.append(file.to_bytes(detector_of(store, run).fitted))
    assert found[0] == found[1]


def test_calibration_counts_no_repeat_no_fitted_prompt_and_no_evaluation_prompt():
    splits = ["fit", "calibration", "calibration", "calibration", "evaluation"]
    prompts = pd.DataFrame({"label": "benign", "split": splits, "digest": list("aabbc")})
    calibration = detecting.calibration_of(prompts, np.arange(5.0))
    assert (calibration["scores"].tolist(), calibration["spare"].tolist()) == ([2], [0])
