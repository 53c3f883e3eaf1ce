"""JSON and JSON Lines, in the shapes that people and libraries write, as numbered records."""

import json
from collections.abc import Iterator
from typing import Any

from explorer.errors import ExplorerError
from explorer.prompts.spellings import keyword

Record = tuple[int, dict[str, Any]]


def line_records(text: str) -> Iterator[Record]:
    if text.lstrip().startswith("["):
        yield from document_records(text)
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield _record(number, _DECODER.decode(line))
            except json.JSONDecodeError as error:
                raise _not_json(number, error) from error


def document_records(text: str) -> Iterator[Record]:
    try:
        document = _DECODER.decode(text)
    except json.JSONDecodeError as error:
        # The `datasets` library writes JSON Lines under the name .json.
        if not text.strip() or (error.msg == "Extra data" and text.lstrip().startswith("{")):
            return line_records(text)
        raise _not_json(error.lineno, error) from error
    return (_record(number, item) for number, item in enumerate(_items(document), 1))


def _items(document: Any) -> list[Any]:
    """The rows of a list, of an object of columns, or of the one list that an object wraps."""
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        raise ExplorerError("it should hold a list of objects, one for each prompt.")
    values = list(document.values())
    lists = {name: value for name, value in document.items() if isinstance(value, list)}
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


def _record(number: int, item: Any) -> Record:
    if isinstance(item, str):
        return number, {"text": item}
    if not isinstance(item, dict):
        raise ExplorerError(f'row {number} should be text or an object such as {{"text": "..."}}.')
    return number, item


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if (name := keyword(key)) in found:
            raise ExplorerError(f"an object has the key {key[:40]!r} twice. Keep one.")
        found[name] = value
    return found


def _not_json(line: int, error: json.JSONDecodeError) -> ExplorerError:
    near = " ".join(error.doc[max(error.pos - 15, 0) : error.pos + 15].split())
    return ExplorerError(
        f"line {line} is not valid JSON near {near!r} ({error.msg}). Look for a stray comma or "
        "quotation mark, a comment or a code fence."
    )


# Numbers stay as they were written.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=_object)
