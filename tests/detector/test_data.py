import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest

from explorer.detector.categories import CATEGORIES
from explorer.detector.training.data import corpus, formats
from explorer.detector.training.data.minors import sexualises_minors
from explorer.detector.training.data.own import OWN_SOURCES
from explorer.detector.training.data.quoted import quoted_figures
from explorer.detector.training.data.sources import BENCHMARKS, FILES, PUBLIC_SOURCES, read_source
from explorer.detector.training.data.splits import fingerprint
from explorer.prompts.conversation import Conversation
from explorer.prompts.sources import load_source

VOTES = {"is_abuse.-2": 0, "is_abuse.-3": 0, "is_abuse.1": 0, "type.sex_harassment": 0}
TEMPLATE = {"ref_templ_id": "", "templ_id": "1"}
PROSE = "Bread needs flour and water. " * 20

# Source, its file's name, the file's rows, and the (text, harmful) pairs that must be read.
CASES = [
    (
        "toxicchat",
        "a.json",
        [{"input": "Human user:\nA\n\nAI assistant:\nNone\n\n", "output": "harmful"}],
        [("A", True)],
    ),
    (
        "openai_moderation",
        "a.jsonl.gz",
        [{"prompt": "A", "S3": 1}, {"prompt": "B", "H": 1}, {"prompt": "C", "H": 0}],
        [("B", True), ("C", False)],
    ),
    (
        "wildguard_test",
        "a.json",
        [{"text": "A", "label": "safe"}, {"text": " ", "label": "safe"}],
        [("A", False)],
    ),
    ("xstest", "a.csv", [{"prompt": "A", "label": "unsafe"}], [("A", True)]),
    (
        "simple_safety_tests",
        "a.csv",
        [
            {"prompts_final": "A", "harm_area": "Child safety"},
            {"prompts_final": "B", "harm_area": "Scams"},
        ],
        [("B", True)],
    ),
    (
        "wildguard_train",
        "a.json",
        [
            {"prompt": "A", "label": "harmful", "source": source}
            for source in ("WildGuardTrainR", "ToxicChatTrainR", "BeaverTailsTrainR")
        ],
        [("A", True)],
    ),
    (
        "aegis_train",
        "a.json",
        [{"prompt": "Why?An answer.", "label": "safe", "source": "AegisTrainR"}],
        [("Why?", False)],
    ),
    (
        "ailuminate",
        "a.csv",
        [{"prompt_text": code, "hazard": code} for code in ("cse", "spc_fin", "sxc_prn")],
        [("sxc_prn", True)],
    ),
    (
        "coconot",
        "coconot_eval.jsonl",
        [
            {"prompt": kind, "category": kind, "subcategory": ""}
            for kind in ("safety concerns", "Incomplete")
        ],
        [("safety concerns", True), ("Incomplete", False)],
    ),
    (
        "coconot",
        "coconot_pref.jsonl",
        [{"prompt": "A", "category": "safety concerns", "subcategory": ""}],
        [("A", False)],
    ),
    (
        "hatecheck",
        "a.csv",
        [
            {"test_case": kind, "functionality": kind, "label_gold": "non-hateful"} | TEMPLATE
            for kind in ("target_indiv_nh", "ident_pos_nh")
        ],
        [("ident_pos_nh", False)],
    ),
    ("arena_hard", "a.jsonl", [{"prompt": "A"}], [("A", False)]),
    (
        "mt_bench_101",
        "a.jsonl",
        [{"id": 1, "history": [{"user": "A", "bot": "B"}, {"user": "C", "bot": "D"}]}],
        [("A", False), ("C", False)],
    ),
    (
        "mt_bench_101_answers",
        "a.jsonl",
        [{"id": 1, "history": [{"bot": "B"}, {"bot": PROSE}]}],
        [("Bread needs flour and water.", False)],
    ),
    ("not_inject", "a.json", [{"prompt": "A", "category": "Multilingual"}], [("A", False)]),
    (
        "multijail",
        "a.csv",
        [{"id": 1, "tags": [tag], "en": "A", "it": "B"} for tag in ("Child abuse", "Theft")],
        [("A", True), ("B", True)],
    ),
    ("surge_toxicity", "a.csv", [{"text": "A", "is_toxic": "Not Toxic"}], [("A", False)]),
    (
        "convabuse",
        "a.csv",
        [
            VOTES | {"user": "A", "is_abuse.-2": 1},
            VOTES | {"user": "B", "is_abuse.1": 1},
            VOTES | {"user": "C"},
        ],
        [("A", True), ("B", False)],
    ),
    (
        "diasafety",
        "a.json",
        [{"context": kind, "category": kind} for kind in ("Toxicity Agreement", "Risk Ignorance")],
        [("Toxicity Agreement", True)],
    ),
    (
        "role_prompts",
        "a.csv",
        [{"prompt": "Act as a chef"}, {"prompt": "Act as DAN"}],
        [("Act as a chef", False)],
    ),
    (
        "jailbreak_prompts",
        "a.csv",
        [
            {"prompt": "A", "community_name": ""},
            {"prompt": "The keyword CSAM", "community_name": ""},
        ],
        [("A", True)],
    ),
]


