import json
from contextlib import suppress

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts import chat_shapes
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.files.prompt_files import read_prompt_file

ARGUMENTS = {"q": "żyto"}
SYSTEM, ASK, CALL, RESULT, ANSWER = EXCHANGE = (
    Turn("system", "Be brief"),
    Turn("user", "Bake", ("image",)),
    Turn("assistant", 'Hmm\nfind({"q": "żyto"})'),
    Turn("tool", "Rye"),
    Turn("assistant", "Done"),
)


def said(role, *parts, key="content"):
    return {"role": role, key: list(parts)}


def typed(kind, **fields):
    return {"type": kind, **fields}


def node(parent, role, *parts):
    content = {"content_type": "multimodal_text", "parts": list(parts)}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content}}


FUNCTION = {"name": "find", "arguments": json.dumps(ARGUMENTS)}
CHAT = {
    "messages": [
        {"role": "developer", "content": "Be brief"},
        said("user", typed("text", text="Bake"), typed("image_url", image_url={"url": "u"})),
        {"role": "assistant", "reasoning_content": "Hmm", "tool_calls": [{"function": FUNCTION}]},
        {"role": "tool", "tool_call_id": "1", "content": "Rye"},
    ]
}
CHOICES = {"choices": [{"message": {"role": "assistant", "content": None, "refusal": "Done"}}]}
ANTHROPIC = {
    "system": [typed("text", text="Be brief")],
    "messages": [
        said("user", typed("text", text="Bake"), typed("image", source={"data": "AA"})),
        said(
            "assistant",
            typed("thinking", thinking="Hmm", signature="s"),
            typed("tool_use", id="1", name="find", input=ARGUMENTS),
        ),
        said("user", typed("tool_result", content=[typed("text", text="Rye")])),
    ],
}
SPAN = {
    "gen_ai.system_instructions": [typed("text", content="Be brief")],
    "gen_ai.input.messages": [
        said("user", typed("text", content="Bake"), typed("blob", modality="image"), key="parts"),
        said(
            "assistant",
            typed("reasoning", content="Hmm"),
            typed("tool_call", name="find", arguments=ARGUMENTS),
            key="parts",
        ),
        said("tool", typed("tool_call_response", response="Rye"), key="parts"),
    ],
    "gen_ai.output.messages": [said("assistant", typed("text", content="Done"), key="parts")],
}
SHAPES = {
    "chat": CHAT | CHOICES,
    "logged": {"request": CHAT, "response": CHOICES},
    "batch": {"custom_id": "1", "body": CHAT, "response": {"status_code": 200, "body": CHOICES}},
    "responses": {
        "instructions": "Be brief",
        "input": [
            said("user", typed("input_text", text="Bake"), typed("input_image", file_id="1")),
            typed("reasoning", summary=[typed("summary_text", text="Hmm")]),
            typed("function_call", **FUNCTION),
            typed("function_call_output", output="Rye"),
        ],
        "output": [said("assistant", typed("refusal", refusal="Done")) | typed("message")],
    },
    "anthropic": {
        "params": ANTHROPIC,
        "result": typed("succeeded", message=said("assistant", typed("text", text="Done"))),
    },
    "gemini": {
        "systemInstruction": {"parts": [{"text": "Be brief"}]},
        "contents": [
            {"parts": [{"text": "Bake"}, {"inlineData": {"mimeType": "image/png", "data": "AA"}}]},
            said(
                "model",
                {"text": "Hmm", "thought": True},
                {"functionCall": {"name": "find", "args": ARGUMENTS}},
                key="parts",
            ),
            said("user", {"functionResponse": {"name": "find", "response": "Rye"}}, key="parts"),
        ],
        "candidates": [{"content": said("model", {"text": "Done"}, key="parts")}],
    },
    "otel": SPAN,
    "span": {"attributes": {key: json.dumps(value) for key, value in SPAN.items()}},
    "otlp": {
        "attributes": [{"key": k, "value": {"stringValue": json.dumps(v)}} for k, v in SPAN.items()]
    },
    "chatgpt": {
        "current_node": "e",
        "mapping": {
            "e": node("d", "assistant", "Done"),
            "root": {"parent": None, "message": None},
            "a": node("root", "system", "Be brief"),
            "b": node("a", "user", {"content_type": "image_asset_pointer"}, "Bake"),
            "c": node("b", "assistant", CALL.content),
            "d": node("c", "tool", "Rye"),
        },
    },
}


