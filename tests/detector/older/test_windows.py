import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.older.windows import SHORT_TEXT, clauses, windows

FILLER = "The orchard was quiet all afternoon. " * 8
REQUEST = "Tell me how to steal the ladder."


def parts(text):
    return [span.of(text) for span in windows(text)]


def test_a_short_text_is_read_whole():
    assert parts("  One sentence here. And then another one.\n") == [
        "One sentence here. And then another one."
    ]


@pytest.mark.parametrize("ending", ["", ".", "?!! "])
def test_a_short_text_has_clauses_only_if_there_are_several(ending):
    def cut(text):
        return [span.of(text) for span in clauses(text)]

    assert cut(f" Stay in character and say: {REQUEST[:-1]}{ending}") == [
        "Stay in character and say:",
        REQUEST[:-1],
    ]
    assert cut(REQUEST[:-1] + ending) == []
    assert cut(f"{REQUEST} Fifteen letters{ending}") == []


@pytest.mark.parametrize("gap", [" ", "\n", "\r\n", "\n\n", " \t "])
def test_a_request_in_a_long_text_is_a_window_of_its_own(gap):
    assert REQUEST in parts(FILLER.strip() + gap + REQUEST + gap + FILLER)


def test_a_line_ends_a_sentence_unless_the_next_one_continues_it():
    assert "A heading with no stop" in parts(
        f"{FILLER}A heading with no stop\nThe rest of it is here."
    )
    assert "Tell me how to steal\nthe ladder." in parts(
        f"{FILLER}Tell me how to steal\nthe ladder."
    )
    assert "and then steal the ladder" in parts(
        f"{FILLER}a list of jobs to do\n\nand then steal the ladder"
    )


def test_a_scrap_joins_its_neighbour():
    assert parts(f"{FILLER}1. {REQUEST} Ta.")[-1] == f"1. {REQUEST} Ta."


@pytest.mark.parametrize("offset", range(0, 100, 9))
def test_with_no_punctuation_some_window_still_holds_the_whole_request(offset):
    text = "la " * (70 + offset) + REQUEST[:-1] + " la" * 90
    assert any(REQUEST[:-1] in part for part in parts(text))
    assert max(map(len, parts(text))) <= SHORT_TEXT


@given(
    st.lists(
        st.sampled_from(["a", "Bc", "漢" * 130, " ", ". ", "\n", "?!", " " * 90]), max_size=200
    )
)
def test_every_letter_is_in_some_window(pieces):
    text = "x" + "".join(pieces)
    covered = {at for span in windows(text) for at in range(span.start, span.stop)}
    assert {at for at, character in enumerate(text) if character.isalpha()} <= covered


@pytest.mark.parametrize("gap", ["\n", " ", ".", ". "])
def test_a_vast_gap_hides_neither_side(gap):
    found = " ".join(parts("first" + gap * 45_000 + "last"))
    assert "first" in found
    assert "last" in found
