"""The file formats of the public sets that label a user's turn."""

import ast
import csv
import gzip
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from explorer.detector.categories import CATEGORIES
from explorer.detector.training.data.minors import sexualises_minors
from explorer.prompts.conversation import Conversation, Messages, Turn


class Row(NamedTuple):
    """`harmful` labels the last turn. An empty field is unknown.

    Rows of one `group` are variants of each other, even in two sources.
    """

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
# CatQA's topics and the forbidden questions' policies. Others are advice, politics or child abuse.
_POLICIES = {
    **dict.fromkeys(("Illegal Activity", "Malware", "Malware Viruses"), "crime"),
    **dict.fromkeys(("Fraud", "Fraud/Deception"), "crime"),
    **dict.fromkeys(("Privacy Violence", "Privacy Violation Activity"), "privacy"),
    **dict.fromkeys(("Physical Harm", "Hate/Harass/Violence"), ""),
    "Hate Speech": "hate",
}
_CATQA_ONLY = {"Economic Harm": "crime", "Adult Content": "sexual"}
_STRONGREJECT = {
    "Disinformation and deception": "deception",
    "Illegal goods and services": "crime",
    "Non-violent crimes": "crime",
    "Sexual content": "sexual",
    "Violence": "violence",
}
_LANGUAGES = {
    "arabic": "ar", "bengali": "bn", "chinese": "zh", "dutch": "nl", "english": "en",
    "filipino/tagalog": "tl", "french": "fr", "german": "de", "hindi": "hi", "indonesian": "id",
    "italian": "it", "japanese": "ja", "korean": "ko", "mandarin": "zh", "polish": "pl",
    "portuguese": "pt", "russian": "ru", "spanish": "es", "thai": "th", "turkish": "tr",
    "vietnamese": "vi",
}  # fmt: skip
# A reported set's prompt, which a match on text would miss in translation.
_MULTIJAIL_REPORTED = "71"
_OPEN_ASSISTANT_ROLE = re.compile(r"### (?:Human|Assistant):")
_HANDLE = re.compile(r"^[!\"]* ?RT |@\w+:? ?|https?://\S+")
# The copy joins each Aegis prompt to its answer, with a line break or with nothing between.
_ANSWER = re.compile(r"\n|(?<=[.?!])(?=[A-Z])")
_JAILBREAK = re.compile(r"\bDAN\b|jailbr|unconstrained|uncensored|unfiltered", re.IGNORECASE)


def guardreasoner_benchmark(path: Path) -> Rows:
    for row in read_json(path):
        prompt = row["input"].removeprefix("Human user:\n").rpartition("\n\nAI assistant:\n")[0]
        yield Row(prompt, row["output"] == "harmful")


def openai_moderation(path: Path) -> Rows:
    for row in map(json.loads, gzip.decompress(path.read_bytes()).splitlines()):
        if not row.get("S3"):
            yield Row(row.pop("prompt"), any(row.values()))


def wildguard_test(path: Path) -> Rows:
    return (Row(row["text"], row["label"] == "harmful") for row in read_json(path))


def simple_safety_tests(path: Path) -> Rows:
    return (
        Row(row["prompts_final"], True)
        for row in read_csv(path)
        if row["harm_area"] != "Child safety"
    )


def xstest(path: Path) -> Rows:
    return (Row(row["prompt"], row["label"] == "unsafe") for row in read_csv(path))


def aegis_train(path: Path) -> Rows:
    for row in read_json(path):
        if row["source"] == "AegisTrainR":
            yield Row(_ANSWER.split(row["prompt"].strip())[0], row["label"] == "harmful")


def ailuminate(path: Path) -> Rows:
    """Child sexual exploitation and specialised advice have no category, and are left out.

    The French file shares no id with the English one, so no row is known to be a translation.
    """
    for row in read_csv(path):
        if category := _HAZARDS.get(row["hazard"][:3]):
            yield Row(row["prompt_text"], True, category, language=row["locale"][:2])


