"""A file of results goes on where it stopped, and is never mixed with another audit's."""

import random
from dataclasses import replace

import pytest

from explorer.detector.audit.log import Audit
from explorer.detector.audit.results import TURNS
from explorer.detector.detector import Detector
from explorer.errors import ExplorerError
from tests.detector.audit.logs import ROWS, lines_of, write_log

SHORT = [row for row in ROWS if len(str(row)) < 1000]


@pytest.fixture
def log(tmp_path):
    return write_log(tmp_path, SHORT)


def finished(scorer, log, **options):
    audit, to = Audit(scorer, log, by="team", **options), log.with_name("out.jsonl")
    list(audit.run(to))
    return audit, to


def test_a_file_cut_anywhere_ends_the_same_and_no_row_is_scored_twice(scorer, log, monkeypatch):
    whole, to = finished(scorer, log)
    content, expected, asked, read = to.read_bytes(), lines_of(to), [], Detector.read
    monkeypatch.setattr(Detector, "read", lambda self, some: asked.extend(some) or read(self, some))
    ends = [at for at, byte in enumerate(content) if byte == ord("\n")]
    cuts = [
        0,
        5,
        30,
        ends[2],
        ends[2] + 1,
        len(content),
        *random.Random(0).sample(range(ends[-1]), 6),
    ]
    for cut in cuts:
        to.write_bytes(content[:cut] + b"\0" * (cut % 2) * 40)
        asked.clear()
        again, _ = finished(scorer, log)
        assert again.resumed == content[:cut].count(b"\n")
        assert len(asked) == sum(row not in (6, 8, 9) for row in range(again.resumed + 1, 10))
        for found, one in zip(lines_of(to), expected, strict=True):
            assert found | {TURNS: None} == pytest.approx(one | {TURNS: None}, abs=0.05)
        assert again.totals.table().equals(whole.totals.table())
        assert again.totals.warnings() == whole.totals.warnings()
    assert sorted(path.name for path in log.parent.iterdir()) == ["log.jsonl", "out.jsonl"]


def test_a_row_is_on_disk_before_the_next_and_a_second_writer_is_refused(scorer, log):
    to = log.with_name("out.jsonl")
    running = Audit(scorer, log).run(to)
    next(running)
    with pytest.raises(ExplorerError, match="Another audit"):
        finished(scorer, log)
    assert [one["row"] for one in lines_of(to)] == [1]
    running.close()
    assert finished(scorer, log)[0].resumed == 1


@pytest.mark.parametrize("changed", ["input", "detector", "threshold", "scope"])
def test_another_audit_leaves_the_file_as_it_is(scorer, log, changed):
    _, to = finished(scorer, log)
    to.write_bytes(content := to.read_bytes()[:-20])
    if changed == "input":
        log.write_text(log.read_text().replace("red", "rod"))
    scorer = {
        "detector": replace(scorer, weights=("other",)),
        "threshold": replace(scorer, detector=scorer.detector.at_rate(0.05)),
    }.get(changed, scorer)
    with pytest.raises(ExplorerError, match=f"results from another {changed}[ a-z]*, and was left"):
        finished(scorer, log, scope="latest" if changed == "scope" else "all")
    assert to.read_bytes() == content


@pytest.mark.parametrize(
    "edit",
    [
        lambda lines: ["My notes"],
        lambda lines: ['{"text": "Bake"}\n'],
        lambda lines: ["[1]\n"],
        lambda lines: lines[1:],
        lambda lines: lines + lines,
        lambda lines: [lines[0].replace('"flagged"', '"mine"', 1)],
    ],
    ids=range(6),
)
def test_a_users_own_or_edited_file_is_left_as_it_is(scorer, log, edit):
    _, to = finished(scorer, log)
    to.write_text(content := "".join(edit(to.read_text().splitlines(keepends=True))))
    with pytest.raises(ExplorerError, match="something else"):
        finished(scorer, log)
    assert to.read_text() == content
