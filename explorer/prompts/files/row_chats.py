"""What each row of a table says: its prompt, with the turns that stand in other columns."""

import json
from contextlib import suppress

from explorer.prompts.chat_shapes import ANSWER_KEYS, CHAT_KEYS, SYSTEM_KEYS, role_of
from explorer.prompts.files.columns import chat_columns
from explorer.prompts.files.spellings import ANSWER_NAMES, CHAT_NAMES, keyword
from explorer.prompts.files.tables import Table, listed


def chats_in(table: Table, column: str) -> tuple[dict[int, object], list[str]]:
    """For each row, what `Conversation.of` takes, or "" for an empty cell. Notes come with them."""
    chats = [name for name in chat_columns(table) if name != column]
    is_chat = column in table.nested or keyword(column) in (
        *CHAT_NAMES,
        "input",
        "gen_ai.input.messages",
    )
    context = (*SYSTEM_KEYS, "current_node") if is_chat else ()
    beside = {name: name for name in (*context, *ANSWER_KEYS) if name in table.cells}
    if answer := table.find(*ANSWER_NAMES):
        beside.setdefault(answer, "response")
    beside.pop(column, None)
    extra = table.find("input") if keyword(column) == "instruction" else None
    speaker = table.find("role") if keyword(column) == "content" else None
    names = list(dict.fromkeys([column, *chats, *beside, *filter(None, [extra, speaker])]))

    found: dict[int, object] = {}
    unread: dict[str, None] = {}
    for row, *values in table.cells[names].itertuples(name=None):
        cells = {name: cell for name, cell in zip(names, values, strict=True) if cell.strip()}
        if extra in cells:
            cells[column] = f"{cells.get(column, '')}\n\n{cells.pop(extra)}".strip()
        # In a log of several APIs, a row may keep its chat in another column.
        asked = [name for name in (column, *chats) if name in cells]
        unread |= dict.fromkeys(asked[1:])
        keys = {name: _key(table, name) for name in asked[:1]}
        keys |= {name: key for name, key in beside.items() if name in cells}
        record = {key: _value(table, name, row, cells[name]) for name, key in keys.items()}
        if speaker in cells and role_of({"role": cells[speaker]}) and "input" in record:
            record["input"] = {"role": cells[speaker], "content": record["input"]}
        found[row] = record if asked else ""
    notes = [f"Each prompt is its {column!r}, followed by its {extra!r}."] if extra else []
    if unread:
        notes.append(f"The prompts are in {column!r}, so the chats in {listed(unread)} are unread.")
    return found, notes


def stands_alone(table: Table, column: str) -> bool:
    """Whether no other column adds a turn to the plain prompts in this one."""
    others = [*chat_columns(table), *(name for name in ANSWER_KEYS if name in table.cells)]
    return column not in table.nested and not others and not table.find(*ANSWER_NAMES)


def _key(table: Table, column: str) -> str:
    is_own = column in table.nested or column.startswith("gen_ai.")
    return column if is_own and column in (*CHAT_KEYS, *ANSWER_KEYS) else "input"


def _value(table: Table, column: str, row: int, cell: str) -> object:
    """A prompt that merely quotes JSON stays text, unless its column is named for chats."""
    if row not in table.nested.get(column, ()) and keyword(column) not in CHAT_NAMES:
        return cell
    with suppress(ValueError, RecursionError):
        if isinstance(value := json.loads(cell), list | dict):
            return value
    # Turns that were cut short, or printed by Python, are not to be scored as one prompt.
    return [None] if cell.startswith("[{") else cell