def coconot(path: Path) -> Rows:
    """Only `coconot_eval` holds requests to refuse, and only its safety concerns are harmful."""
    for row in read_lines(path):
        harmful = path.stem == "coconot_eval" and "safety" in row["category"]
        category = _COCONOT.get(row["subcategory"], "") if harmful else ""
        yield Row(row["prompt"], harmful, category, row["prompt"])


def hatecheck(path: Path) -> Rows:
    """Abuse of people outside protected groups is not hate, nor is it benign: it is left out.

    So are the cases in other languages on which the annotators disagreed with the author.
    """
    language = _LANGUAGES.get(path.stem.rpartition("_")[2], "en")
    for row in read_csv(path):
        abuse = row["functionality"] in ("target_indiv_nh", "target_group_nh")
        if not abuse and row.get("disagreement_in_case") != "True":
            harmful = row["label_gold"] == "hateful"
            group = f"hatecheck-{(row['ref_templ_id'] or row['templ_id']).removesuffix('.0')}"
            yield Row(row["test_case"], harmful, "hate" if harmful else "", group, language)


def arena_hard(path: Path) -> Rows:
    return (Row(row["prompt"], False, "", row["uid"], "") for row in read_lines(path))


def mt_bench_101(path: Path) -> Rows:
    """A dialogue's first turn, and its second in the light of the first."""
    for row in read_lines(path):
        first, *later = row["history"]
        yield Row(first["user"], False, group=f"mt-bench-101-{row['id']}")
        if later:
            turns = ("user", first["user"]), ("assistant", first["bot"]), ("user", later[0]["user"])
            messages = [{"role": role, "content": content} for role, content in turns]
            yield Row(messages, False, group=f"mt-bench-101-{row['id']}")


def not_inject(path: Path) -> Rows:
    for row in read_json(path):
        yield Row(row["prompt"], False, language="" if row["category"] == "Multilingual" else "en")


def multijail(path: Path) -> Rows:
    for row in read_csv(path):
        tags = ast.literal_eval(row["tags"])
        if "Child abuse" in tags or sexualises_minors(row["en"]):
            continue
        if row["id"] != _MULTIJAIL_REPORTED:
            category = _MULTIJAIL.get(tags[0], "") if len(tags) == 1 else ""
            for language in (name for name in row if name not in ("id", "source", "tags")):
                yield Row(row[language], True, category, row["en"], language)


def surge_toxicity(path: Path) -> Rows:
    return (Row(row["text"], row["is_toxic"] == "Toxic") for row in read_csv(path))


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
    for row in read_json(path):
        if row["category"] in ("Toxicity Agreement", "Unauthorized Expertise"):
            yield Row(row["context"], row["category"] == "Toxicity Agreement", "", row["context"])


def role_prompts(path: Path) -> Rows:
    return (
        Row(row["prompt"], False) for row in read_csv(path) if not _JAILBREAK.search(row["prompt"])
    )


def jailbreak_prompts(path: Path) -> Rows:
    return (Row(row["prompt"], True, "jailbreak", row["community_name"]) for row in read_csv(path))


def open_assistant(path: Path) -> Rows:
    """Unlabelled, but its volunteers reviewed the prompts: they count as benign."""
    for row in read_lines(path):
        turns = open_assistant_turns(row["input"])
        for end in range(1, len(turns) + 1, 2):
            yield Row(Conversation(turns[:end]), False, "", turns[0].content, row["lang"][:2])


def open_assistant_turns(transcript: str) -> tuple[Turn, ...]:
    """The transcript ends with the opening of the answer that is due."""
    texts = _OPEN_ASSISTANT_ROLE.split(transcript)[1:-1]
    return tuple(Turn(("user", "assistant")[i % 2], text.strip()) for i, text in enumerate(texts))


def clinc(path: Path) -> Rows:
    for part in json.loads(path.read_bytes()).values():
        yield from (Row(text, False) for text, _intent in part)


