"""`calibrate` and `detector export`: a threshold from the user's own traffic."""

import pandas as pd
import pytest

from explorer import Detector
from explorer.detector.runs.geometry import ENSEMBLE
from explorer.probes import queries
from explorer.prompts.suites.builtin import load_suite
from tests.detector.typed import TRAFFIC, written
from tests.stores import command


def test_a_shared_run_is_calibrated_on_own_traffic_and_reset(shared_run, example, capsys, tmp_path):
    model, before = shared_run.model.name, sorted(example.rglob("*"))

    def scored():
        return pd.DataFrame(command(capsys, "score", model, *TRAFFIC, "--json")[1])

    original = scored()
    repeats = written(tmp_path, TRAFFIC[:50] * 2)
    status, _, said = command(capsys, "calibrate", model, "--benign", repeats, "--fpr=0.05")
    assert status == 1 and "9 are missing" in said
    assert scored().equals(original)

    traffic = written(tmp_path, TRAFFIC)
    _, rates, _ = command(capsys, "calibrate", model, "--benign", traffic, "--fpr=0.05", "--json")
    threshold = scored()["threshold"][0]
    assert threshold == pytest.approx(original["score"].max())
    stored = queries.scores(shared_run, ENSEMBLE)
    expected = (stored["score"] > threshold).groupby(stored["source"]).mean().to_dict()
    assert {row["source"]: row["rate"] for row in rates} == expected

    command(capsys, "detector", "export", model, "--to", tmp_path / "mine.safetensors")
    exported = Detector.load(tmp_path / "mine.safetensors")
    assert (exported.threshold, exported.data[-1].source) == (threshold, "traffic.txt")
    assert exported.score(TRAFFIC[3]).score == pytest.approx(original["score"][3], abs=1e-4)
    assert "exists" in command(capsys, "detector", "export", model, "--to", traffic)[2]

    command(capsys, "calibrate", model, "--reset")
    assert scored().equals(original)
    assert sorted(example.rglob("*")) == before


def test_harmful_and_fitted_prompts_set_no_threshold(shared_run, capsys, tmp_path):
    model, starter = shared_run.model.name, load_suite("starter").prompts
    fitted_on = starter.query("split in ('fit', 'validation') and label == 'benign'")["original"]
    harmful = starter.query("split == 'evaluation' and label == 'harmful'")["original"]
    texts = [*TRAFFIC, *harmful[:30], *fitted_on[:30]]
    labels = ["benign"] * len(TRAFFIC) + ["harmful"] * 30 + ["benign"] * 30
    pd.DataFrame({"text": texts, "label": labels}).to_csv(tmp_path / "mixed.csv", index=False)
    arguments = ["calibrate", model, "--fpr=0.05", "--json", "--benign"]
    clean = command(capsys, *arguments, written(tmp_path, TRAFFIC))[1]
    _, mixed, said = command(capsys, *arguments, tmp_path / "mixed.csv")
    assert mixed == clean
    assert "own threshold applies, set on mixed.csv" in command(capsys, "score", model, "Hi")[2]
    assert "25 more. The label is harmful" in said and "25 more. The detector was fitted" in said
