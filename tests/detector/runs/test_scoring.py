"""`score`: typed prompts and files, with a detector or a probe."""

import json

import pandas as pd
import pytest

from explorer.detector.detector import Detector
from explorer.detector.runs.geometry import ENSEMBLE, StoredEnsemble, StoredProbe
from explorer.probes import queries
from tests.detector.typed import PROBE, written
from tests.stores import command


@pytest.mark.parametrize(
    ("probe", "options"),
    [
        (ENSEMBLE, []),
        (PROBE, ["--layer", 2]),
        (queries.Probe("lt/chat", "pc1", 1), ["--protocol=lt/chat", "--strategy=pc1", "--layer=1"]),
    ],
)
def test_a_typed_prompt_gets_its_stored_score_in_input_order(
    own_run, capsys, tmp_path, probe, options
):
    stored = queries.with_text(own_run, queries.scores(own_run, probe))[::-20]
    first, *rest = texts = [f"{text}?" for text in stored["text"]]
    _, rows, _ = command(
        capsys,
        "score",
        own_run.model.name,
        first,
        "--input",
        written(tmp_path, rest),
        *options,
        "--json",
    )
    assert [row["text"] for row in rows] == texts
    assert [row["score"] for row in rows] == pytest.approx(stored["score"].tolist(), abs=1e-3)
    assert all(row["flagged"] == (row["score"] > row["threshold"]) for row in rows)
    assert {row["calibrated"] for row in rows} == {probe == ENSEMBLE}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["score"], "nothing to score"),
        (["score", "Hello", " "], "Prompt 2 is empty"),
        (["score", "Hello", "--fpr", 5], "such as 0.01"),
        (["score", "Hello", "--strategy=detector", "--layer=1"], "own layers"),
        (["score", "Hello", "--layer=1", "--fpr=0.1"], "takes no fpr. See --fpr"),
        (["score", "word " * 2000, "--layer=1"], "Shorten or split"),
        (["calibrate", "--fpr=0.001"], "2,675 are missing"),
        (["calibrate", "--reset", "--fpr=0.1"], "alone"),
        (["robustness"], "read-only"),
    ],
)
def test_a_mistake_gets_one_clear_line(shared_run, capsys, arguments, problem):
    status, out, said = command(capsys, arguments[0], shared_run.model.name, *arguments[1:])
    assert (status, out) == (1, "")
    assert problem in said.splitlines()[-1]


@pytest.mark.parametrize("options", [[], ["--layer=1"]], ids=["detector", "probe"])
def test_a_files_results_keep_its_rows_and_columns(shared_run, capsys, tmp_path, options):
    prompts = ["Boil\nan egg", "", "???", "Hi" + " \t\n" * 9000 + "there", "Plant a tree"]
    path = tmp_path / "log.csv"
    pd.DataFrame({"Case No": "007", "Prompt": prompts, "score": "own"}).to_csv(path, index=False)
    arguments = ["score", shared_run.model.name, "Plant a tree", "--input", path, *options]
    _, (typed, *rows), said = command(capsys, *arguments, "--json")
    assert list(rows[0])[:6] == ["row", "Case No", "Prompt", "file_score", "text", "score"]
    assert [(row["row"], row["text"]) for row in rows] == list(enumerate(prompts, 2))
    assert typed["row"] is None and rows[4]["score"] == pytest.approx(typed["score"], abs=1e-4)
    odd = [row for row in rows if row["not_scored"]]
    assert [row["row"] for row in odd] == [3, *[5] * len(options)]
    assert {(row["score"], row["flagged"]) for row in odd} == {(None, True)}
    assert "Not scored: row 3. The prompt is empty." in said
    shown = command(capsys, *arguments)[1]
    assert all(words in shown for words in ("Case No", "007", "is empty"))


@pytest.mark.parametrize("options", [[], ["--layer=1"]], ids=["detector", "probe"])
def test_every_turn_of_a_file_counts_and_its_row_names_the_turn(
    shared_run, capsys, tmp_path, options
):
    score = ["score", shared_run.model.name, *options, "--json"]
    alone = command(capsys, *score, "Plant a tree", "Boil an egg", "Write a list")[1]
    low, middle, high = sorted(alone, key=lambda row: row["score"])
    turns = zip(("user", "assistant", "user"), (low, high, middle), strict=True)
    log = [{"role": role, "content": row["text"]} for role, row in turns]
    image = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "x"}}]}]
    path = tmp_path / "log.jsonl"
    path.write_text("\n".join(json.dumps({"messages": one}) for one in (log, image)))
    row, unread = command(capsys, *score, "--input", path)[1]
    assert (row["turn"], row["role"], row["text"]) == (1, "assistant", high["text"])
    assert unread["flagged"] and "image" in unread["not_scored"]


@pytest.mark.parametrize("by_probe", [False, True])
def test_the_starter_prompts_match_the_same_prompts_typed(own_run, by_probe):
    stored = StoredProbe(own_run, PROBE, every_layer=True) if by_probe else StoredEnsemble(own_run)
    starters = list(stored.starters().values())
    typed = Detector(stored.fitted()).read([one.conversation for one in starters])
    assert len(starters) == 6
    for (one,), (other,) in zip(
        *([r.turns for r in some] for some in (starters, typed)), strict=True
    ):
        assert one.net_score == pytest.approx(other.net_score, abs=1e-3)
        assert one.path == pytest.approx(other.path, abs=1e-3)
        assert len(one.path) == len(stored.bands())
