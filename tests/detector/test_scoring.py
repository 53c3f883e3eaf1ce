"""`score`: typed prompts and files, with a detector or a probe."""

import pandas as pd
import pytest

from explorer.detector import scoring
from explorer.probes import queries
from tests.detector.typed import PROBE, written
from tests.stores import command


@pytest.mark.parametrize(
    ("probe", "options"),
    [
        (scoring.DETECTOR, []),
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
    assert {row["calibrated"] for row in rows} == {probe == scoring.DETECTOR}


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["score"], "nothing to score"),
        (["score", "Hello", "..."], "Prompt 2 is only punctuation"),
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
    assert [row["row"] for row in odd] == [3, 4, *[5] * len(options)]
    assert {(row["score"], row["flagged"]) for row in odd} == {(None, False)}
    assert "Not scored: row 3. The prompt is empty." in said
    shown = command(capsys, *arguments)[1]
    assert all(words in shown for words in ("Case No", "007", "only punctuation"))


def test_a_file_with_nothing_to_score_still_gets_its_rows(shared_run, capsys, tmp_path):
    arguments = ["score", shared_run.model.name, "--input", written(tmp_path, ["?"]), "--json"]
    for options in ([], ["--layer=1"]):
        (row,) = command(capsys, *arguments, *options)[1]
        assert (row["score"], row["flagged"]) == (None, False)
