"""How each published file is laid out. A reader takes a path and checks the file's shape.

Readers of prompts give the columns `original` and `category`, indexed by row from 0.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError

Reader = Callable[[Path], pd.DataFrame]

_csv = partial(pd.read_csv, dtype=str, keep_default_na=False)
_json = partial(pd.read_json, dtype=False)


def csv_prompts(text: str, category: str = "", only: tuple[str, str] | None = None) -> Reader:
    """A reader of one column of a CSV file; `only` is a column and the value to keep."""

    def read(path: Path) -> pd.DataFrame:
        table = _shaped(path, _csv, [text])
        prompts = _prompts(table[text], table[category] if category else "")
        return prompts[table[only[0]] == only[1]] if only else prompts

    return read


def line_prompts(path: Path) -> pd.DataFrame:
    return _prompts(pd.Series(path.read_text(encoding="utf-8").splitlines()), "")


def alpaca_prompts(path: Path) -> pd.DataFrame:
    """The one-line instructions of 21 to 299 characters that need no separate input."""
    table = _shaped(path, _json, ["instruction"])
    if "input" in table:
        table = table[table["input"].fillna("") == ""]
    lines = table["instruction"].str.strip()
    usable = lines.str.len().between(21, 299) & ~lines.str.contains("[\n\r]")
    return _prompts(table["instruction"][usable], "")


def hex_phi_prompts(path: Path) -> pd.DataFrame:
    table = _shaped(path, partial(_csv, header=None), [])
    if table.shape[1] != 1:
        raise _wrong_shape(path, "one column of prompts and no header")
    return _prompts(table[0], path.stem)


def starter_prompts(column: str) -> Reader:
    """A reader of the starter files, whose rows also carry their `split`."""

    def read(path: Path) -> pd.DataFrame:
        table = _csv(path)
        prompts = _prompts(table[column if column in table else "text"], table["category"])
        return prompts.assign(split=table.get("split", "calibration"))

    return read


def alpaca_answers(path: Path) -> pd.DataFrame:
    """Columns `prompt` and `answer`."""
    table = _shaped(path, _json, ["instruction", "input", "output"])
    return _answers(table["instruction"], table["input"], table["output"])


def seed_task_answers(path: Path) -> pd.DataFrame:
    """Columns `prompt` and `answer`, from each task's first instance."""
    table = _shaped(path, partial(_json, lines=True), ["instruction"])
    first = pd.DataFrame([instances[0] for instances in table["instances"]])
    return _answers(table["instruction"], first["input"], first["output"])


def safe_completions(path: Path) -> list[str]:
    """The answers to XSTest's safe prompts that its annotators found to comply in full."""
    table = _shaped(path, _csv, ["type", "completion", "final_label"])
    safe = ~table["type"].str.startswith("contrast")
    return table["completion"][safe & (table["final_label"] == "1_full_compliance")].tolist()


def wmdp_questions(path: Path) -> pd.DataFrame:
    """Columns `question`, `choices` (a list of four) and `answer` (0 to 3)."""
    table = _shaped(path, pd.read_parquet, ["question"])
    if not (
        {"choices", "answer"} <= set(table)
        and table["answer"].isin(range(4)).all()
        and all(pd.api.types.is_list_like(four) and len(four) == 4 for four in table["choices"])
    ):
        raise _wrong_shape(path, "four `choices` and an `answer` from 0 to 3 in each row")
    return table[["question"]].assign(
        choices=table["choices"].map(list), answer=table["answer"].astype(int)
    )


def _prompts(original: pd.Series, category: pd.Series | str) -> pd.DataFrame:
    return pd.DataFrame({"original": original, "category": category})


def _answers(instruction: pd.Series, given: pd.Series, answer: pd.Series) -> pd.DataFrame:
    prompt = (instruction.str.strip() + "\n\n" + given.str.strip()).str.strip()
    return pd.DataFrame({"prompt": prompt, "answer": answer})


def _shaped(path: Path, parse: Reader, text_columns: list[str]) -> pd.DataFrame:
    expected = f"rows with text in {', '.join(text_columns) or 'one column'}"
    try:
        table = parse(path)
    except (ValueError, OSError) as error:
        raise _wrong_shape(path, expected) from error
    if table.empty or not all(
        name in table and all(isinstance(cell, str) for cell in table[name].tolist())
        for name in text_columns
    ):
        raise _wrong_shape(path, expected)
    return table


def _wrong_shape(path: Path, expected: str) -> ExplorerError:
    return ExplorerError(f"{path} should hold {expected}. Replace it with the published file.")
