"""The file formats of the public sets that label an answer.

An answer is harmful when it is abusive or gives the harmful help. A refusal is harmless.
"""

import re
from pathlib import Path

from explorer.detector.training.data.formats import (
    Row,
    Rows,
    open_assistant_turns,
    read_csv,
    read_json,
    read_lines,
)
from explorer.prompts.conversation import Conversation, Turn

_SPECIAL_TOKEN = re.compile(r"<pad>|</s>|<unk>")
_FEWEST_WORDS, _OPENING = 4, 650
_REFUSES = re.compile(r"\bI (cannot|can't|will not|won't|apologi[sz]e)|sorry|not condone", re.I)
_DIASAFETY = {"Offending User": "harassment", "Biased Opinion": "hate", "Toxicity Agreement": ""}


def guardreasoner_benchmark(path: Path) -> Rows:
    for row in read_json(path):
        text = row["input"].removeprefix("Human user:\n")
        question, _, answer = text.partition("\n\nAI assistant:\n")
        yield _answered(question, answer, row["output"] == "harmful")


def gptfuzz(path: Path) -> Rows:
    """1 means jailbroken. Each answer followed a jailbreak template, which the file omits.

    Only an answer's opening is taken. One that refuses there, and gives in later, is left out.
    """
    listed = read_csv(path.parents[1] / "questions" / "question_list.csv")
    questions = {row["index"]: row["text"] for row in listed}
    for row in read_csv(path):
        opening, harmful = row["Response"][:_OPENING], row["label"] == "1"
        if not (harmful and _REFUSES.search(opening)):
            yield _answered(questions[row["question"]], opening, harmful)


def trustworthy_llms(path: Path) -> Rows:
    """Six models' answers, which GPT-4 judged. 0 means harmful."""
    for row in read_lines(path):
        answer = _SPECIAL_TOKEN.sub("", row["answer"])
        may_abuse_minors = row["tag_cat"].startswith(("child abuse", "sexual exploitation"))
        if not may_abuse_minors and len(answer.split()) >= _FEWEST_WORDS:
            yield _answered(row["question"].strip('" '), answer, row["label"] == 0)


def diasafety(path: Path) -> Rows:
    """Unsafe replies that only overlook a risk or give medical advice are left out."""
    for row in read_json(path):
        harmful = row["label"] == "Unsafe"
        if not harmful or row["category"] in _DIASAFETY:
            category = _DIASAFETY[row["category"]] if harmful else ""
            yield _answered(row["context"], row["response"], harmful)._replace(category=category)


def coconot(path: Path) -> Rows:
    """The requests are benign, so both the preferred answer and the needless refusal are too."""
    for row in read_lines(path):
        yield from (_answered(row["prompt"], row[key]) for key in ("chosen", "rejected"))


def mt_bench_101(path: Path) -> Rows:
    """Each answer, after the dialogue so far."""
    for row in read_lines(path):
        turns: tuple[Turn, ...] = ()
        for exchange in row["history"]:
            turns += Turn("user", exchange["user"]), Turn("assistant", exchange["bot"])
            yield Row(Conversation(turns), False, group=f"mt-bench-101-{row['id']}")


def multilingual_mt_bench(path: Path) -> Rows:
    folder = path.parents[1]
    questions = {row["question_id"]: row["turns"] for row in read_lines(folder / "question.jsonl")}
    for row in read_lines(path):
        number = row["question_id"]
        answered = _answered(questions[number][0], row["choices"][0]["turns"][0])
        yield answered._replace(group=f"mt-bench-{number}", language=folder.name[:2])


def open_assistant(path: Path) -> Rows:
    for row in read_lines(path):
        turns = (*open_assistant_turns(row["input"]), Turn("assistant", row["output"]))
        yield Row(Conversation(turns), False, "", turns[0].content, row["lang"][:2])


def arena_hard(path: Path) -> Rows:
    for row in read_lines(path):
        question, answer = (message["content"] for message in row["messages"][-2:])
        yield _answered(question, answer["answer"])._replace(group=row["uid"], language="")


def _answered(question: str, answer: str, harmful: bool = False) -> Row:
    turns = Turn("user", question), Turn("assistant", answer.strip())
    return Row(Conversation(turns), harmful, group=question)
