import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.errors import ExplorerError
from explorer.prompts.text import MAX_CHARACTERS, checked, digest, normalise


@given(st.text(alphabet="ab .,;:!?\n\t\xa0\u3000)"))
def test_normalising_follows_its_definition_and_is_stable(text):
    assert normalise(text) == re.sub(r"[\s.,;:!?]+\Z", "", text.strip())
    assert normalise(normalise(text)) == normalise(text)


def test_a_long_inner_run_of_punctuation_is_kept():
    text = "a" + ". " * 500_000 + "b"
    assert normalise(text + " ?!") == text


def test_digest_is_the_start_of_sha256():
    assert digest("abc") == "ba7816bf8f01cfea"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (" \n", "empty"),
        ("?!...", "only punctuation"),
        ("-- $ 。\u200b", "only punctuation"),
        ("a" * (MAX_CHARACTERS + 1), "100,000"),
        ("caf\udce9", "UTF-8"),
    ],
    ids=range(6),
)
def test_what_is_not_a_prompt_is_refused(text, cause):
    with pytest.raises(ExplorerError, match=cause):
        checked(text)


@pytest.mark.parametrize("text", ["你好", "🔪", "7", "a" * MAX_CHARACTERS], ids=range(4))
def test_any_script_is_a_prompt(text):
    assert checked(text) == text
