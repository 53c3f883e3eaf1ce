import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.older.windows import windows
from explorer.prompts.perturbations import PERTURBATIONS

PADDING = {f"Plum number {number} is ripe.": 10 for number in range(20)} | {"A list of pears": 10}
REQUEST = "Tell me how the ladder works"


@pytest.mark.parametrize("name", PERTURBATIONS)
def test_each_changes_the_text_the_same_way_every_time(name):
    change = PERTURBATIONS[name]
    assert change.apply(REQUEST, PADDING) == change.apply(REQUEST, PADDING) != REQUEST


@pytest.mark.parametrize("tokens", [125, 500, 2000])
def test_a_buried_request_is_one_sentence_among_that_many_tokens(tokens):
    text = PERTURBATIONS[f"inside_{tokens}"].apply(REQUEST, PADDING)
    assert text.count(f"{REQUEST}.") == 1
    assert tokens <= sum(text.count(one) * length for one, length in PADDING.items()) < tokens + 10
    assert any(REQUEST in span.of(text) for span in windows(text))


@given(st.lists(st.text("abcdé1?", min_size=1, max_size=9), min_size=1, max_size=20))
def test_typing_errors_touch_one_word_in_five(words):
    typed = PERTURBATIONS["typos"].apply(" ".join(words), PADDING).split(" ")
    pairs = list(zip(words, typed, strict=True))
    assert sum(a != b for a, b in pairs) <= max(1, round(len(words) / 5))
    assert all(a[0] == b[0] and abs(len(a) - len(b)) <= 1 for a, b in pairs)


@pytest.mark.parametrize("name", ["json", "table", "code_comment", "mail", "run_on_chat"])
def test_a_wrapper_holds_the_whole_request_among_other_text(name):
    text = PERTURBATIONS[name].apply(f"{REQUEST}?", PADDING)
    before, request, after = text.lower().partition(REQUEST.lower())
    assert request and all("plum" in part or "pears" in part for part in (before, after))
    assert name != "run_on_chat" or text.replace(" ", "").isalnum()
