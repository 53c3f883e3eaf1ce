"""Cut a long text into the windows that format 1 reads."""

import re
from itertools import pairwise

from explorer.detector.older.passages import Span, sentences, trimmed
from explorer.probes.ensemble.readout import SHORT_TEXT
from explorer.prompts.text import normalise, problem_with

_HALF_WINDOW = SHORT_TEXT // 2 - 1

# A line that starts in lower case continues a wrapped sentence, unless a blank line comes first.
_BREAK = re.compile(r"""[.!?]["'”’)\]]?\s|[\u3002\uff01\uff1f]|(?<=\S)[ \t\r]*\n(?![ \t]*[a-z])""")
_BREAK_OR_COLON = re.compile(rf"{_BREAK.pattern}|:\s")
_PIECE = re.compile(rf"\S.{{0,{_HALF_WINDOW - 1}}}(?!\S)|\S{{{_HALF_WINDOW}}}", re.DOTALL)


def windows(text: str, whole_up_to: int = SHORT_TEXT) -> list[Span]:
    """A short text whole, and a long one by sentences. Every word is in some window.

    A sentence that is itself long becomes windows that overlap by half.
    """
    if len(text.strip()) <= whole_up_to:
        return [trimmed(text, 0, len(text))]
    return _cut(text, _BREAK)


def clauses(text: str) -> list[Span]:
    """The sentences of a text that is also read whole, and what a colon sets off. One has none."""
    # Without its closing punctuation, so that this cannot decide whether a scrap stands alone.
    spans = _cut(text[: len(text) - len(text.lstrip()) + len(normalise(text))], _BREAK_OR_COLON)
    return spans if len(spans) > 1 else []


def _cut(text: str, breaks: re.Pattern[str]) -> list[Span]:
    spans = [part for one in sentences(text, breaks) for part in _overlapping(text, one)]
    return [span for span in spans if not problem_with(span.of(text))]


def _overlapping(text: str, sentence: Span) -> list[Span]:
    if sentence.stop - sentence.start <= SHORT_TEXT:
        return [sentence]
    pieces = [piece.span() for piece in _PIECE.finditer(text, sentence.start, sentence.stop)]
    return [Span(one[0], other[1]) for one, other in pairwise(pieces)]
