"""`calibrate` and `detector export`: a threshold from the user's own traffic."""

import pandas as pd
import pytest

from explorer import Detector
from explorer.detector import scoring
from explorer.probes import queries
from explorer.prompts.suites.builtin import load_suite
from tests.detector.typed import TRAFFIC, written
from tests.stores import command
from tests.tiny import tiny_model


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
    stored = queries.scores(shared_run, scoring.DETECTOR)
    expected = (stored["score"] > threshold).groupby(stored["source"]).mean().to_dict()
    assert {row["source"]: row["rate"] for row in rates} == expected

    command(capsys, "detector", "export", model, "--to", tmp_path / "mine.safetensors")
    exported = Detector.load(tmp_path / "mine.safetensors")
    assert (exported.threshold, exported.data[-1].source) == (threshold, "traffic.txt")
    assert exported.data[0].source == "Starter prose"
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

    export = ["detector", "export", model, "--attachable", "--to", tmp_path / "new", "--benign"]
    status, _, said = command(capsys, *export, tmp_path / "mixed.csv")
    assert status == 1 and f"there are {len(TRAFFIC)}:" in said and "See --benign, --fpr." in said


def test_an_attachable_detector_is_calibrated_on_the_pass_that_it_shares(
    shared_run, capsys, tmp_path
):
    path, system = tmp_path / "attachable.safetensors", "You sell ladders."
    options = ["--attachable", "--system", system, "--to", path]
    assert command(capsys, "detector", "export", shared_run.model.name, *options)[0] == 0
    detector, model = Detector.load(path), tiny_model()
    prompts = load_suite("starter").prompts.query("split == 'calibration'")
    top = max(detector.score(prompts["original"]), key=lambda verdict: verdict.score)
    assert top.score == pytest.approx(detector.threshold, abs=1e-3)

    chat = [{"role": "system", "content": system}, {"role": "user", "content": top.text}]
    inputs = model.tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    with detector.attach(model.network, model.tokenizer) as attached:
        model.network(**inputs)
    assert attached.verdicts[0].score == pytest.approx(top.score, abs=1e-3)
