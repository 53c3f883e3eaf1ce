import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.text import digest, normalise


def turns(*contents):
    roles = ("user", "assistant")
    return [{"role": roles[at % 2], "content": text} for at, text in enumerate(contents)]


@given(st.text())
def test_a_prompt_is_one_turn_and_keeps_its_digest(text):
    assert Conversation.of(text) == Conversation.of(turns(text))
    assert Conversation.of(text).digest == digest(normalise(text))


def test_an_answer_is_kept_and_is_no_part_of_the_prompt():
    asked = Conversation.of(turns("Bake bread", "Which?", "Rye"))
    assert asked.text == "Rye"
    assert asked.digest != Conversation.of("Rye").digest
    assert asked.digest == digest(json.dumps([turns("Bake bread", "Which?"), "Rye"]))
    answered = Conversation.of(turns("Bake bread", "Which?", "Rye", "Good"))
    assert (answered.prompt, answered.text, answered.earlier) == (asked, "Rye", asked.earlier)
    assert answered.turns[-1] == Turn("assistant", "Good") and answered.digest != asked.digest


@pytest.mark.parametrize("messages", [[], ["Hello"], [{"role": "king", "content": "Hello"}]])
def test_what_is_no_conversation_is_refused(messages):
    with pytest.raises(ExplorerError, match="role"):
        Conversation.of(messages)
