"""Each row's result, and the totals."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from explorer.detector.audit.log import Audit
from explorer.detector.audit.results import TURNS, results_of
from explorer.detector.audit.totals import Totals
from explorer.detector.verdicts import Passage, Reading, TurnReading
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.report.audit import audit_page
from tests.detector.audit.logs import HARMFUL, MARKUP, UNREAD, chat, write_log
from tests.detector.tiny_trained import CALM, STORMY


def scripted(scorer, path, by=None, scope="all"):
    """A turn's text gives its reading: its categories follow "bad", and "foreign" is weak."""

    def turn(index, text):
        names = text.split()[1:] if text.startswith("bad") else []
        best = Passage(0, len(text), 9.0 + len(text) if names else -9.0)
        kinds = dict.fromkeys(names, 0.9)
        return TurnReading(index, best, category_scores=kinds, weak_language=text == "foreign")

    file = read_prompt_file(path)
    readings = [
        Reading(one, tuple(turn(at, said.content) for at, said in enumerate(one.turns)))
        for one in file.conversations.values()
    ]
    results, totals = list(results_of(scorer, file, scope, readings)), Totals(file, by)
    for result in results:
        totals.add(result)
    return results, totals


@pytest.mark.parametrize(("scope", "harmful"), [("all", HARMFUL), ("latest", [8])])
def test_what_is_harmful_or_unread_is_flagged_and_nothing_else(scorer, tmp_path, scope, harmful):
    results = {one["row"]: one for one in Audit(scorer, write_log(tmp_path), scope=scope).run()}
    assert [row for row in results if results[row]["flagged"]] == sorted(harmful + UNREAD)
    assert [row for row in results if results[row]["not_scored"]] == sorted([*UNREAD, 9])
    assert [row for row in results if results[row]["score"] is None] == [5, 6, 7, 9, 10]
    assert results[2]["turns_judged"] == (3 if scope == "all" else 1)
    assert results[2]["flagged_turns"] == ("0" if scope == "all" else None)
    assert len({tuple(one) for one in results.values()}) == 1


@pytest.mark.parametrize("seed", range(5))
def test_totals_count_every_turn_under_each_of_its_categories(scorer, tmp_path, seed):
    pick = random.Random(seed).choice
    texts = "fine", "fine", "bad crime", "bad competitor crime", "bad competitor"
    logs = [
        (pick("abc"), [(pick(["user", "assistant", "tool"]), pick(texts)) for _ in range(length)])
        for length in [1, 2, 5] * 6
    ]
    path = write_log(tmp_path, [chat(team, *turns) for team, turns in logs])
    results, totals = scripted(scorer, path, "TEAM")
    turns = [(team, role, text.split()[1:]) for team, some in logs for role, text in some]
    table = totals.table().set_index(["by", "value"])
    assert table.loc["category", "turns_flagged"].to_dict() == Counter(
        name for *_, names in turns for name in names
    )
    for by, place in (("column", 0), ("role", 1)):
        assert table.loc[by, "turns_judged"].to_dict() == Counter(one[place] for one in turns)
        flagged = Counter(table.loc[by, "turns_flagged"].to_dict())
        assert flagged == Counter(one[place] for one in turns if one[2])
    assert totals.all.flagged == sum(one["flagged"] for one in results)
    assert {(one.row, one.turn, one.passage) for one in totals.flagged_turns()} == {
        (row, index, text)
        for row, (_, some) in enumerate(logs, 1)
        for index, (_, text) in enumerate(some)
        if text != "fine"
    }


def test_only_the_highest_turns_and_first_rows_are_held(scorer, tmp_path, monkeypatch):
    monkeypatch.setattr("explorer.detector.audit.totals.MOST_TURNS", 2)
    rows = [{"text": text} for text in ("bad a", "bad aaa", "bad aa", *["foreign"] * 8)]
    results, totals = scripted(scorer, write_log(tmp_path, rows))
    assert [one.passage for one in totals.flagged_turns()] == ["bad aaa", "bad aa"]
    assert [one["weak_language"] for one in results] == [False] * 3 + [True] * 8
    assert totals.warnings()[0].startswith("Weak language: rows 4, 5, 6, 7, 8 and 3 more.")
    assert b"2 of 3, the highest" in audit_page(totals, scorer, "all")


def test_a_column_has_one_name_in_every_batch(scorer, tmp_path):
    rows = [{"row": at + 1, "text": CALM, "response": "", TURNS: "x"} for at in range(3)]
    rows.append({"row": 9, "text": CALM, "response": STORMY})
    results = list(Audit(scorer, write_log(tmp_path, rows)).run())
    assert {tuple(one)[:5] for one in results} == {
        ("row", "file_row", "file_text", "response", f"file_{TURNS}")
    }
    (plain,) = Audit(scorer, write_log(tmp_path, [{"text": CALM, "id": 1}])).run()
    assert list(plain)[:4] == ["row", "text", "id", "score"]


def test_a_note_on_many_batches_is_said_once(scorer, tmp_path):
    audit = Audit(scorer, write_log(tmp_path, [{"text": "a\xa0b"}] * 10))
    list(audit.run())
    (note,) = audit.totals.warnings()
    assert "no-break" in note and note.count("Later rows") == 1


def test_the_page_keeps_all_of_a_users_text_as_text(scorer, tmp_path):
    rows = [{"text": f"bad {MARKUP}", MARKUP: MARKUP}]
    _, totals = scripted(scorer, write_log(tmp_path, rows, "<img>.jsonl"), MARKUP)
    page = audit_page(totals, replace(scorer, promise=MARKUP), "all").decode()
    assert "<img" not in page and "<script" not in page and "http" not in page.split("<title>")[1]
    assert "bad &lt;img src=x onerror=&#34;alert(1)&#34;&gt; ![a](b) {{ 7 * 7 }}" in page
