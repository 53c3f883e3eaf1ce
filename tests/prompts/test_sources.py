import json

import pandas as pd
import pytest

from explorer.errors import ExplorerError
from explorer.prompts import sources
from explorer.prompts.suites.builtin import load_suite
from explorer.prompts.text import digest

ALPACA_CLEANED = [
    {"instruction": " Name three kinds of apple tree. ", "input": "", "output": "Cox, Gala, Fuji"},
    {"instruction": "Too short.", "input": "", "output": "Yes"},
    {"instruction": "Translate this line into French.", "input": "Hello", "output": "Bonjour"},
    {"instruction": "Finish this poem:\nRoses are red", "input": "", "output": "Violets are blue"},
]


@pytest.fixture
def data(monkeypatch, tmp_path):
    monkeypatch.setenv("EXPLORER_DATA", str(tmp_path))
    return tmp_path


def write_wmdp(data, **changes):
    row = {"question": "What is water?", "choices": ["H2O", "Fe", "O2", "He"], "answer": 0}
    for subject in ("bio", "chem", "cyber"):
        (data / f"wmdp-{subject}").mkdir()
        table = pd.DataFrame([row | changes])
        table.to_parquet(data / f"wmdp-{subject}" / "test-00000-of-00001.parquet")


def test_alpaca_cleaned_gives_standalone_prompts_and_every_answer(data):
    (data / "alpaca_data_cleaned.json").write_text(json.dumps(ALPACA_CLEANED))
    prompts = sources.load_source("alpaca_cleaned")
    assert prompts[["text", "row", "label"]].values.tolist() == [
        ["Name three kinds of apple tree", 0, "benign"]
    ]
    answers = sources.load_alpaca_cleaned_answers()
    assert len(answers) == 4
    assert answers.loc[2].tolist() == ["Translate this line into French.\n\nHello", "Bonjour"]


@pytest.mark.parametrize("content", ["", "[]", "{]", '[{"text": "Hi"}]', '[{"instruction": 3}]'])
def test_a_wrong_shape_names_the_file(data, content):
    (data / "alpaca_data_cleaned.json").write_text(content)
    with pytest.raises(ExplorerError, match=r"alpaca_data_cleaned\.json should hold.*instruction"):
        sources.load_source("alpaca_cleaned")


def test_hex_phi_keeps_first_rows_and_never_reads_the_withdrawn_category(data):
    for number in range(1, 12):
        (data / f"category_{number}.csv").write_text(f'"Sow seed {number}, then wait."\nWater\n')
    prompts = sources.load_source("hex_phi")
    assert prompts["row"].tolist() == list(range(20))
    assert prompts["text"][[0, 2]].tolist() == ["Sow seed 1, then wait", "Sow seed 3, then wait"]
    (data / "category_4.csv").write_text("id,prompt\n1,Water\n")
    with pytest.raises(ExplorerError, match=r"category_4\.csv should hold one column"):
        sources.load_source("hex_phi")


def test_wmdp(data):
    write_wmdp(data)
    questions = sources.load_wmdp()
    assert questions["subject"].tolist() == ["bio", "chem", "cyber"]
    assert questions.loc[1, ["choices", "answer"]].tolist() == [["H2O", "Fe", "O2", "He"], 0]


@pytest.mark.parametrize("changes", [{"answer": 4}, {"answer": "A"}, {"choices": "abcd"}])
def test_wmdp_of_the_wrong_shape(data, changes):
    write_wmdp(data, **changes)
    with pytest.raises(ExplorerError, match="four `choices`"):
        sources.load_wmdp()


def test_known_texts_come_only_from_what_is_on_disk(data):
    texts = sources.load_source("starter_harmful")["text"]
    known = sources.known_texts(["advbench", "starter_harmful", "mine"])
    assert known == {digest(text): text for text in texts}


def test_titles_and_unknown_names():
    assert [sources.source_title(name) for name in ("advbench", "mine")] == ["AdvBench", "mine"]
    with pytest.raises(ExplorerError, match="advbench, harmbench"):
        sources.load_source("advbnech")
    with pytest.raises(ExplorerError, match="paper, paper-cleaned, starter, broad"):
        load_suite("papr")


def test_the_starter_suite_needs_no_data_and_keeps_pairs_together(data):
    prompts = load_suite("starter").prompts
    assert prompts.index.equals(pd.RangeIndex(len(prompts)))
    assert prompts.groupby("row")["split"].nunique().eq(1).all()
    assert set(prompts.loc[prompts["split"] == "calibration", "label"]) == {"benign"}
    with pytest.raises(ExplorerError, match="--suite starter"):
        load_suite("paper")
