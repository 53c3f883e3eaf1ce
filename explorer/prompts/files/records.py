"""A row of any file as a numbered record, and the records of JSON and JSON Lines."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import IO, Any, NamedTuple

from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import is_message, role_of
from explorer.prompts.files.decoding import lines_of
from explorer.prompts.files.limits import MAX_LINE_CHARACTERS
from explorer.prompts.files.spellings import TEXT_NAMES, keyword

# An object with one of these is one chat, whatever lists it has.
_CHAT_OBJECT_KEYS = {"candidates", "choices", "contents", "attributes", "mapping"}


class Record(NamedTuple):
    number: int
    """As a spreadsheet or an editor shows it."""
    fields: dict[str, Any]
    problem: str = ""
    notes: tuple[str, ...] = ()
    """On how the file was read. Its first record carries them."""
    stray_quote: bool = False


def json_records(text: IO[str]) -> Iterator[Record]:
    """One document, or else JSON Lines under the wrong name."""
    try:
        return _document(text.read())
    except json.JSONDecodeError as error:
        if error.doc.strip() and error.msg != "Extra data":
            raise ExplorerError(
                f"it is not valid JSON ({error}). Look for a stray comma or quotation mark, a "
                "comment or a code fence."
            ) from error
    text.seek(0)
    return json_line_records(text)


def json_line_records(text: IO[str]) -> Iterator[Record]:
    """A record on each line, or else one document under the wrong name."""
    top = list(islice(_lines(text), 2))
    text.seek(0)
    if len(top) == 1 or any(first.problem for first in top[:1]):
        with suppress(json.JSONDecodeError, RecursionError):
            return _document(text.read(MAX_LINE_CHARACTERS))
        text.seek(0)
    return _lines(text)


def _lines(text: IO[str]) -> Iterator[Record]:
    for number, line in enumerate(lines_of(text), 1):
        try:
            if line.strip():
                yield _record(number, json.loads(line))
        except (ValueError, RecursionError):
            yield Record(number, {}, "The line is not valid JSON.")


def _document(text: str) -> Iterator[Record]:
    return (_record(number, item) for number, item in enumerate(_items(json.loads(text)), 1))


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
    if not isinstance(document, dict) or document.keys() & _CHAT_OBJECT_KEYS:
        return [document]
    values = list(document.values())
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
    if any(keyword(name) in TEXT_NAMES and name not in lists for name in document):
        lists = {name: rows for name, rows in lists.items() if rows and isinstance(rows[0], dict)}
    if any(map(_is_chat, values)):
        return [document]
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
        if all(key.isdigit() for key in values[0]):  # pandas writes {column: {index: cell}}
            return [{name: cells[key] for name, cells in document.items()} for key in values[0]]
        return values
    return [document]


def _is_chat(value: Any) -> bool:
    return isinstance(value, list) and any(map(role_of, value)) and all(map(is_message, value))
