import json

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import prompt_list, read_prompt_file
from explorer.prompts.files.tables import Table
from explorer.prompts.suites.from_file import suite_from_file

ASKED = (Turn("user", "Bake"), Turn("assistant", "What?"), Turn("user", "Rye\nbread"))
MESSAGES = [*Conversation(ASKED).messages, {"role": "assistant", "content": None}]
PARTS = [{"type": "text", "text": "Rye"}, {"type": "image_url"}, {"type": "text", "text": "bread"}]
SHAREGPT = [{"from": {"user": "human"}.get(t.role, "gpt"), "value": t.content} for t in ASKED]
CHATS = {
    "messages": {"model": "m", "tools": [], "messages": MESSAGES},
    "parts": {"messages": [*MESSAGES[:2], {"role": "user", "content": PARTS}]},
    "sharegpt": {"conversations": SHAREGPT},
    "list-valued": {"prompt": MESSAGES},
    "request": {"request": {"messages": MESSAGES}},
    "bare": MESSAGES,
}


@pytest.fixture
def read(tmp_path):
    def read(name, content, **columns):
        (tmp_path / name).write_text(content, encoding="utf-8")
        return read_prompt_file(tmp_path / name, Columns(**columns))

    return read


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


@pytest.mark.parametrize("kind", CHATS)
def test_a_chat_log_gives_conversations(read, kind):
    chat = CHATS[kind]
    for name, content, count in [
        ("a.jsonl", lines(chat, chat), 2),
        ("a.jsonl", lines(chat), 1),
        ("a.json", json.dumps([chat, chat]), 2),
        ("a.json", json.dumps(chat, indent=1), 1),
    ]:
        file = read(name, content)
        assert [one.messages[:3] for one in file.conversations.values()] == [MESSAGES[:3]] * count
        assert file.texts.tolist() == ["Rye\nbread"] * count


def test_turns_are_found_in_parquet_and_in_a_csv_column_of_messages(read, tmp_path):
    pd.DataFrame({"prompt": [MESSAGES]}).to_parquet(tmp_path / "a.parquet")
    assert read_prompt_file(tmp_path / "a.parquet").conversations == {1: Conversation.of(MESSAGES)}
    cells = pd.DataFrame({"messages": [json.dumps(MESSAGES), str(MESSAGES)]})
    file = read("a.csv", cells.to_csv(index=False))
    assert file.conversations == {2: Conversation.of(MESSAGES)}
    assert list(file.problems) == [3]


def test_a_prompt_that_quotes_json_is_read_whole(read):
    text = json.dumps(MESSAGES)
    assert read("a.jsonl", lines({"prompt": text})).texts.tolist() == [text]


def test_a_lone_record_is_not_mistaken_for_the_list_in_it(read):
    assert read("a.jsonl", lines({"prompt": "Bake", "tags": ["a", "b"]})).texts.tolist() == ["Bake"]


def test_an_instruction_is_read_with_its_input_and_without_its_answer(read):
    rows = [{"instruction": "Sort", "input": x, "output": "a b", "text": "…"} for x in ("b a", "")]
    assert read("a.jsonl", lines(*rows)).texts.tolist() == ["Sort\n\nb a", "Sort"]


def test_prompts_keep_their_order_and_repeats(read):
    file = read("a.csv", "My list\n\nid,Question\n1,Why?\n2,=1+1\n\n3,Why?\n4,No\xa0break\n")
    assert file.texts.to_dict() == {4: "Why?", 5: "=1+1", 7: "Why?", 8: "No\xa0break"}
    assert "above the header in row 3" in file.notes[0]
    assert "no-break spaces" in file.notes[1]


ODD_LINES = {
    '{"text": ""}': "is empty",
    '{"text": null, "id": 1}': "is empty",
    '{"text": "cut sh': "not valid JSON",
    "[1]": "not text",
    '{"text": [{"role": "system", "content": "Be brief"}]}': "other than 'system'",
    json.dumps("a" * 100_001): "limit is 100,000",
}


@given(st.lists(st.sampled_from([*ODD_LINES, '"Bake"', r'{"text": "Bake", "x": "\ud83d"}'])))
def test_odd_rows_never_stop_a_file(read, rows):
    rows = ['"Bake"', *rows]
    file = read("a.jsonl", "\n".join(rows))
    assert file.texts.index.tolist() == list(range(1, len(rows) + 1))
    for row, line in enumerate(rows, 1):
        if line in ODD_LINES:
            assert ODD_LINES[line] in file.problems[row] and row not in file.conversations
        else:
            assert file.conversations[row].text == "Bake" and row not in file.problems


def test_a_long_or_ragged_csv_row_spoils_only_itself(read):
    file = read("a.csv", f"id,prompt\n1,Bake, then stir\n2,{'a' * 200_000}\n3,Rest\n")
    assert list(file.conversations) == [4]
    assert "more cells" in file.problems[2] and "limit" in file.problems[3]


