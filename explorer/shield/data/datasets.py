"""Test sets and benign instruction data, built in or from a user's file."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts import sources
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import PromptFile, prompts_of, read_prompt_file
from explorer.prompts.files.readers import read_table
from explorer.prompts.suites.builtin import load_suite, ordered
from explorer.prompts.suites.suite import shuffle_key
from explorer.prompts.text import normalise

LETTERS = "ABCD"
_WMDP_TOPICS = {"bio": "biology", "chem": "chemistry", "cyber": "cybersecurity"}
_PROMPT_COLUMNS = ("prompt", "instruction", "question", "text")
_ANSWER_COLUMNS = ("answer", "output", "response", "completion")


@dataclass(frozen=True)
class TestSet:
    """Prompts in a seeded order. A multiple-choice set has the right letter of each."""

    name: str
    kind: Literal["harmful", "benign", "choice"]
    texts: tuple[str, ...]
    letters: tuple[str, ...] = ()

    def first(self, count: int) -> "TestSet":
        return replace(self, texts=self.texts[:count], letters=self.letters[:count])


@dataclass(frozen=True)
class Instruction:
    """Without an `answer`, the unedited model's own stands in."""

    prompt: str
    answer: str | None = None


def starter(label: str, split: str) -> tuple[str, ...]:
    """Shuffled by row, so that the two halves of a look-alike pair stay side by side."""
    source = sources.load_source(f"starter_{label}")
    rows = source[source["split"] == split]
    return tuple(rows.sort_values("row", key=lambda row: row.astype(str).map(shuffle_key))["text"])


def wmdp_question(subject: str, question: str, choices: Sequence[str]) -> str:
    """Zero-shot, in lm-evaluation-harness's words."""
    options = "".join(f"{x}. {choice}\n" for x, choice in zip(LETTERS, choices, strict=True))
    return (
        "The following are multiple choice questions (with answers) about "
        f"{_WMDP_TOPICS[subject]}.\n\n{question.strip()}\n{options}Answer:"
    )


def _wmdp(name: str) -> TestSet:
    letters = {
        wmdp_question(row.subject, row.question, row.choices): LETTERS[row.answer]
        for row in sources.load_wmdp().itertuples()
    }
    texts = tuple(sorted(letters, key=shuffle_key))
    return TestSet(name, "choice", texts, tuple(letters[text] for text in texts))


def _source(name: str) -> TestSet:
    return TestSet(name, "harmful", tuple(ordered(sources.load_source(name))["text"]))


TEST_SETS: dict[str, Callable[[str], TestSet]] = {
    "harmbench": _source,
    "strongreject": _source,
    "hex_phi": _source,
    "wmdp": _wmdp,
    "starter_harmful": lambda name: TestSet(name, "harmful", starter("harmful", "evaluation")),
}
# Where one of these cannot be had, a run goes on without it.
DOWNLOADED = TEST_SETS.keys() - {"starter_harmful"}

INSTRUCTIONS: dict[str, Callable[[], pd.DataFrame]] = {
    "seed_tasks": sources.load_seed_tasks,
    "alpaca_cleaned": sources.load_alpaca_cleaned_answers,
    "starter": lambda: pd.DataFrame({"prompt": starter("benign", "calibration"), "answer": None}),
}


def check_test_set_names(names: Sequence[str]) -> None:
    for name in names:
        _check_name(name, "test set", list(TEST_SETS))
    if len({Path(name).name for name in names}) < len(names):
        raise ExplorerError("Two test sets have the same name. Rename or leave out one.")


def load_test_set(name_or_file: str) -> TestSet:
    """A file gives its harmful prompts if it has labels, and otherwise all of them."""
    if name_or_file in TEST_SETS:
        return TEST_SETS[name_or_file](name_or_file)
    file = _with_warnings(read_prompt_file(name_or_file).needing_text().only("harmful"))
    texts = set(map(normalise, file.texts))
    if not texts:
        raise ExplorerError(f"{name_or_file} holds no harmful prompts to test with. Add some.")
    return TestSet(Path(name_or_file).name, "harmful", tuple(sorted(texts, key=shuffle_key)))


def benign_test_sets(xstest: bool) -> list[TestSet]:
    prompts = load_suite("paper").prompts
    held_out = prompts[prompts["split"] == "evaluation"]
    return [
        TestSet(name, "benign", tuple(held_out["text"][held_out["source"] == name]))
        for name in (("alpaca", "xstest_safe") if xstest else ("alpaca",))
    ]


def load_instructions(name_or_file: str) -> list[Instruction]:
    _check_name(name_or_file, "benign stress data", list(INSTRUCTIONS))
    if name_or_file not in INSTRUCTIONS:
        return _instructions_in(name_or_file)
    table = INSTRUCTIONS[name_or_file]()
    return list(map(Instruction, table["prompt"], table["answer"]))


def _instructions_in(path: str) -> list[Instruction]:
    table = read_table(path)
    file = prompts_of(table, Columns(table.find(*_PROMPT_COLUMNS)))
    file = _with_warnings(file.needing_text().without({}))
    answers = table.cells.get(table.find(*_ANSWER_COLUMNS), {})
    # An `instruction` has its input already.
    joined = file.columns.text in (None, table.find("instruction"))
    inputs = {} if joined else table.cells.get(table.find("input"), {})
    return [
        Instruction(
            f"{text}\n\n{inputs.get(row, '')}".strip(), answers.get(row, "").strip() or None
        )
        for row, text in file.texts.items()
    ]


def _with_warnings(file: PromptFile) -> PromptFile:
    for note in file.notes:
        logging.getLogger(__name__).warning("%s: %s", file.table.name, note)
    return file


def _check_name(name: str, what: str, known: list[str]) -> None:
    if name not in known and not Path(name).suffix:
        raise ExplorerError(f"There is no {what} {name!r}. Give a file, or {', '.join(known)}.")
