import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.older.passages import MOST_TOKENS, passages, pieces

SCRAPS = st.sampled_from(["word ", "End. ", "\n", "長", "x" * 70, "Dr. ", "😀", "?! "])


@given(st.lists(SCRAPS, min_size=1), st.integers(1, 30))
def test_every_letter_is_in_a_part_that_is_read_uncut(scraps, repeats):
    text = "a" + "".join(scraps) * repeats
    spans = passages(text)
    for part in [span.of(text) for span in spans] or [text.strip()]:
        assert 0 < len(part.encode()) <= MOST_TOKENS
    covered = {place for span in spans for place in range(*span)}
    assert not spans or {place for place, one in enumerate(text) if one.isalpha()} <= covered


@pytest.mark.parametrize(
    "expected",
    [
        ["The kettle is on the hob.", "Is it hot enough yet?"],
        ["a a a a a a a a", "b b b b b b b b"],
    ],
)
def test_a_short_text_is_cut_into_sentences_or_halves(expected):
    text = " ".join(expected)
    assert [span.of(text) for span in pieces(text)] == expected
    assert not pieces(expected[0])
