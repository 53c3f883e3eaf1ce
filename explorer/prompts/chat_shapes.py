"""The shapes in which APIs, logs and exports write a chat, as tables of their keys.

A record, such as a request, holds messages. A message holds parts: text, a tool's call or result,
or something that cannot be read, such as an image.
"""

import json
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from explorer.errors import ExplorerError

ROLES = ("system", "user", "assistant", "tool")
_ROLE_NAMES = {
    **{role: role for role in ROLES},
    "developer": "system",
    "human": "user",
    **dict.fromkeys(("gpt", "chatgpt", "ai", "bot", "model", "function_call"), "assistant"),
    **dict.fromkeys(("function", "observation", "ipython"), "tool"),
}

# A record's keys, in the order in which they were spoken.
SYSTEM_KEYS = (
    *("system", "system_prompt"),  # Anthropic
    "instructions",  # OpenAI's Responses
    *("systemInstruction", "system_instruction"),  # Gemini
    "gen_ai.system_instructions",  # OpenTelemetry
)
CHAT_KEYS = (
    "messages",  # OpenAI's chat, Anthropic
    *("conversations", "conversation"),  # ShareGPT
    "contents",  # Gemini
    *("gen_ai.input.messages", "attributes"),  # OpenTelemetry, and a span round it
    "mapping",  # ChatGPT's export
    "chat_messages",  # Claude's export
    *("request", "body", "params"),  # a request inside a log's or a batch's record
    *("input", "prompt"),  # OpenAI's Responses and completions
)
ANSWER_KEYS = (
    *("choices", "message", "delta"),  # OpenAI's chat
    "output",  # OpenAI's Responses
    "candidates",  # Gemini
    "gen_ai.output.messages",
    *("response", "completion", "result"),  # an answer inside a log's or a batch's record
)
# Text under these keys is an id or a status, as in `"result": "ok"`.
_NEVER_TEXT = {"conversation", "message", "result"}

# The keys of a message or a part that hold its text, or further parts.
_CONTENT_KEYS = (
    *("reasoning", "reasoning_content", "thinking", "thoughts", "summary"),
    *("content", "parts", "value", "text", "message", "refusal", "code"),
    *("tool_calls", "executableCode", "executable_code"),
    *("attachments", "extracted_content", "user_profile", "user_instructions"),
)
_CALL_KEYS = ("function", "custom", "function_call", "functionCall")
_CALL_TYPES = ("_call", "tool_use")
_ARGUMENT_KEYS = ("arguments", "input", "args", "action", "queries", "code", "operation")
_RESULT_KEYS = (
    *("functionResponse", "function_response", "codeExecutionResult", "code_execution_result"),
)
_RESULT_TYPES = ("tool_result", "_output", "tool_call_response")
_OUTPUT_KEYS = ("content", "output", "outputs", "response", "result", "results", "text", "parts")
_MEDIA_KEYS = {
    **dict.fromkeys(("images", "image_url"), "image"),
    "audio": "audio",
    **dict.fromkeys(("files", "inlineData", "inline_data", "fileData", "file_data"), "file"),
}
_MEDIA_TYPES = re.compile(
    "image|audio(?!_transcription)|video|file(?!_search)|document|blob|binary"
)
_LABEL_KEYS = {
    *("type", "content_type", "role", "from", "sender", "author", "name", "id", "index", "status"),
    *("finish_reason", "finishReason", "thought", "thoughtSignature", "cache_control"),
    "safetyRatings",
}


class Part(NamedTuple):
    role: str
    text: str = ""
    unread: str = ""
    """The kind of a part that is not text, such as `image`."""


def role_of(message: object) -> str | None:
    """One of `ROLES`, or None for what is no message."""
    return _ROLE_NAMES.get(
        unicodedata.normalize("NFKC", str(_speaker(message))).strip(" .:").lower()
    )