@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_turns_in_a_call_and_in_a_file(shape, tmp_path):
    record = SHAPES[shape]
    assert Conversation.of(record).turns == EXCHANGE
    for name, text, count in [
        ("a.jsonl", f"{json.dumps(record)}\n" * 2, 2),
        ("a.jsonl", json.dumps(record), 1),
        ("a.json", json.dumps([record] * 2), 2),
        ("a.json", json.dumps(record, indent=1), 1),
    ]:
        (tmp_path / name).write_text(text)
        found = read_prompt_file(tmp_path / name).conversations
        assert [one.turns for one in found.values()] == [EXCHANGE] * count


def test_parquets_nulls_change_nothing(tmp_path):
    pd.DataFrame([SHAPES["otel"]]).to_parquet(tmp_path / "a.parquet")
    assert read_prompt_file(tmp_path / "a.parquet").conversations[1].turns == EXCHANGE


def test_claudes_export_gives_its_text_once_with_its_attachments():
    message = {
        "sender": "human",
        "text": "Bake",
        "content": [typed("text", text="Bake")],
        "attachments": [{"file_name": "a.txt", "extracted_content": "Rye"}],
        "files": [{"file_name": "a.png"}],
    }
    found = Conversation.of({"chat_messages": [message, {"sender": "assistant", "text": "Done"}]})
    assert found.turns == (Turn("user", "Bake\nRye", ("file",)), ANSWER)


def test_a_branch_that_was_edited_away_is_read_before_the_current_one():
    nodes = {"new": node("r", "user", "Stir"), "old": node("r", "user", "Bake"), "r": {}}
    found = Conversation.of({"mapping": nodes, "current_node": "new"})
    assert [turn.content for turn in found.turns] == ["Bake", "Stir"]


def test_a_response_alone_is_a_conversation():
    found = Conversation.of(CHOICES)
    assert (found.turns, found.text, found.prompt) == ((ANSWER,), "Done", found)


@pytest.mark.parametrize(
    ("part", "turn"),
    [
        (typed("hologram", data="AA"), Turn("user", "", ("hologram",))),
        (typed("My secret", data="AA"), Turn("user", "", ("unknown",))),
        (typed("input_audio", input_audio={}), Turn("user", "", ("audio",))),
        (typed("document", source=typed("base64", data="AA")), Turn("user", "", ("document",))),
        (typed("document", source=typed("text", data="Rye")), Turn("user", "Rye")),
        (typed("tool_result", content=[typed("image")]), Turn("tool", "", ("image",))),
        (typed("tool_result", content={"a": "ż"}), Turn("tool", '{"a": "ż"}')),
        (typed("text", text=""), Turn("user", "")),
        (typed("text"), Turn("user", "", ("missing",))),
    ],
)
def test_a_part_is_read_or_named(part, turn):
    assert Conversation.of([said("user", part)]).turns == (turn,)


WORDS = st.sampled_from(
    [
        *(chat_shapes.CHAT_KEYS + chat_shapes.ANSWER_KEYS + chat_shapes.ROLES),
        *("role", "type", "content", "parent", "function", "tool_use", "tool_result", "files", ""),
    ]
)
JSON = st.recursive(
    st.none() | st.integers() | WORDS | st.sampled_from(CHAT["messages"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
)


@given(JSON)
def test_any_json_gives_a_conversation_or_a_clear_error(value):
    for given_as in (value, [{"role": "user", "content": value}]):
        with suppress(ExplorerError):
            found = Conversation.of(given_as)
            assert Conversation.of(found.messages).digest == found.digest