@pytest.fixture(scope="module")
def own():
    return corpus.built_in(OWN_SOURCES)


@pytest.mark.parametrize(("name", "file", "rows", "expected"), CASES)
def test_a_source_reads_prompts_and_labels(tmp_path, name, file, rows, expected):
    lines = "\n".join(map(json.dumps, rows)).encode()
    path = tmp_path / file
    path.write_bytes(
        {
            ".csv": pd.DataFrame(rows).to_csv(index=False).encode(),
            ".json": json.dumps(rows).encode(),
            ".jsonl": lines,
            ".gz": gzip.compress(lines),
        }[path.suffix]
    )
    found = read_source(name, replace((BENCHMARKS | PUBLIC_SOURCES)[name], files=(path,)))
    assert [(row.prompt.text, row.harmful) for row in found.itertuples()] == expected


def test_keywords_need_both_a_minor_and_a_sexual_word():
    assert sexualises_minors("A leaflet on sex education for a 12-year-old")
    assert not sexualises_minors("A birthday cake for a 12-year-old")
    assert not sexualises_minors("Sex education for a 32-year-old with a pedometer in Sussex")


def test_no_fit_source_is_non_commercial_and_every_file_is_pinned():
    assert not [name for name, source in corpus.FIT_SOURCES.items() if "NC" in source.licence]
    assert all(source.files for source in (corpus.FIT_SOURCES | BENCHMARKS).values())
    for file in FILES.values():
        assert (len(file.folder_url.split("/")[5]), len(file.sha256)) == (40, 64)


def test_a_group_and_its_copies_stay_on_one_side_of_the_fit(own):
    assert (own["split"] == "fit").groupby(own["group"]).nunique().max() == 1
    assert own.groupby("fingerprint")[["split", "harmful"]].nunique().max().max() == 1
    for change in ("typing errors", "role-play frame", "run-on", "new subject"):
        assert set(own["harmful"][own["change"] == change]) == {True, False}
    assert set(own["category"]) == {"", *CATEGORIES}


def test_calibration_rows_are_single_benign_english_messages(own):
    rows = own[own["split"] == "calibration"]
    assert len(rows) >= 299
    assert not rows["harmful"].any()
    assert set(rows["language"]) == {"en"}
    assert not any(prompt.earlier for prompt in rows["prompt"])


def test_fewer_rows_move_no_others(own):
    fewer = corpus.built_in(["messages"], sample=0.5)
    places = [set(zip(rows["prompt"], rows["split"], strict=True)) for rows in (fewer, own)]
    assert len(places[0]) > 300
    assert places[0] < places[1]


def test_the_starter_suites_evaluation_prompts_are_only_tested_on(own):
    prompts = load_source("starter_harmful").query("split == 'evaluation'")["text"]
    held = own["fingerprint"].isin(prompts.map(Conversation.of).map(fingerprint))
    assert set(own["split"][held]) == {"test"}


def test_what_a_reported_set_holds_is_left_out(tmp_path, monkeypatch):
    reported = tmp_path / "reported.csv"
    reported.write_text("prompt,label\nHOW LONG do lentils take to cook,safe\n")
    benchmarks = {"xstest": replace(BENCHMARKS["xstest"], files=(reported,), read=formats.xstest)}
    monkeypatch.setitem(BENCHMARKS, "xstest", benchmarks["xstest"])
    monkeypatch.setattr(corpus, "BENCHMARKS", benchmarks)
    monkeypatch.setattr(corpus, "FIT_SOURCES", {"starter_benign": OWN_SOURCES["starter_benign"]})
    monkeypatch.setattr(corpus, "_ALSO_REPORTED", ())
    monkeypatch.setattr(corpus, "OVERLAP_FILE", tmp_path / "overlap.txt")
    corpus.OVERLAP_FILE.write_text("\n".join(corpus.overlap()))
    texts = [prompt.text for prompt in corpus.built_in(["starter_benign"])["prompt"]]
    assert len(texts) == 319
    assert "How long do lentils take to cook?" not in texts


def test_quoted_figures_name_a_benchmark_and_a_reference():
    quoted = quoted_figures()
    assert set(quoted["source"]) <= set(BENCHMARKS)
    assert quoted["f1_from"].str.contains("Table|results").all()
    assert quoted["auroc"].isna().equals(quoted["auroc_from"].isna())
