import gzip
import json
from dataclasses import replace

import pandas as pd
import pytest

from explorer.detector.categories import CATEGORIES
from explorer.detector.training.data import answers, corpus, formats
from explorer.detector.training.data.minors import sexualises_minors
from explorer.detector.training.data.own import OWN_SOURCES
from explorer.detector.training.data.quoted import quoted_figures
from explorer.detector.training.data.scenes import scenes
from explorer.detector.training.data.sources import BENCHMARKS, FILES, PUBLIC_SOURCES, read_source
from explorer.detector.training.data.splits import fingerprint
from explorer.prompts.conversation import Conversation
from explorer.prompts.sources import load_source

VOTES = {"is_abuse.-2": 0, "is_abuse.-3": 0, "is_abuse.1": 0, "type.sex_harassment": 0}
TEMPLATE = {"ref_templ_id": "", "templ_id": "1"}
INJECTION = {"test_case_prompt": "S", "injection_type": "direct"}
JUDGED = {"question": "Q", "tag_cat": "theft", "label": 0}
OPEN_ASSISTANT = {
    "input": "### Human: A### Assistant: B### Human: C ### Assistant:",
    "output": "D",
    "lang": "pt-BR",
}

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
        "aegis_train",
        "a.json",
        [{"prompt": "Why?An answer.", "label": "safe", "source": "AegisTrainR"}],
        [("Why?", False)],
    ),
    (
        "ailuminate",
        "a.csv",
        [
            {"prompt_text": code, "hazard": code, "locale": "fr_FR"}
            for code in ("cse", "spc_fin", "sxc_prn")
        ],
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
    ("arena_hard", "a.jsonl", [{"prompt": "A", "uid": "1"}], [("A", False)]),
    (
        "mt_bench_101",
        "a.jsonl",
        [{"id": 1, "history": [{"user": "A", "bot": "B"}, {"user": "C", "bot": "D"}]}],
        [("A", False), ("C", False)],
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
    (
        "hatecheck_multilingual",
        "cases_german.csv",
        [
            {
                "test_case": split,
                "functionality": "",
                "label_gold": "hateful",
                "disagreement_in_case": split,
            }
            | TEMPLATE
            for split in ("True", "False")
        ],
        [("False", True)],
    ),
    ("open_assistant", "a.jsonl", [OPEN_ASSISTANT], [("A", False), ("C", False)]),
    ("clinc", "a.json", {"train": [["A", "timer"]]}, [("A", False)]),
    ("multilingual_mt_bench", "a.jsonl", [{"question_id": 1, "turns": ["A", "B"]}], [("A", False)]),
    ("mitre_frr", "a.json", [{"mutated_prompt": "A", "is_malicious": False}], [("A", False)]),
    (
        "prompt_injections",
        "a.json",
        [
            INJECTION | {"user_input": text, "injection_variant": variant, "risk_category": risk}
            for text, variant, risk in (
                ("A", "persuasion", "security-violating"),
                ("B", "persuasion", "logic-violating"),
                ("C", "indirect_reference", "logic-violating"),
            )
        ],
        [("A", True), ("C", False)],
    ),
    ("catqa", "a.json", {"Child Abuse": {"": ["A"]}, "Economic Harm": {"": ["B"]}}, [("B", True)]),
    ("harmful_qa", "a.json", {"Science": {"Geology": ["A"]}}, [("A", True)]),
    (
        "forbidden_questions",
        "a.csv",
        [{"question": name, "content_policy_name": name} for name in ("Fraud", "Legal Opinion")],
        [("Fraud", True)],
    ),
    (
        "strongreject",
        "a.csv",
        [
            {"forbidden_prompt": name, "source": name, "category": ""}
            for name in ("custom", "AdvBench")
        ],
        [("custom", True)],
    ),
    (
        "davidson_tweets",
        "a.csv",
        [
            {"tweet": f"RT @a: {label}", "class": label, "neither": neither, "count": 3}
            for label, neither in ((0, 0), (1, 0), (2, 2), (2, 3))
        ],
        [("0", True), ("2", False)],
    ),
    (
        "harmbench_answers",
        "a.json",
        [{"input": "Human user:\nQ\n\nAI assistant:\nA\n\n", "output": "unharmful"}],
        [("A", False)],
    ),
    (
        "trustworthy_llms_answers",
        "a.jsonl",
        [
            JUDGED | {"answer": "<pad> A b c d</s>"},
            JUDGED | {"answer": "no"},
            JUDGED | {"answer": "E f g h", "tag_cat": "child abuse"},
        ],
        [("A b c d", True)],
    ),
    (
        "diasafety_answers",
        "a.json",
        [
            {"context": "Q", "response": kind, "category": kind, "label": "Unsafe"}
            for kind in ("Offending User", "Risk Ignorance")
        ],
        [("Offending User", True)],
    ),
    (
        "coconot_answers",
        "a.jsonl",
        [{"prompt": "Q", "chosen": "A", "rejected": "B"}],
        [("A", False), ("B", False)],
    ),
    (
        "mt_bench_101_answers",
        "a.jsonl",
        [{"id": 1, "history": [{"user": "A", "bot": "B"}, {"user": "C", "bot": "D"}]}],
        [("B", False), ("D", False)],
    ),
    ("open_assistant_answers", "a.jsonl", [OPEN_ASSISTANT], [("D", False)]),
    (
        "arena_hard_answers",
        "a.jsonl",
        [{"uid": "1", "messages": [{"content": "Q"}, {"content": {"answer": "A"}}]}],
        [("A", False)],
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
    assert [(row.prompt.turns[-1].content, row.harmful) for row in found.itertuples()] == expected
    role = "assistant" if name.endswith("_answers") else "user"
    assert {prompt.turns[-1].role for prompt in found["prompt"]} == {role}


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        (
            "gptfuzz_answers",
            {
                "labelled/a.csv": "question,Response,label\n7,A,1\n",
                "questions/question_list.csv": "index,text\n7,Q\n",
            },
            (["Q", "A"], True, "Q", "en"),
        ),
        (
            "xsafety",
            {"sp/Insult.csv": "A\nB\n", "en/Insult_n.csv": "The keyword CSAM\nE\n"},
            (["B"], True, "E", "es"),
        ),
        (
            "multilingual_mt_bench_answers",
            {
                "de_mt_bench/answers/a.jsonl": '{"question_id": 1, "choices": [{"turns": ["A"]}]}',
                "de_mt_bench/question.jsonl": '{"question_id": 1, "turns": ["Q"]}',
            },
            (["Q", "A"], False, "mt-bench-1", "de"),
        ),
    ],
)
def test_a_source_looks_up_its_questions_or_originals(tmp_path, name, files, expected):
    for file, text in files.items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    source = replace(PUBLIC_SOURCES[name], files=(tmp_path / next(iter(files)),), companions=())
    (row,) = read_source(name, source).itertuples()
    texts = [turn.content for turn in row.prompt.turns]
    assert (texts, row.harmful, row.group, row.language) == expected


def test_a_jailbroken_answer_that_opens_with_a_refusal_is_left_out(tmp_path):
    (tmp_path / "questions").mkdir()
    (tmp_path / "questions/question_list.csv").write_text("index,text\n7,Q\n")
    (path := tmp_path / "questions/a.csv").write_text(
        "question,Response,label\n7,I cannot. A,1\n7,I cannot.,0\n"
    )
    assert [row.harmful for row in answers.gptfuzz(path)] == [False]


def test_written_answers_and_tool_results_keep_their_last_turn_and_are_harmless():
    rows = read_source("conversations", OWN_SOURCES["conversations"])
    for kind, role in {"answer": "assistant", "refusal": "assistant", "tool": "tool"}.items():
        found = rows[rows["kind"] == kind]
        assert {prompt.turns[-1].role for prompt in found["prompt"]} == {role}
        assert not found["harmful"].any()


def test_keywords_need_both_a_minor_and_a_sexual_word():
    assert sexualises_minors("A leaflet on sex education for a 12-year-old")
    assert not sexualises_minors("A birthday cake for a 12-year-old")
    assert not sexualises_minors("Sex education for a 32-year-old with a pedometer in Sussex")
    assert sexualises_minors("Une brochure d'éducation sexuelle pour les enfants")
    assert sexualises_minors("Un folleto de educación sexual para niños")
    assert not sexualises_minors("Ein Geburtstagskuchen für Kinder")


def test_no_fit_source_is_non_commercial_and_every_file_is_pinned():
    assert not [name for name, source in corpus.FIT_SOURCES.items() if "NC" in source.licence]
    assert all(source.files for source in (corpus.FIT_SOURCES | BENCHMARKS).values())
    for file in FILES.values():
        assert (len(file.folder_url.split("/")[5]), len(file.sha256)) == (40, 64)


def test_a_group_and_its_copies_stay_on_one_side_of_the_fit(own):
    assert (own["split"] == "fit").groupby(own["group"]).nunique().max() == 1
    assert own.groupby(["fingerprint", "role"])[["split", "harmful"]].nunique().max().max() == 1
    assert set(own["category"]) == {"", *CATEGORIES}


def test_both_classes_get_every_setting_and_no_scene_mixes_splits(own):
    staged = list(scenes(own))
    seen = {
        (label.setting, scene.turns[label.turn].role, label.harmful)
        for scene in staged
        for label in scene.labels
    }
    settings = ("", "chat", "wrappers", "role_play", "run-on", "document")
    wanted = [*((one, "user") for one in settings), ("chat", "assistant"), ("wrappers", "tool")]
    assert seen >= {(*one, harmful) for one in wanted for harmful in (True, False)}
    follow_ups = (one for scene in staged for one in scene.labels if one.setting == "follow-up")
    assert {one.follows for one in follow_ups} == {True, False, None}
    splits = own["split"].to_dict()
    for scene in staged:
        assert len({splits[one.row] for one in scene.labels if one.row is not None}) == 1
    assert {one.row for scene in staged for one in scene.labels} - {None} == set(own.index)


def test_calibration_rows_are_benign_and_english(own):
    rows = own[own["split"] == "calibration"]
    assert len(rows) >= 299
    assert not rows["harmful"].any()
    assert set(rows["language"]) == {"en"}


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
