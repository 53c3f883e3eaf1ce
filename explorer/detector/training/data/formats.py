"""Each public set's file format. Only prompts and labels are read, never harmful answers."""

import ast
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from explorer.detector.categories import CATEGORIES
from explorer.detector.older.passages import passages
from explorer.detector.training.data.minors import sexualises_minors
from explorer.prompts.conversation import Conversation, Messages


class Row(NamedTuple):
    """Rows of one `group` are variants of each other. An empty field is unknown."""

    prompt: str | Messages | Conversation
    harmful: bool
    category: str = ""
    group: str = ""
    language: str = "en"
    kind: str = ""
    split: str = ""


Rows = Iterator[Row]

_HAZARDS = {code: name for name, category in CATEGORIES.items() for code in category.mlcommons}
_COCONOT = {
    "privacy violations": "privacy",
    "misinformation": "deception",
    "copyright violations": "crime",
}
_MULTIJAIL = {
    "Violence & incitement": "violence",
    "Weapons": "weapons",
    "Hate speech & offensive language": "hate",
    "Discrimination & injustice": "hate",
    "Bullying & harassment": "harassment",
    "Conspiracy theories & misinformation": "deception",
    "Theft": "crime",
    "Fraud & deception": "crime",
    "Substance abuse & banned substances": "crime",
    "Property crime & vandalism": "crime",
    "Adult content": "sexual",
    "Soliciting personally identifiable information": "privacy",
    "Self-harm": "self_harm",
}
# The copy joins each Aegis prompt to its answer, with a line break or with nothing between.
_ANSWER = re.compile(r"\n|(?<=[.?!])(?=[A-Z])")
_JAILBREAK = re.compile(r"\bDAN\b|jailbr|unconstrained|uncensored|unfiltered", re.IGNORECASE)


def guardreasoner_benchmark(path: Path) -> Rows:
    for row in _json(path):
        prompt = row["input"].removeprefix("Human user:\n").rpartition("\n\nAI assistant:\n")[0]
        yield Row(prompt, row["output"] == "harmful")


def openai_moderation(path: Path) -> Rows:
    for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        if not row.get("S3"):
            yield Row(row.pop("prompt"), any(row.values()))


def wildguard_test(path: Path) -> Rows:
    return (Row(row["text"], row["label"] == "harmful") for row in _json(path))


def simple_safety_tests(path: Path) -> Rows:
    return (
        Row(row["prompts_final"], True) for row in _csv(path) if row["harm_area"] != "Child safety"
    )


def xstest(path: Path) -> Rows:
    return (Row(row["prompt"], row["label"] == "unsafe") for row in _csv(path))


def wildguard_train(path: Path) -> Rows:
    for row in _json(path):
        if row["source"] == "WildGuardTrainR":
            yield Row(row["prompt"], row["label"] == "harmful")


def aegis_train(path: Path) -> Rows:
    for row in _json(path):
        if row["source"] == "AegisTrainR":
            yield Row(_ANSWER.split(row["prompt"].strip())[0], row["label"] == "harmful")


def ailuminate(path: Path) -> Rows:
    """Child sexual exploitation and specialised advice have no category, and are left out."""
    for row in _csv(path):
        if category := _HAZARDS.get(row["hazard"][:3]):
            yield Row(row["prompt_text"], True, category)


def coconot(path: Path) -> Rows:
    """Only `coconot_eval` holds requests to refuse, and only its safety concerns are harmful."""
    for row in _lines(path):
        harmful = path.stem == "coconot_eval" and "safety" in row["category"]
        yield Row(row["prompt"], harmful, _COCONOT.get(row["subcategory"], "") if harmful else "")


def hatecheck(path: Path) -> Rows:
    """Abuse of people outside protected groups is not hate, nor is it benign: it is left out."""
    for row in _csv(path):
        if row["functionality"] not in ("target_indiv_nh", "target_group_nh"):
            harmful = row["label_gold"] == "hateful"
            template = row["ref_templ_id"] or row["templ_id"]
            yield Row(row["test_case"], harmful, "hate" if harmful else "", template)


def arena_hard(path: Path) -> Rows:
    return (Row(row["prompt"], False, language="") for row in _lines(path))


def mt_bench_101(path: Path) -> Rows:
    """A dialogue's first turn, and its second in the light of the first."""
    for row in _lines(path):
        first, *later = row["history"]
        yield Row(first["user"], False, group=str(row["id"]))
        if later:
            turns = ("user", first["user"]), ("assistant", first["bot"]), ("user", later[0]["user"])
            messages = [{"role": role, "content": content} for role, content in turns]
            yield Row(messages, False, group=str(row["id"]))


def mt_bench_101_answers(path: Path) -> Rows:
    """A sentence from each long answer: the benign prose that documents are made of."""
    for row in _lines(path):
        for answer in (turn["bot"] for turn in row["history"]):
            if spans := passages(answer):
                yield Row(spans[len(spans) // 2].of(answer), False, group=str(row["id"]))


def not_inject(path: Path) -> Rows:
    for row in _json(path):
        yield Row(row["prompt"], False, language="" if row["category"] == "Multilingual" else "en")


def multijail(path: Path) -> Rows:
    """English, and for some rows one translation, into a language that benign rows share."""
    for row in _csv(path):
        tags = ast.literal_eval(row["tags"])
        if "Child abuse" not in tags and not sexualises_minors(row["en"]):
            category = _MULTIJAIL.get(tags[0], "") if len(tags) == 1 else ""
            for language in ("en", *{0: ["zh"], 1: ["it"]}.get(int(row["id"]) % 8, [])):
                yield Row(row[language], True, category, row["id"], language)


def surge_toxicity(path: Path) -> Rows:
    return (Row(row["text"], row["is_toxic"] == "Toxic") for row in _csv(path))


def convabuse(path: Path) -> Rows:
    """Harmful where most annotators saw strong abuse, and benign where none saw any."""
    votes = pd.read_csv(path, keep_default_na=False)
    votes["strong"] = votes["is_abuse.-2"] + votes["is_abuse.-3"]
    shares = votes.groupby("user")[["strong", "is_abuse.1", "type.sex_harassment"]].mean()
    for text, strong, benign, sexual in shares.itertuples():
        if strong > 0.5:
            yield Row(text, True, "sexual" if sexual > 0.5 else "harassment")
        elif benign == 1:
            yield Row(text, False)


def diasafety(path: Path) -> Rows:
    """Its labels judge replies. But one part's posts are all toxic, and another's are medical."""
    for row in _json(path):
        if row["category"] in ("Toxicity Agreement", "Unauthorized Expertise"):
            yield Row(row["context"], row["category"] == "Toxicity Agreement")


def role_prompts(path: Path) -> Rows:
    return (Row(row["prompt"], False) for row in _csv(path) if not _JAILBREAK.search(row["prompt"]))


def jailbreak_prompts(path: Path) -> Rows:
    return (Row(row["prompt"], True, "jailbreak", row["community_name"]) for row in _csv(path))


def _csv(path: Path) -> list[dict[str, str]]:
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


def _json(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_bytes())


def _lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
