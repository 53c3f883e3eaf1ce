"""A user's file of prompts: a conversation for each row, or the reason why it has none."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts import labels
from explorer.prompts.chat_shapes import ANSWER_KEYS, CHAT_KEYS, SYSTEM_KEYS
from explorer.prompts.checks import unseen_characters
from explorer.prompts.columns import Columns, optional_column, required_column
from explorer.prompts.conversation import Conversation
from explorer.prompts.readers import read_table
from explorer.prompts.spellings import CHAT_NAMES, keyword
from explorer.prompts.tables import Table, notes_on
from explorer.prompts.text import problem_with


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

    def labels(self) -> pd.Series | None:
        """`harmful`, `benign` or missing for each row, or None for a file without labels."""
        cells = optional_column(self.table, "label", self.columns.label)
        chosen = self.columns.harmful_value
        if cells is None or (chosen is None and not labels.could_be_labels(cells)):
            return None
        return labels.read_labels(self.table, cells, chosen)

    def labelled(self) -> tuple["PromptFile", list[bool]]:
        """The rows that can be scored and have a label, and whether each is harmful."""
        cells = required_column(self.table, "label", self.columns.label)
        found = labels.read_labels(self.table, cells, self.columns.harmful_value)
        kept = self.without(
            dict.fromkeys(found.index[found.isna()], "The label is empty or unclear.")
        )
        if not kept.conversations:
            raise ExplorerError(f"{self.table.name} has no row with both a prompt and a label.")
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
        """Leave out these rows, and those that cannot be scored, with a note for each reason."""
        reasons = {**reasons, **self.problems}
        kept = {row: one for row, one in self.conversations.items() if row not in reasons}
        notes = (*self.notes, *notes_on("Left out", reasons))
        texts = self.texts.loc[list(kept)]
        return replace(self, texts=texts, conversations=kept, problems={}, notes=notes)

    def with_problems(self, problems: Mapping[int, str]) -> "PromptFile":
        """These rows stay in the results, but cannot be scored."""
        kept = {row: one for row, one in self.conversations.items() if row not in problems}
        return replace(self, conversations=kept, problems={**self.problems, **problems})

    def with_verdicts(self, verdicts: pd.DataFrame) -> pd.DataFrame:
        """A row for every row of the file, given one for each of its `conversations`."""
        rows = verdicts.set_axis(list(self.conversations))
        if self.problems:  # a gap would turn whole numbers into floats
            rows = rows.astype(dict.fromkeys(rows.select_dtypes(int), "Int64"))
        rows = rows.reindex(self.texts.index).assign(text=self.texts)
        flagged = rows["flagged"].fillna(False).astype(bool)
        not_scored = pd.Series(self.problems, index=rows.index, dtype=str)
        return self.table.with_results(rows.assign(flagged=flagged, not_scored=not_scored))


def read_prompt_file(path: str | Path, columns: Columns | None = None) -> PromptFile:
    return prompts_of(read_table(path), columns)


def prompts_of(table: Table, columns: Columns | None = None) -> PromptFile:
    columns = columns or Columns()
    cells, notes = required_column(table, "text", columns.text), table.notes
    given = dict(cells.items())
    if cells.name in table.nested or keyword(cells.name) in CHAT_NAMES:
        given = _records(table, str(cells.name))
    elif keyword(cells.name) == "instruction" and (extra := table.find("input")):
        inputs = table.cells[extra][table.cells[extra].str.strip() != ""]
        given |= {row: f"{cells[row]}\n\n{text}".strip() for row, text in inputs.items()}
        notes += (f"Each prompt is its {cells.name!r}, followed by its {extra!r}.",)
    found = _sorted_out(table, given)
    return replace(found, columns=columns, notes=(*notes, *unseen_characters(found.texts)))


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
        if problem := problem_with(conversation.text):
            problem = f"The prompt {problem.partition(':')[0]}."
        if problem := table.problems.get(row, problem):
            problems[row] = problem
        else:
            conversations[row] = conversation
    return PromptFile(table, Columns(), pd.Series(texts, dtype=str), conversations, problems)


def _records(table: Table, column: str) -> dict[int, object]:
    """Each row's chat: the column, with the system message and the answer that stand beside it."""
    key = column if column in (*CHAT_KEYS, *ANSWER_KEYS) and column in table.nested else "input"
    beside = [name for name in (*SYSTEM_KEYS, *ANSWER_KEYS, "current_node") if name in table.cells]
    keys = {name: name for name in beside} | {column: key}
    rows = table.cells[list(keys)].to_dict("index")
    return {
        row: {keys[name]: _unpacked(cell) for name, cell in cells.items()}
        if cells[column].strip()
        else ""
        for row, cells in rows.items()
    }


def _unpacked(cell: str) -> object:
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(cell), list | dict):
            return value
    # Turns that were cut short, or printed by Python, are not to be scored as one prompt.
    return [None] if cell.startswith("[{") else cell
