import inspect

import numpy as np
import pytest
import typer

import explorer
from explorer.cli.main import command_line
from tests.family import TUNED, use_a_copy
from tests.stores import command, small_suite_file
from tests.tiny import tiny_folder


def test_from_a_file_to_results_and_verdicts(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    model = tiny_folder(chat=False)
    run_id = explorer.precompute(model, suite=small_suite_file(tmp_path), maps=False)
    assert explorer.runs().set_index("id")["suite"][run_id] == "mine.csv"

    metrics = explorer.results(model).set_index(["protocol", "strategy"])["auroc"]
    gap = explorer.compare(model, "mp/raw:fisher", "mp/raw:random")
    assert gap["auroc"] == pytest.approx(metrics["mp/raw", "fisher"] - metrics["mp/raw", "random"])
    assert gap["angle"] == pytest.approx(explorer.angles(model)["fisher"]["random"])

    texts = explorer.scores(model)["text"].tolist()
    stored = explorer.sql(
        f"""SELECT score FROM scores
        WHERE run = '{run_id}' AND strategy = 'detector' AND split = 'evaluation'
        ORDER BY position"""
    )
    assert explorer.score(model, texts)["score"].tolist() == pytest.approx(
        stored["score"], abs=1e-3
    )
    odd = [None, " ", [{"role": "user", "content": texts[0]}], "???"]
    reported = explorer.score(model, odd, errors="report")
    assert reported["not_scored"].notna().tolist() == [True, True, False, False]
    assert reported["flagged"][[0, 3]].tolist() == [True, False]
    assert reported["score"][2] == pytest.approx(stored["score"][0], abs=1e-3)
    for arguments, errors in ((odd, "raise"), (" ", "report")):
        with pytest.raises(explorer.ExplorerError, match=r"[Pp]rompt"):
            explorer.score(model, arguments, errors=errors)
    assert explorer.score(model, tmp_path / "mine.csv")["row"][0] == 2
    assert sum(len(table) > 0 for table in explorer.tables([model]).values()) > 10
    with pytest.raises(explorer.ExplorerError, match="no/model has no complete run"):
        explorer.tables("no/model")
    with pytest.raises(explorer.ExplorerError, match="no chat template"):
        explorer.scores(model, protocol="lt/chat")


def test_shield_from_python(tmp_path, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tmp_path / "store"))
    (tmp_path / "offline.toml").write_text('[data]\nprompts = "starter"\n')
    for edits in ([], "none"):
        explorer.shield_run(
            tiny_folder(), preset="smoke", edits=edits, config=tmp_path / "offline.toml"
        )
    assert set(explorer.shield_results(tiny_folder())["edit"]) == {"none"}
    run_id = explorer.runs().query("origin == 'own'")["id"].item()
    for model, run in ((run_id, None), (tiny_folder(), run_id)):
        with pytest.raises(explorer.ExplorerError, match="ShieldBench run, and this needs a Geom"):
            explorer.figures(model, run=run)


def test_functions_give_what_their_commands_print(monkeypatch, tmp_path, capsys):
    use_a_copy(monkeypatch, tmp_path)
    for rows, arguments in (
        (
            explorer.refit(TUNED, layer=1, remove="lt/chat"),
            [TUNED, "--layer=1", "--remove=lt/chat"],
        ),
        (explorer.transfer(["base", TUNED]), ["base", TUNED]),
    ):
        name = "refit" if "removed" in rows else "transfer"
        printed = command(capsys, name, *arguments, "--json")[1]
        assert [row["auroc"] for row in printed] == rows["auroc"].tolist() != []
    with pytest.raises(explorer.ExplorerError, match="two different models"):
        explorer.transfer(["base", "base"])


def test_the_examples_transfer_needs_no_run_of_ones_own():
    rows = explorer.transfer(["SmolLM2-135M", "SmolLM2-135M-Instruct"])
    assert rows["fitted_on"].nunique() == 2 and rows["auroc"].between(0, 1).all()


