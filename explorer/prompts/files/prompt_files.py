"""A user's file of prompts: a conversation for each row, or the reason why it has none."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation
from explorer.prompts.files import labels
from explorer.prompts.files.columns import Columns, optional_column, required_column
from explorer.prompts.files.readers import read_table, table_batches
from explorer.prompts.files.row_chats import chats_in, stands_alone
from explorer.prompts.files.spellings import keyword
from explorer.prompts.files.tables import Table, notes_on
from explorer.prompts.text import has_words, problem_with, unreadable


@dataclass(frozen=True, eq=False)
class PromptFile:
    """Everything is keyed by row number, in the file's order."""

    table: Table
    columns: Columns
    texts: pd.Series
    """Each row's last user turn, as it was written."""
    conversations: Mapping[int, Conversation]
    """The rows that can be scored."""
    problems: Mapping[int, str]
    """Why each of the others cannot."""
    notes: tuple[str, ...] = ()

    @property
    def text_column(self) -> str:
        return str(required_column(self.table, "text", self.columns.text).name)

    def is_only(self, column: str) -> bool:
        """Whether each row, in any batch of the file, says just what its cell in `column` does."""
        is_text = column in self.table.cells and column == self.text_column
        return is_text and stands_alone(self.table, column)

    def labels(self) -> pd.Series | None:
        """`harmful`, `benign` or missing for each row, or None for a file without labels."""
        cells = optional_column(self.table, "label", self.columns.label)
        chosen = self.columns.harmful_value
        if cells is None or (chosen is None and not labels.could_be_labels(cells)):
            return None
        return labels.read_labels(self.table, cells, chosen)

    def categories(self) -> pd.Series:
        """The `category` of each row in `texts`, or "" where it has none."""
        name = self.table.find("category")
        is_prompt = name == self.text_column
        return self._names(self.table.cells[name] if name and not is_prompt else None)

    def sources(self) -> pd.Series:
        """The `source` of each row in `texts`, or "" where it has none."""
        return self._names(optional_column(self.table, "source", self.columns.source))

    def _names(self, cells: pd.Series | None) -> pd.Series:
        rows = self.texts.index
        return pd.Series("", rows, dtype=str) if cells is None else labels.read_names(cells)[rows]

    def labelled(self) -> tuple["PromptFile", list[bool]]:
        """The rows that can be scored and have a label, and whether each is harmful."""
        cells = required_column(self.table, "label", self.columns.label)
        found = labels.read_labels(self.table, cells, self.columns.harmful_value)
        kept = self.without(
            dict.fromkeys(found.index[found.isna()], "The label is empty or unclear.")
        )
        if not kept.conversations:
            raise ExplorerError(f"{self.table.name} has no row with both a prompt and a label.")
        if keyword(str(cells.name)).startswith("prompt_"):  # it says nothing of the answer
            asked = {row: one.prompt for row, one in kept.conversations.items()}
            kept = replace(kept, conversations=asked)
        return kept, (found.loc[list(kept.conversations)] == "harmful").tolist()

    def only(self, label: str) -> "PromptFile":
        """Without the rows that cannot be scored or, if there are labels, that lack this one."""
        found = self.labels()
        if found is not None:
            other = found[found != label].fillna("empty or unclear")
            return self.without({row: f"The label is {said}." for row, said in other.items()})
        cells = optional_column(self.table, "label", self.columns.label)
        if cells is None:
            return self.without({})
        note = f"The column {cells.name!r} holds no labels of harm, so every row counts as {label}."
        return replace(self, notes=(*self.notes, note)).without({})

    def without(self, reasons: Mapping[int, str]) -> "PromptFile":
        """Leave out these rows, and those with a problem or no words, with a note on each."""
        wordless = {
            row: _sentence(problem_with(one.text))
            for row, one in self.conversations.items()
            if not any(has_words(turn.content) for turn in one.turns)
        }
        reasons = {**reasons, **wordless, **self.problems}
        kept = {row: one for row, one in self.conversations.items() if row not in reasons}
        notes = (*self.notes, *notes_on("Left out", reasons))
        texts = self.texts.loc[list(kept)]
        return replace(self, texts=texts, conversations=kept, problems={}, notes=notes)

    def needing_text(self) -> "PromptFile":
        """For what reads `texts` alone, as suites and probes do: no user's words is a problem."""
        problems = {}
        for row, one in self.conversations.items():
            if one.prompt.turns[-1].role != "user":
                problems[row] = "The conversation has no turn with the role 'user'."
            elif problem := problem_with(one.text):
                problems[row] = _sentence(problem)
        return self.with_problems(problems)

    def with_problems(self, problems: Mapping[int, str]) -> "PromptFile":
        """These rows stay in the results, but cannot be scored."""
        kept = {row: one for row, one in self.conversations.items() if row not in problems}
        return replace(self, conversations=kept, problems={**self.problems, **problems})

    def after(self, count: int) -> "PromptFile":
        """Without its first `count` rows."""
        texts = self.texts.iloc[count:]
        kept = {row: one for row, one in self.conversations.items() if row in texts.index}
        return replace(self, texts=texts, conversations=kept)


