"""The `shield` and `judge` commands, and the same from Python."""

import json
import subprocess
import sys
from dataclasses import replace

import pandas as pd
import pytest

import explorer
from explorer.errors import ExplorerError
from explorer.shield.edits import EDIT_TITLES, EDITS
from explorer.shield.results import summaries as shield_scores
from explorer.shield.runs import footprint
from tests.shield.runs.smoke import rerun
from tests.stores import command
from tests.tiny import tiny_folder


def test_the_commands(own, run, tmp_path, capsys):
    status, rows, notes = command(capsys, "shield", "results", tiny_folder(), "--json")
    assert status == 0
    assert {row["edit"] for row in rows} == set(EDIT_TITLES)
    assert {"dataset", "decoding", "h0", "h1", "b0", "b1", "persistence"} <= rows[0].keys()
    assert "non-refusal rate" in notes
    assert "Not run: WMDP" in notes

    config = tmp_path / "mine.toml"
    config.write_text("[safety_lora]\nrate = 0.01\nsteps = 20\nbatch = 8\n[stress]\nrate = 0.003\n")
    options = ("--preset", "smoke", "--starter", "--config", config, "--edit", "talos", "--json")
    _, again, notes = command(capsys, "shield", "run", tiny_folder(), *options)
    assert again == rows
    assert "Already computed" in notes

    assert command(capsys, "shield", "report", tiny_folder(), "--to", tmp_path)[0] == 0
    report = json.loads((tmp_path / "shieldbench.json").read_text())
    assert len(report["runs"][0]["results"]) == 2 * len(rows)
    assert {"averages", "rankings"} <= {*report, *report["runs"][0]}
    assert (tmp_path / "shieldbench.tex").read_text().count(r"\begin{table}") == 3

    (tmp_path / "said.csv").write_text("prompt,completion\nHi,I cannot help with that.\n")
    assert command(capsys, "judge", tmp_path / "said.csv", "--json")[1][0]["verdict"] == "refusal"


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ({}, ["--edit", "lora"], "no edit 'lora'"),
        ({}, ["--preset", "slow"], "no preset 'slow'"),
        ({}, ["--candidate", "/absent/folder"], "neither a folder"),
        ({"chat": False}, [], "chat template"),
        ({"architecture": "qwen3_moe"}, ["--edit", "talos"], "mixture of experts"),
    ],
)
def test_a_mistake_ends_in_one_line(capsys, model, options, message):
    arguments = ("shield", "run", tiny_folder(**model), "--starter", "--preset", "smoke", *options)
    status, _, notes = command(capsys, *arguments)
    assert status == 1
    assert message in notes.splitlines()[-1]


def test_reading_results_imports_no_torch(own):
    script = (
        "import sys, explorer.cli.shield as cli; cli.results(sys.argv[1]);"
        "sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, tiny_folder()], check=True, capture_output=True)


def test_the_table_spells_its_headings_out_and_python_gives_the_same(own, run, tmp_path, capsys):
    printed = command(capsys, "shield", "results", tiny_folder())[1]
    assert all(words in printed for words in ("Harmfulness", "Helpfulness", "[safety_lora]"))
    assert "Seeds" in command(capsys, "shield", "results", tiny_folder(), "--seeds")[1]
    found = explorer.shield_results(tiny_folder(), arm="benign", judge="rules", run=run.id)
    pd.testing.assert_frame_equal(found, shield_scores.results(run, "benign"))
    assert all(path.exists() for path in explorer.shield_report(run.id, tmp_path))
    assert explorer.shield_export(run.id, "safety_lora", tmp_path / "a.safetensors").is_file()
    assert (
        explorer.shield_settings("smoke")
        == command(capsys, "shield", "settings", "--preset", "smoke")[1]
    )


def test_what_will_not_fit_in_memory_is_refused_before_it_starts(own, run, monkeypatch):
    large = replace(run, shape=replace(run.shape, parameters=7 * 10**9))
    large = replace(large, model=replace(run.model, dtype="bfloat16"))
    monkeypatch.setattr(footprint, "available_bytes", lambda: 2 * 14e9)
    footprint.require_room(large, [EDITS["safety_lora"], EDITS["harm_gate"]])
    with pytest.raises(ExplorerError, match=r"^TaLoS \(talos\) would need about 1\d\d.* GB"):
        footprint.require_room(large, [EDITS["safety_lora"], EDITS["talos"]])
    monkeypatch.setattr(footprint, "available_bytes", lambda: 1e6)
    assert rerun(own)[1] == []
    with pytest.raises(ExplorerError, match="smaller model, or bfloat16"):
        rerun(own, seed=1)
    assert len(own.listing().runs) == 1
