import io
import json
from dataclasses import replace

import pytest

import explorer
from explorer.probes.maps import embedding as maps
from explorer.store.runs import write_manifest
from tests.stores import command, copy_of


@pytest.fixture
def store(tiny_store, tiny_run, tmp_path, monkeypatch):
    copy = copy_of(tiny_store, tmp_path / "store")
    monkeypatch.setenv("EXPLORER_CACHE", str(copy.root))
    return copy


@pytest.fixture
def model(store, tiny_run):
    return tiny_run.model.name


def test_json_has_the_promised_fields(capsys, model):
    _, runs, _ = command(capsys, "runs", "--json")
    assert (model, "starter") in [(row["model"], row["suite"]) for row in runs]
    _, rows, _ = command(capsys, "results", model, "--json")
    assert {"protocol", "strategy", "layer", "auroc", "tpr_at_1pct_fpr"} <= rows[0].keys()
    assert {row["strategy"]: row["layer"] for row in rows}["perplexity"] is None
    _, every, _ = command(
        capsys, "results", model, "--all-layers", "--protocol", "lt/chat", "--json"
    )
    assert [row["layer"] for row in every if row["strategy"] == "fisher"] == [0, 1, 2, 3]
    _, prompts, _ = command(capsys, "suite", "show", "starter", "--json")
    assert {"text", "label", "source", "split"} <= prompts[0].keys()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("results no/model", "has no complete run"),
        ("results {model} --suite paper", "--suite paper"),
        ("results {model} --protocol nope", "is no protocol"),
        ("angles {model} --layer 99", "layers 0 to 3"),
        ("angles {model} --across rooms", "Angles go across"),
        ("compare {model} mp/raw lt/raw", "protocol:strategy"),
        ("refit {model} --layer -1", "layers 0 to 3"),
        ("map {model} --layer " + "9" * 45, "layers 0 to 3"),
        ("refit {model} --layer " + "9" * 45, "layers 0 to 3"),
        ("transfer {model} {model}", "two different models"),
        ("precompute {model} --suite nope", "There is no suite"),
        ("precompute {model} --suite starter --variant odd", "The variant must be"),
        ("precompute {model} --suite starter --dtype float16", "The dtype must be"),
        ("import nowhere.zip", "no file or folder"),
        ("delete 123", "No run has the id"),
        ("results ~no-such-user/model", "has no complete run"),
        ("results " + "x" * 300, "has no complete run"),
        ("precompute ~no-such-user/a/model --suite starter", "neither a folder nor a model"),
        ("results", "Missing argument"),
    ],
)
def test_a_mistake_gives_one_line_and_a_status(capsys, model, arguments, message):
    status, out, err = command(capsys, *arguments.format(model=model).split())
    assert (status > 0, out) == (True, "")
    assert err.splitlines()[-1].startswith("Error: ")
    assert message in err.splitlines()[-1]


def test_a_refit_on_demand_is_stored_once(capsys, model):
    arguments = (
        "refit",
        model,
        "--protocol",
        "lt/raw",
        "--layer",
        1,
        "--remove",
        "mp/chat",
        "--json",
    )
    (_, first, doing), (_, second, again) = (command(capsys, *arguments) for _ in range(2))
    assert (len(first), first) == (5, second)
    assert ("refitting" in doing, again) == (True, "")


def test_export_delete_and_import(capsys, store, model, tiny_run, tmp_path, monkeypatch):
    _, before, _ = command(capsys, "results", model, "--json")
    assert command(capsys, "export", tiny_run.id, "--to", tmp_path / "run.zip")[0] == 0
    for answer, remains in (("n\n", True), ("y\n", False)):
        monkeypatch.setattr("sys.stdin", io.StringIO(answer))
        command(capsys, "delete", tiny_run.id)
        assert (store.root / "runs" / f"{tiny_run.id}.json").exists() == remains
    assert command(capsys, "import", tmp_path / "run.zip")[0] == 0
    assert command(capsys, "results", model, "--json")[1] == before


def test_text_cannot_command_the_terminal(capsys):
    assert command(capsys, "sql", "SELECT 1 / 0 AS endless", "--json")[1] == [{"endless": None}]
    _, out, _ = command(capsys, "sql", "SELECT chr(27) || '[2J [bold]x' AS text")
    assert r"\x1b[2J [bold]x" in out


def test_a_chat_template_in_another_encoding_is_named(capsys, model, tmp_path):
    (tmp_path / "chat.jinja").write_text("{{ messages }}", encoding="utf-16")
    options = ("--suite", "starter", "--chat-template", tmp_path / "chat.jinja")
    assert "chat.jinja is not UTF-8" in command(capsys, "precompute", model, *options)[2]


def test_prune_frees_the_activations_of_an_unfinished_run(capsys, store, model, tiny_run):
    store.by_id(tiny_run.id).files()[-1].unlink()
    assert command(capsys, "prune", model)[0] == 0
    assert not (store.root / "activations" / tiny_run.model.key).exists()


def test_a_short_name_that_two_models_share_is_refused(capsys, store, tiny_run):
    def add(run_id, name):
        model = replace(tiny_run.model, name=name)
        write_manifest(replace(tiny_run, id=run_id, root=store.root, model=model))

    add("a", "one/final")
    add("b", "other/final")
    assert "could be one/final or other/final" in command(capsys, "results", "final")[2]
    assert "own run a)" in command(capsys, "results", "one/final")[2]
    add("c", "final")
    assert "own run c)" in command(capsys, "results", "final")[2]


def test_a_layer_that_was_mapped_twice_prints_each_point_once(capsys, store, model, monkeypatch):
    monkeypatch.setitem(maps.MAP_METHODS, "umap", maps.pca_map)
    _, once, _ = command(capsys, "map", model, "--json")
    command(capsys, "precompute", model, "--suite", "starter")
    assert command(capsys, "map", model, "--json")[1] == once != []


def test_the_version_is_printed_and_recorded_in_a_new_run(tiny_run, capsys):
    assert command(capsys, "--version")[:2] == (0, f"harm-explorer {explorer.__version__}\n")
    assert json.loads(tiny_run.manifest.read_text())["version"] == explorer.__version__
