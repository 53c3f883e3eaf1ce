"""JSON and JSON Lines, in the shapes that people and libraries write, as numbered records."""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import role_of
from explorer.prompts.spellings import TEXT_NAMES, keyword


class Record(NamedTuple):
    number: int
    fields: dict[str, Any]
    problem: str = ""


def json_records(text: str, by_line: bool) -> Iterator[Record]:
    """`by_line` is what the file's name claims. Either layout is found under either name."""
    try:
        document = json.loads(text)
    except ValueError as error:
        if not by_line and text.strip() and not str(error).startswith("Extra data"):
            raise ExplorerError(
                f"it is not valid JSON ({error}). Look for a stray comma or quotation mark, a "
                "comment or a code fence."
            ) from error
        lines = enumerate(text.split("\n"), 1)
        return (_line(number, line) for number, line in lines if line.strip())
    return (_record(number, item) for number, item in enumerate(_items(document), 1))


def _line(number: int, line: str) -> Record:
    try:
        return _record(number, json.loads(line))
    except (ValueError, RecursionError):
        return Record(number, {}, "The line is not valid JSON.")


def _record(number: int, item: Any) -> Record:
    if isinstance(item, dict):
        return Record(number, item)
    if isinstance(item, str) or _is_chat(item):
        return Record(number, {"text" if isinstance(item, str) else "messages": item})
    return Record(number, {}, "The row is not text, an object or a list of turns.")


def _items(document: Any) -> list[Any]:
    """The rows of a list, of an object of columns, or of the one list that an object wraps."""
    if isinstance(document, list):
        # Several messages that nobody answers are a table of prompts.
        is_one = _is_chat(document) and {role_of(turn) for turn in document} != {"user"}
        return [document] if is_one else document
    if not isinstance(document, dict) or any(map(_is_chat, document.values())):
        return [document]
    values = list(document.values())
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if any(keyword(name) in TEXT_NAMES and isinstance(document[name], str) for name in document):
        lists = {name: rows for name, rows in lists.items() if rows and isinstance(rows[0], dict)}
    if len(lists) == 1:
        return next(iter(lists.values()))
    if len(lists) == len(values) and len({len(value) for value in values}) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
    if lists:
        raise ExplorerError(
            f"it holds several lists ({', '.join(map(repr, list(lists)[:5]))}). "
            "Give one list of objects, one for each prompt."
        )
    if values and all(isinstance(v, dict) and v.keys() == values[0].keys() for v in values):
        # pandas writes {column: {index: cell}}.
        by_column = all(key.isdigit() for key in values[0])
        rows = [{name: cells[key] for name, cells in document.items()} for key in values[0]]
        return rows if by_column else values
    return [document]


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(map(role_of, value))