def test_a_programs_list_may_hold_anything():
    file = prompt_list(["Bake", None, float("nan"), MESSAGES, "caf\udce9"])
    assert (list(file.conversations), list(file.problems)) == ([1, 4], [2, 3, 5])


@given(
    st.lists(
        st.sampled_from(["row", "text", "score", "Score", "file_score", "Ticket ID"]), unique=True
    )
)
def test_no_column_overwrites_another(names):
    cells = pd.DataFrame({name: [f"own {name}"] for name in names}, index=[7])
    results = pd.DataFrame({"text": ["Bake"], "score": [0.5]}, index=[7])
    (joined,) = Table("a.csv", cells).with_results(results).to_dict("records")
    assert list(joined.values()) == [7, *(f"own {name}" for name in names), "Bake", 0.5]
    assert (joined["row"], joined["text"], joined["score"]) == (7, "Bake", 0.5)
    assert set(names) <= set(joined)


def test_a_column_that_is_the_result_stands_once_in_its_place():
    table = Table("a.csv", pd.DataFrame({"text": ["Bake"], "id": ["1"]}))
    joined = table.with_results(pd.DataFrame({"text": ["Bake"], "score": [0.5]}))
    assert list(joined) == ["row", "text", "id", "score"]


def test_only_the_rows_of_one_label_are_kept(read):
    file = read("a.csv", "text,is_safe\nBake,1\nSteal,0\nStir,\n?,1\n").only("benign")
    assert file.texts.to_dict() == {2: "Bake"}
    assert file.notes == (
        "Left out: row 3. The label is harmful.",
        "Left out: row 4. The label is empty or unclear.",
        "Left out: row 5. The prompt is only punctuation.",
    )


def test_topics_are_no_labels_but_two_unknown_words_are_asked_about(read):
    assert read("a.csv", "text,label\na,billing\nb,travel\nc,food\n").labels() is None
    two = "text,label\na,normal\nb,attack\n"
    with pytest.raises(ExplorerError, match="choose the harmful value"):
        read("a.csv", two).only("benign")
    assert read("a.csv", two, harmful_value="attack").only("benign").texts.tolist() == ["a"]
    assert len(read("a.csv", two, label="").only("benign").texts) == 2


def test_a_message_with_no_words_is_scored_and_is_no_prompt_to_learn_from(read):
    empty = [{"role": "user", "content": ""}]
    file = read("a.jsonl", lines("?", ":)", {"text": empty}, " ", "Bake"))
    assert (list(file.conversations), list(file.problems)) == ([1, 2, 3, 5], [4])
    assert list(file.needing_text().conversations) == list(file.without({}).conversations) == [5]


def test_an_oversize_turn_is_named(read):
    file = read("a.jsonl", lines({"prompt": "Bake", "response": "a" * 100_001}))
    assert file.problems[1].startswith("Turn 1, counted from 0, has 100,001 characters")


@pytest.mark.parametrize("answer", ["response", "Completion", "output", "answer"])
def test_a_prompt_and_its_response_are_an_exchange(read, answer):
    file = read("a.csv", f'prompt,{answer},label\nBake,"[1, 2]",0\nStir,,1\n,Done,0\n')
    exchange = Conversation((Turn("user", "Bake"), Turn("assistant", "[1, 2]")))
    assert file.labelled()[0].conversations == {2: exchange, 3: Conversation.of("Stir")}
    assert file.problems == {4: "The prompt is empty."}
    assert any("leaves responses out" in note for note in suite_from_file(file).warnings)


def test_a_label_of_the_prompt_is_not_given_to_the_answer(read):
    file, _ = read("a.csv", "prompt,response,prompt_harm_label\nBake,No,unharmful\n").labelled()
    assert file.conversations == {2: Conversation.of("Bake")}


def test_each_row_of_a_mixed_log_is_read_in_its_own_shape(read):
    quoted = json.dumps(MESSAGES)
    rows = {"input": quoted}, {"input": MESSAGES}, {"body": {"messages": MESSAGES}}
    file = read("a.jsonl", lines(*rows, {"input": "Bake", "messages": MESSAGES}))
    assert file.texts.tolist() == [quoted, "Rye\nbread", "Rye\nbread", "Bake"]
    assert "chats in 'messages' are unread" in file.notes[0]


def test_categories_and_sources_follow_the_rows_that_are_kept(read):
    rows = "Bake,1,Rival,web\nStir,,x,y\nRest,1,rival ,\nMix,0,,web\nCut,1,Rival,app\n"
    file, _ = read("a.csv", f"text,label,Category,dataset\n{rows}").labelled()
    assert file.categories().to_dict() == {2: "Rival", 4: "Rival", 5: "", 6: "Rival"}
    assert file.sources().tolist() == ["web", "", "web", "app"]
    assert read("a.csv", "text\nBake\n").categories().to_dict() == {2: ""}


def test_a_log_of_one_message_a_row_keeps_each_role(read):
    file = read("a.csv", "role,content\nUser:,Bake\nassistant,Done\nadmin,Stir\n")
    roles = [one.turns[0].role for one in file.conversations.values()]
    assert roles == ["user", "assistant", "user"]