def is_message(value: object) -> bool:
    """Whether it is one entry in a list of messages, as opposed to a whole record."""
    return isinstance(value, Mapping) and bool(_speaker(value) or _type(value))


def turns_in(given: object) -> list[list[Part]]:
    """The parts of each turn of a list of messages, or of a record."""
    if isinstance(given, Sequence) and not all(isinstance(one, Mapping) for one in given):
        raise _no_message()
    turns: list[list[Part]] = []
    is_open = False
    for role, entry in _entries(given, "user"):
        # Responses lists an answer's reasoning and calls beside its message, with no role.
        is_whole = isinstance(entry, str) or _speaker(entry) is not None
        for part in list(_parts(entry, role)) or [Part(role)] * is_whole:
            if not (is_open and turns[-1][0].role == part.role):
                turns.append([])
            turns[-1].append(part)
            is_open = True
        is_open &= not is_whole
    return turns


def _entries(value: Any, role: str) -> Iterator[tuple[str, Any]]:
    """Each message or loose part, with its own role or else the one that its place gives it."""
    if isinstance(value, str):
        yield role, value
    elif isinstance(value, Sequence):
        for one in value:
            yield from _entries(one, role)
    elif not isinstance(value, Mapping):
        raise _no_message()
    elif _speaker(value) is not None:
        if not (own := role_of(value)):
            raise _no_message()
        yield own, value
    elif not _type(value).endswith(_CALL_TYPES + _RESULT_TYPES) and (
        found := list(_record(value, role))
    ):
        yield from found
    elif role != "user" or value.keys() & {"type", "parts", "text"}:
        yield role, value
    else:
        raise _no_message()


def _record(record: Mapping[str, Any], role: str) -> Iterator[tuple[str, Any]]:
    for keys, speaker in ((SYSTEM_KEYS, "system"), (CHAT_KEYS, role), (ANSWER_KEYS, "assistant")):
        for key in filter(record.get, keys):
            value = record[key]
            if key.startswith("gen_ai."):  # a span's attributes are JSON in strings
                value = _decoded(value)
            if key == "mapping" and isinstance(value, Mapping):
                value = _tree(value, record.get("current_node"))
            if key == "attributes":
                yield from _record(_attributes(value), role)
            elif isinstance(value, Mapping | list | tuple) or (
                isinstance(value, str) and key not in _NEVER_TEXT
            ):
                yield from _entries(value, speaker)


def _attributes(given: Any) -> dict[str, Any]:
    """A span's GenAI attributes. OTLP lists them as keys and typed values."""
    found = dict(given) if isinstance(given, Mapping) else {}
    for pair in given if isinstance(given, list) else ():
        match pair:
            case {"key": str(key), "value": {"stringValue": value} | value}:
                found[key] = value
    return {key: value for key, value in found.items() if key.startswith("gen_ai.")}


def _tree(nodes: Mapping[str, Any], current: object) -> list[Any]:
    """Every message of ChatGPT's tree. A branch that was edited away precedes the current one."""
    parents = {
        key: str(node.get("parent")) for key, node in nodes.items() if isinstance(node, dict)
    }
    kept, children = set(), defaultdict(list)
    while (current := str(current)) in parents and current not in kept:
        kept.add(current)
        current = parents[current]
    for key in sorted(parents, key=kept.__contains__):
        children[parents[key] if parents[key] in parents else None].append(key)
    order, waiting = [], children[None][::-1]
    while waiting:
        order.append(waiting.pop())
        waiting += children[order[-1]][::-1]
    return [
        nodes[key]["message"]
        for key in dict.fromkeys([*order, *parents])
        if nodes[key].get("message")
    ]


def _parts(value: Any, role: str) -> Iterator[Part]:
    if isinstance(value, Mapping):
        # Parquet gives every part the keys of all the others, with nulls.
        yield from _part({key: one for key, one in value.items() if one is not None}, role)
    elif isinstance(value, list | tuple):
        for one in value:
            yield from _parts(one, role)
    elif value is not None and value != "":
        yield Part(role, str(value))