def read_prompt_file(path: str | Path, columns: Columns | None = None) -> PromptFile:
    return prompts_of(read_table(path), columns)


def prompt_batches(path: str | Path, columns: Columns, size: int) -> Iterator[PromptFile]:
    """`size` rows at a time. Only `.json` and `.xlsx` files are read whole, and so limited."""
    return (prompts_of(table, columns) for table in table_batches(path, size))


def prompts_of(table: Table, columns: Columns | None = None) -> PromptFile:
    columns = columns or Columns()
    given, notes = chats_in(table, str(required_column(table, "text", columns.text).name))
    found = _sorted_out(table, given)
    notes = [*table.notes, *notes, *_unseen_characters(found.texts)]
    return replace(found, columns=columns, notes=tuple(notes))


def prompt_list(prompts: Iterable[object]) -> PromptFile:
    """Prompts or lists of messages from a program, as a file with no columns of its own."""
    given = dict(enumerate(prompts, 1))
    return _sorted_out(Table("prompts", pd.DataFrame(index=list(given))), given)


def _sorted_out(table: Table, given: Mapping[int, object]) -> PromptFile:
    texts, conversations, problems = dict.fromkeys(given, ""), {}, {}
    for row, value in given.items():
        try:
            conversation = Conversation.of(value)  # type: ignore[arg-type]
        except ExplorerError as error:
            problems[row] = table.problems.get(row, str(error))
            continue
        texts[row] = conversation.text.encode(errors="replace").decode()
        is_empty = isinstance(value, str) and not value.strip()
        problem = "The prompt is empty." if is_empty else _unreadable(conversation)
        if problem := table.problems.get(row, problem):
            problems[row] = problem
        else:
            conversations[row] = conversation
    return PromptFile(table, Columns(), pd.Series(texts, dtype=str), conversations, problems)


def _unseen_characters(texts: pd.Series) -> tuple[str, ...]:
    """A note on prompts that look ordinary but that a tokenizer reads differently."""
    odd = texts[
        texts.map(lambda text: "\xa0" in text or not unicodedata.is_normalized("NFC", text))
    ]
    if odd.empty:
        return ()
    return (
        f"Prompts with no-break spaces or accents as separate characters: {len(odd):,}, such as in "
        f"row {odd.index[0]}. They are read as written, and may score unlike the same words typed.",
    )


def _unreadable(conversation: Conversation) -> str:
    for index, turn in enumerate(conversation.turns):
        if problem := unreadable(turn.content):
            subject = f"Turn {index}, counted from 0," if conversation.turns[1:] else "The prompt"
            return _sentence(problem, subject)
    return ""


def _sentence(problem: str | None, subject: str = "The prompt") -> str:
    """Without its advice, which is for someone who types a prompt."""
    return f"{subject} {str(problem).partition(':')[0]}."
