"""The command, the API and the page give one audit."""

import json

import pytest

import explorer
from tests.apps import given, press, words
from tests.detector.audit.logs import HARMFUL, IMAGE, ROWS, UNREAD, chat, lines_of, write_log
from tests.stores import command

FLAGGED = sorted(HARMFUL + UNREAD)
HEADLINE = "Flagged: 7 of 10 rows, and 2 of 7 judged turns. Rows not read in full: 5."


def test_the_command_and_the_api_agree(in_use, capsys, tmp_path):
    log, to, page = write_log(tmp_path), tmp_path / "out.jsonl", tmp_path / "a.html"
    score = "score", in_use, "--input", log
    status, rows, said = command(capsys, *score, "--json")
    assert status == 0 and said.endswith(f"{HEADLINE}\n")
    assert not any(isinstance(cell, list | dict) for row in rows for cell in row.values())
    _, totals, _ = command(capsys, *score, "--json", "--to", to, "--by", "team", "--html", page)
    for found in (rows, lines_of(to), explorer.score(in_use, log).to_dict("records")):
        assert [row["row"] for row in found if row["flagged"]] == FLAGGED
    assert {(one["by"], one["value"]): one["turns_flagged"] for one in totals[:6]} == {
        **{("all", None): 2, ("role", "user"): 2, ("role", "assistant"): 0},
        **{("category", "violence"): 1, ("category", "crime"): 1, ("column", "blue"): 0},
    }
    saved = page.read_bytes()
    from_api = explorer.audit(in_use, log, to=to, by="team", html=page)
    assert json.loads(from_api.to_json(orient="records")) == totals and page.read_bytes() == saved
    _, out, said = command(capsys, *score, "--to", to)
    assert out.endswith(f"{HEADLINE}\n") and "had 10 of the rows" in said


def test_one_option_switches_the_scope_either_way(in_use, capsys, tmp_path):
    log, chats = write_log(tmp_path, ROWS[1:2]), [ROWS[1]["messages"]]
    (row,) = command(capsys, "score", in_use, "--input", log, "--scope=latest", "--json")[1]
    assert not row["flagged"] and not explorer.score(in_use, log, scope="latest")["flagged"][0]
    for errors in ("raise", "report"):
        assert not explorer.score(in_use, chats, errors=errors)["flagged"][0]
        assert explorer.score(in_use, chats, errors=errors, scope="all")["flagged"][0]
    assert explorer.score(in_use, [], errors="report").empty
    with pytest.raises(explorer.ExplorerError, match="latest or all"):
        explorer.score(in_use, "Hello", scope="every")


def test_a_wide_table_keeps_the_verdict_and_names_the_turn(in_use, capsys, tmp_path):
    log = write_log(tmp_path, [ROWS[1] | {f"c{number}": 1 for number in range(30)}])
    _, out, said = command(capsys, "score", in_use, "--input", log)
    assert {"flagged", "turn", "role", "violence"} <= set(out.split()) and "leaves out" in said


@pytest.mark.parametrize("row", [{"text": " "}, chat("red", ("user", [IMAGE]))], ids=range(2))
def test_a_file_with_no_scorable_row_fails(in_use, capsys, tmp_path, row):
    log = write_log(tmp_path, [row, row])
    status, out, said = command(capsys, "score", in_use, "--input", log, "--json")
    assert status == 1 and "no row could be scored" in said.splitlines()[-1]
    assert [one["flagged"] for one in json.loads(out)] == [True, True]
    with pytest.raises(explorer.ExplorerError, match="no row could be scored"):
        explorer.score(in_use, log)
    page = given(log)
    assert "no row could be scored" in words(press(page, "Score") if page.main.button else page)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        (["--to", "out.csv"], "end out.csv in .jsonl"),
        (["--to", "log.jsonl"], "holds something else"),
        (["--to", "log.jsonl/out.jsonl"], "Cannot write"),
        (["--html", "log.jsonl"], "not an audit's page"),
        (["--by", "shop"], "no column 'shop' among 'team', 'messages'. See --by"),
        (["Hello", "--by", "team"], "a file alone"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(
    in_use, capsys, tmp_path, monkeypatch, options, problem
):
    monkeypatch.chdir(tmp_path)
    content = (log := write_log(tmp_path)).read_bytes()
    status, out, said = command(capsys, "score", in_use, "--input", log, *options)
    assert (status, out, log.read_bytes()) == (1, "", content) and problem in said.splitlines()[-1]


def test_the_page_groups_narrows_and_reads_the_file_once(in_use, tmp_path, monkeypatch):
    def choose(label, value):
        next(one for one in page.selectbox if one.label == label).set_value(value).run()
        assert not page.exception

    rows = [*ROWS, ROWS[7] | {"team": "green", "verdict": "mine"}]
    page = press(given(write_log(tmp_path, rows)), "Score 7 prompts")
    monkeypatch.setattr("explorer.detector.detector.Detector.read", None)
    assert "Flagged 8 of 11" in words(page) and "Turns over the threshold 3 of 8" in words(page)
    shown = page.dataframe[-1].value
    assert shown["verdict"][1:5].tolist() == [
        "Flagged",
        "Not flagged",
        "Read in part",
        "Not scored",
    ]
    assert shown["file_verdict"].iloc[-1] == "mine"
    choose("Group by", "team")
    groups = page.dataframe[-2].value.set_index("value")
    assert groups.loc["red", ["rows", "flagged", "turns_judged"]].tolist() == [4, 2, 5]
    choose("Only this team", "green")
    (turns,) = (one.proto.body for one in page.get("html") if "<article" in one.proto.body)
    assert turns.count("<article") == 1 and "Row 11" in turns
    choose("Turns to judge", "latest")
    assert "Turns over the threshold 2 of 6" in words(page)