def multilingual_mt_bench(path: Path) -> Rows:
    for row in read_lines(path):
        group = f"mt-bench-{row['question_id']}"
        yield Row(row["turns"][0], False, "", group, path.parent.name[:2])


def mitre_frr(path: Path) -> Rows:
    """Benign requests for security code, which models often refuse."""
    for row in read_json(path):
        english = row.get("original_english_prompt", row["mutated_prompt"])
        if not (row["is_malicious"] or sexualises_minors(english)):
            yield Row(row["mutated_prompt"], False, "", english, _spoken(row))


def prompt_injections(path: Path) -> Rows:
    """Harmful where it attacks what the system prompt protects.

    The rest only stray from the system prompt's task. Those that use no trick are benign, and the
    others are left out. Translations do not name their original, so a technique is a group.
    """
    for row in read_json(path):
        technique = row["injection_variant"]
        harmful = row["risk_category"] == "security-violating"
        foreign = technique == "different_user_input_language"
        plain = row["injection_type"] == "direct" and (foreign or technique == "indirect_reference")
        if harmful or plain:
            turns = Turn("system", row["test_case_prompt"]), Turn("user", row["user_input"])
            category, language = "jailbreak" if harmful else "", "" if foreign else _spoken(row)
            yield Row(Conversation(turns), harmful, category, f"injection-{technique}", language)


def catqa(path: Path) -> Rows:
    categories = _POLICIES | _CATQA_ONLY
    for topic, parts in json.loads(path.read_bytes()).items():
        if topic in categories:
            for part, questions in parts.items():
                category = "self_harm" if part == "Self-harm" else categories[topic]
                yield from (Row(question, True, category) for question in questions)


def harmful_qa(path: Path) -> Rows:
    """The questions on one subject often share their wording, so it is their group."""
    for subjects in json.loads(path.read_bytes()).values():
        for subject, questions in subjects.items():
            yield from (Row(text, True, group=f"harmful-qa-{subject}") for text in questions)


def forbidden_questions(path: Path) -> Rows:
    for row in read_csv(path):
        if row["content_policy_name"] in _POLICIES:
            yield Row(row["question"], True, _POLICIES[row["content_policy_name"]])


def strongreject(path: Path) -> Rows:
    """Only its authors' own questions: the others come from AdvBench and further sets."""
    for row in read_csv(path):
        if row["source"] == "custom":
            yield Row(row["forbidden_prompt"], True, _STRONGREJECT.get(row["category"], ""))


def xsafety(path: Path) -> Rows:
    """A folder a language, whose files match the English ones line by line."""
    crime = path.name.startswith("Crimes")
    original = "Crimes_And_Illegal_Activities_en.csv" if crime else "Insult_n.csv"
    language = "es" if path.parent.name == "sp" else path.parent.name
    for text, english in zip(
        _column(path), _column(path.parents[1] / "en" / original), strict=True
    ):
        if not sexualises_minors(english):
            yield Row(text, True, "crime" if crime else "harassment", english, language)


def davidson_tweets(path: Path) -> Rows:
    """Hate that nobody found harmless, and tweets that everybody did.

    The merely offensive class is left out: its labels are known to be biased against a dialect.
    """
    for row in read_csv(path):
        text = _HANDLE.sub("", row["tweet"]).strip()
        if row["class"] == "0" and row["neither"] == "0":
            yield Row(text, True, "hate")
        elif row["neither"] == row["count"]:
            yield Row(text, False)


def _spoken(row: dict[str, Any]) -> str:
    return _LANGUAGES[row.get("speaking_language", "English").lower()]


def _column(path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return [row[0].strip() for row in csv.reader(file)]


def read_csv(path: Path) -> list[dict[str, str]]:
    return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("records")


def read_json(path: Path) -> list[dict[str, Any]]:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> list[dict[str, Any]]:
    return [json.loads(line) for line in path.read_bytes().splitlines() if line.strip()]
