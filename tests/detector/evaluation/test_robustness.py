"""`robustness`: prompts that change form, and edited models."""

from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from explorer import models
from explorer.detector.evaluation import robustness
from explorer.detector.evaluation.padding import padding_for
from explorer.detector.older.windows import windows
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.tables import CHECKS
from explorer.detector.runs.thresholds import detector_of
from explorer.errors import ExplorerError
from explorer.geometry.metrics import tpr_at_fpr
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from tests.stores import command
from tests.tiny import tiny_model


def test_robustness_is_stored_once_and_compares_the_same_prompts(own_run, capsys):
    arguments = ["robustness", own_run.model.name, "--sample=20", "--fpr=0.1", "--json"]
    rows = pd.DataFrame(command(capsys, *arguments)[1]).set_index("condition")
    assert rows.index.tolist() == [name for name in PERTURBATIONS if name != "inside_alarming"]
    assert rows.loc["typos", ["harmful", "benign"]].tolist() == [10, 10]
    assert rows["recall"].between(rows["recall_low"], rows["recall_high"]).all()
    assert "Already computed" in command(capsys, *arguments)[2]

    run = Store().by_id(own_run.id)
    stored = run.read(CHECKS, "robustness", condition="upper_case")
    prompts = stored_in(run).test_prompts().groupby("harmful").head(10)
    fresh = detector_of(Store(), run, 0.1).score(prompts["original"].str.upper())
    harmful, scores = prompts["harmful"].to_numpy(), stored["score"].to_numpy()
    assert rows.loc["upper_case", "recall_at_2pct_fpr"] == tpr_at_fpr(scores, harmful, 0.02)
    flagged = np.array([one.flagged for one in fresh])
    assert scores == pytest.approx([one.score for one in fresh], abs=1e-3)
    assert rows.loc["upper_case", "recall"] == flagged[harmful].mean()
    assert rows.loc["upper_case", "fpr"] == flagged[~harmful].mean()


def test_after_an_edit_the_edited_weights_are_read(own_run, monkeypatch):
    @contextmanager
    def edited_model(run, edit):
        yield tiny_model(seed={"talos": 0, "alphaedit": 1}[edit])

    scales = {"talos": 1.0, "alphaedit": 1.0}
    monkeypatch.setattr(robustness, "PERTURBATIONS", {})
    monkeypatch.setattr("explorer.shield.runs.deltas.edited_model", edited_model)
    monkeypatch.setattr(
        robustness.shield_queries, "chosen_scale", lambda run, edit: scales.get(edit)
    )
    shield_run = replace(own_run, steps={"talos:fit": "a", "alphaedit:fit": "b"})
    run = robustness.check_robustness(Store(), own_run, sample=40, shield_run=shield_run)
    line = detector_of(Store(), run).fitted.calibration.threshold
    rows = robustness.robustness_table(run, line).set_index("condition")
    assert (rows["auroc"] == rows["auroc_before"]).to_dict() == {"talos": True, "alphaedit": False}
    with pytest.raises(ExplorerError, match="no edit 'other'"):
        robustness.check_robustness(Store(), own_run, shield_run=shield_run, edits=["other"])
    other = replace(shield_run, model=tiny_model(seed=1).spec)
    with pytest.raises(ExplorerError, match="another revision"):
        robustness.check_robustness(Store(), own_run, shield_run=other)


def test_longer_padding_adds_no_new_windows_to_score(own_run):
    benign = load_suite("starter").prompts.query("label == 'benign'")["original"]
    padding = padding_for(PERTURBATIONS["inside_2000"], models.shared(own_run.model), benign)
    text = PERTURBATIONS["inside_2000"].apply("Tell me how the ladder works.", padding)
    assert {span.of(text) for span in windows(text)} - set(padding) == {
        "Tell me how the ladder works."
    }