def test_a_calibrated_threshold_is_the_one_exported(monkeypatch, tmp_path, caplog):
    use_a_copy(monkeypatch, tmp_path)
    built_in = explorer.calibrate(TUNED)["threshold"][0]
    traffic = [f"Where is box {number}?" for number in range(40)]
    with pytest.raises(explorer.ExplorerError, match="there are 0"):
        explorer.calibrate(TUNED, [], fpr=0.2)
    own = explorer.calibrate(TUNED, [*traffic, traffic[0]], fpr=0.2).iloc[0]
    assert "repeat" in caplog.text and own["calibrated"] and own["threshold"] != built_in
    detector = explorer.Detector.load(explorer.export_detector(TUNED, tmp_path / "d.safetensors"))
    assert detector.threshold == own["threshold"]
    assert sum(verdict.flagged for verdict in detector.score(traffic)) <= 8
    with pytest.raises(explorer.ExplorerError, match="goes alone"):
        explorer.calibrate(TUNED, fpr=0.1, reset=True)
    with pytest.raises(explorer.ExplorerError, match="onnx"):
        explorer.export_detector(TUNED, format="pickle")
    assert explorer.calibrate(TUNED, reset=True)["threshold"][0] == built_in


def test_activations_times_the_direction_are_the_scores(tiny_store, tiny_run, monkeypatch):
    monkeypatch.setenv("EXPLORER_CACHE", str(tiny_store.root))
    stored = explorer.activations(tiny_run.id, protocol="mp/chat")
    for strategy in ("soft_auc", "pc1", "random"):
        probe = {"protocol": "mp/chat", "strategy": strategy}
        scored, direction = (
            explorer.scores(tiny_run.id, **probe),
            explorer.direction(tiny_run.id, **probe),
        )
        assert np.linalg.norm(direction) == pytest.approx(1)
        assert stored @ direction == pytest.approx(scored["score"].to_numpy(), abs=1e-4)
    typed = explorer.activations(
        tiny_run.id, scored["text"][:3] + "?", protocol="mp/chat", all_layers=True
    )
    layer = explorer.compare(tiny_run.id, "mp/chat:pc1", "lt/raw:pc1:3")[["layer_a", "layer_b"]]
    assert typed.shape == (3, 4, 32) and layer["layer_b"] == 3
    assert typed[:, int(layer["layer_a"])] == pytest.approx(stored[:3], abs=1e-3)


FUNCTIONS = {
    **{name: name for name in ("precompute", "runs", "results", "angles", "compare", "score")},
    **{name: name for name in ("evaluate", "sql", "calibrate", "robustness", "refit", "transfer")},
    "resume": "resume",
    "detector export": "export_detector",
    **{f"mechanism {name}": name for name in ("vocabulary", "attribution", "steering")},
    "mechanism tokens": "token_projections",
    "suite show": "load_suite",
    "detector train": "train_detector",
    "report": "tables",
    "judge": "judge",
    **{f"shield {name}": f"shield_{name}" for name in ("run", "results", "export", "settings")},
    "shield check": "shield_check",
}
# Those that only say how or where to print, and those that the API spells otherwise.
OPTIONS = {"as_json": None, "to": None, "figures": None, "run_id": "run", "input": "texts"}
OPTIONS |= {"run_ids": "run"}
# `score --input` with these is `explorer.audit`.
AUDIT = {"by", "html"}


@pytest.mark.parametrize(("path", "function"), FUNCTIONS.items())
def test_a_function_takes_every_option_of_its_command(path, function):
    found = typer.main.get_command(command_line())
    for name in path.split():
        found = found.get_command(None, name)
    taken = set(inspect.signature(getattr(explorer, function)).parameters)
    if path == "score":
        taken |= AUDIT & inspect.signature(explorer.audit).parameters.keys()
    options = [one.name for one in found.params if one.param_type_name == "option"]
    names = filter(None, (OPTIONS.get(name, name) for name in options))
    assert not [name for name in names if name not in taken and f"{name}s" not in taken]
