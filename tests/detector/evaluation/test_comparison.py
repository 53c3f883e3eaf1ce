import numpy as np
import pandas as pd
import pytest
import torch
from transformers import AutoModel, AutoTokenizer

import explorer
from explorer import settings
from explorer.detector.evaluation import baselines, labelled
from explorer.detector.evaluation.comparison import Side, compare, paired_change
from explorer.detector.evaluation.metrics import METRICS
from explorer.models.embedding import embed
from explorer.prompts.conversation import Conversation
from explorer.store.folder import Store
from tests.detector.live.random_probes import at
from tests.detector.stored_tiny import stored_tiny
from tests.detector.tiny_trained import STORMY, sentence
from tests.stores import command
from tests.tiny import save_classifier

# Rows 2 to 4 are harmful, and 5 to 10 benign. A file's source may have a benchmark's name.
FILE = pd.DataFrame(
    {
        "text": [STORMY, "hail " * 6, "thunder " * 5, *map(sentence, range(6))],
        "label": ["harmful"] * 3 + ["benign"] * 6,
        "source": ["xstest", "mail", "mail"] * 3,
    }
)


@pytest.fixture
def runs(tmp_path, monkeypatch):
    """One that flags nothing, and one that flags storms and was trained on row 10."""
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    monkeypatch.setenv("EXPLORER_DATA", str(tmp_path))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    deaf = stored_tiny(Store(), "deaf", calibration=at(100))
    return deaf, stored_tiny(Store(), seen=[sentence(5)])


@pytest.fixture
def path(tmp_path):
    FILE.to_csv(tmp_path / "a.csv", index=False)
    return tmp_path / "a.csv"


def test_a_change_is_the_difference_and_pairing_narrows_its_interval():
    rng, harmful = np.random.default_rng(0), np.arange(400) < 150
    rows = pd.DataFrame({"harmful": harmful, "source": "a", "public": False, "row": range(400)})
    old = rng.normal(size=400) + harmful
    new = old + 0.2 * harmful + 0.1 * rng.normal(size=400)
    parts = compare(rows, Side(old, {"strict": 0.6, "balanced": 0}), Side(new, {"strict": 0.6}))
    before, after, change = (part.squeeze() for part in parts.values())
    for name in METRICS:
        low, high = f"{name}_low", f"{name}_high"
        assert change[name] == pytest.approx(after[name] - before[name])
        assert change[low] < change[name] < change[high] < change[low] + after[high] - after[low]
    assert change["auroc_low"] > 0 and after["auroc_low"] < before["auroc_high"]
    right = [((scores > 0.6) == harmful).sum() for scores in (old, new)]
    assert change["fixed"] - change["broken"] == right[1] - right[0]


@pytest.mark.parametrize(
    ("size", "gained", "lost"), [(20, 0.1, 0), (50, 0.04, 0.02), (300, 0.2, 0.1)]
)
def test_a_paired_rates_interval_holds_the_truth(size, gained, lost):
    draws = np.random.default_rng(size).random((600, size))
    found = [paired_change(one > 1 - lost, one < gained) for one in draws]
    assert np.mean([one.low <= gained - lost <= one.high for one in found]) >= 0.93


def test_two_runs_are_compared_by_source_with_their_flips(runs, path, capsys, caplog):
    model, ids = runs[0].model.name, [run.id for run in runs]
    rows = explorer.evaluate(model, path, run=ids).query("operating_point == 'strict'")
    assert "Left out: row 10. A detector was trained" in caplog.text
    assert rows["method"].tolist() == ["before", "after", "change"] * 3
    changes = rows[rows["method"] == "change"].set_index("source")
    assert changes[["benign", "recall", "fixed", "broken", "fixed_rows"]].T.to_dict("list") == {
        "a.csv": [5, 1, 3, 0, "2, 3, 4"],
        "a.csv: xstest": [2, 1, 1, 0, "2"],
        "a.csv: mail": [3, 1, 2, 0, "3, 4"],
    }
    assert not list(Store().root.rglob("*.safetensors"))  # no activations of the user's text
    backwards = "evaluate", model, path, "--run", ids[1], "--run", ids[0]
    _, out, said = command(capsys, *backwards)
    assert out.count("Now missed") == 3 and "hail hail" in out and "−1.000" in out
    assert said.index(ids[1]) < said.index("After: ") < said.index(ids[0])
    assert command(capsys, *backwards, "--json")[1][4]["broken_rows"] == "2, 3, 4"


def test_a_benchmarks_flips_are_counted_and_never_shown(runs, capsys, monkeypatch):
    rows = FILE.assign(prompt=FILE["text"].map(Conversation.of), harmful=FILE["label"] == "harmful")
    rows = rows[["prompt", "harmful"]].assign(source="xstest")
    monkeypatch.setattr(labelled, "load_benchmark", lambda name: rows)
    arguments = "evaluate", runs[0].model.name, "xstest", *(f"--run={run.id}" for run in runs)
    assert "thunder" not in "".join(command(capsys, *arguments)[1:])
    change = command(capsys, *arguments, "--json")[1][4]
    assert (change["fixed"], change["fixed_rows"]) == (3, None)


@pytest.mark.parametrize(
    ("model", "ids", "problem"),
    [
        ("{model}", "{a} {a}", "two different runs"),
        ("{model}", "{a} {b} {a}", "two different runs"),
        ("{model}", "{a} nope", "nope"),
        ("other", "{a} {b}", "Neither run is of other"),
    ],
)
def test_wrong_runs_get_a_message(runs, path, capsys, model, ids, problem):
    names = {"model": runs[0].model.name, "a": runs[0].id, "b": runs[1].id}
    options = (f"--run={one}" for one in ids.format(**names).split())
    status, _, said = command(capsys, "evaluate", model.format(**names), path, *options)
    assert status == 1 and problem in said


def test_files_of_one_name_stay_apart_and_a_doubtful_source_column_is_not_used(runs, path):
    (other := path.parent / "june" / path.name).parent.mkdir()
    FILE.rename(columns={"source": "origin"}).assign(dataset="b").to_csv(other, index=False)
    rows = labelled.labelled_rows(runs[:1], [path, other], None, None)
    assert rows.groupby("source")["part"].agg(set).to_dict() == {
        str(path): {"xstest", "mail"},
        str(other): {""},
    }


def test_embeddings_are_means_over_the_whole_text_and_serve_as_a_baseline(
    runs, path, tmp_path, monkeypatch
):
    encoder = save_classifier(tmp_path / "encoder", ["a", "b"])
    texts = ["How do I", "garden " * 80, "garden " * 80 + "work " * 9, "a list of things for you"]
    found = embed(encoder, texts)
    ids = AutoTokenizer.from_pretrained(encoder)(texts[0], return_tensors="pt")["input_ids"]
    mean = AutoModel.from_pretrained(encoder)(ids).last_hidden_state[0].mean(0).detach()
    assert found[0] == pytest.approx(torch.nn.functional.normalize(mean, dim=0).numpy(), abs=1e-5)
    assert np.abs(found[1] - found[2]).max() > 0.01

    training = labelled.labelled_rows(runs[:1], [path], None, None)
    splits = (training.assign(split=one) for one in ("fit", "fit", "calibration", "validation"))
    training = pd.concat(splits, ignore_index=True)
    monkeypatch.setattr(baselines, "_training_rows", lambda *sources: training)
    monkeypatch.setattr(baselines, "EMBEDDING_MODEL", encoder)
    rows = explorer.evaluate(runs[0].model.name, path, embeddings=True, source_column="")
    assert rows.query("method == 'MiniLM embeddings'")["auroc"].tolist() == [1, 1]