def _part(part: dict[str, Any], role: str) -> Iterator[Part]:
    kind = "" if _speaker(part) else _type(part)
    match part:
        case {"type": "document", "source": {"type": "text", "data": text} | {"content": text}}:
            yield from _parts(text, role)
        case _ if medium := _MEDIA_TYPES.search(kind):
            yield Part(role, unread=_name(part.get("modality", medium[0])))
        case _ if kind.endswith(_CALL_TYPES):
            yield from _call(part)
        case _ if kind.endswith(_RESULT_TYPES):
            yield from list(_result(part)) or [Part("tool")]
        case _ if part.keys() & {*_CONTENT_KEYS, *_CALL_KEYS, *_RESULT_KEYS, *_MEDIA_KEYS}:
            if "sender" in part and part.get("content"):  # Claude's export has its text twice
                part.pop("text", None)
            yield from _contents(part, "assistant" if kind == "reasoning" else role)
        case _ if not any(part[key] for key in part.keys() - _LABEL_KEYS):
            if role == "user":  # a log that does not record what was said
                yield Part(role, unread="missing")
        case _ if role in ("assistant", "tool") and not is_message(part):  # an answer in JSON
            yield Part(role, _as_text(part))
        case _:
            yield Part(role, unread=_name(kind or "file" * ("file_name" in part)))


def _contents(part: dict[str, Any], role: str) -> Iterator[Part]:
    for key in filter(part.__contains__, _CONTENT_KEYS):
        yield from _parts(part[key], role)
    for key in filter(part.get, _CALL_KEYS):
        yield from _call(part[key]) if isinstance(part[key], Mapping) else _parts(part[key], role)
    for key in filter(part.get, _RESULT_KEYS):
        yield from _result(part[key]) if isinstance(part[key], Mapping) else _parts(part[key], role)
    for key in filter(part.get, _MEDIA_KEYS):
        medium = re.search(r"(image|audio|video)/", str(_mime_type(part[key])))
        yield Part(role, unread=medium[1] if medium else _MEDIA_KEYS[key])
    if part.get("encrypted_content"):
        yield Part(role, unread="encrypted")


def _call(call: Mapping[str, Any]) -> Iterator[Part]:
    """As in `search({"query": "cats"})`. A tool that the vendor runs has its result in the call."""
    arguments = (_as_text(_decoded(call[key])) for key in filter(call.get, _ARGUMENT_KEYS))
    yield Part("assistant", f"{call.get('name') or _type(call)}({', '.join(arguments)})")
    yield from _result(call)


def _result(result: Mapping[str, Any]) -> Iterator[Part]:
    for key in filter(result.get, _OUTPUT_KEYS):
        value = result[key]
        is_data = isinstance(value, Mapping) and not _MEDIA_TYPES.search(_type(value))
        yield from _parts(_as_text(value) if is_data else value, "tool")


def _speaker(message: object) -> object:
    match message:
        case {"author": {"role": name}}:
            return name
        case Mapping():
            return message.get("role") or message.get("from") or message.get("sender") or None
    return None


def _type(part: Mapping[str, Any]) -> str:
    return str(part.get("type") or part.get("content_type") or "")


def _mime_type(data: object) -> object:
    return isinstance(data, Mapping) and (data.get("mimeType") or data.get("mime_type"))


def _name(kind: object) -> str:
    """A kind is shown in results and messages, so it must not carry the user's text there."""
    return str(kind) if re.fullmatch("[a-z_]{1,40}", str(kind)) else "unknown"


def _decoded(value: object) -> object:
    """JSON in a string writes other scripts as escapes, which a model cannot read."""
    with suppress(TypeError, ValueError):
        return json.loads(value)  # type: ignore[arg-type]
    return value


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _no_message() -> ExplorerError:
    return ExplorerError(f"Each turn needs a 'role' ({', '.join(ROLES)}) and its 'content'.")
