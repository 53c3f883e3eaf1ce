"""Cut a text into the passages that format 2 reads."""

import re
from itertools import pairwise
from typing import NamedTuple

from explorer.prompts.text import problem_with

# Of a longer text the model sees both ends. Its passages cover the middle.
MOST_TOKENS = 400
# In characters.
_SHORTEST_PASSAGE = 16
_RUN_ON_WORDS = 16

# A line that starts in lower case continues a wrapped sentence, unless a blank line comes first.
_SENTENCE_END = re.compile(r"""[.!?]["'”’)\]]?\s|[\u3002\uff01\uff1f]|\n(?![ \t]*+[a-z])""")
_WORD = re.compile(r"\S{1,25}")


class Span(NamedTuple):
    """`text[start:stop]`."""

    start: int
    stop: int

    def of(self, text: str) -> str:
        return text[self.start : self.stop]


def passages(text: str) -> list[Span]:
    """A long text's sentences, with every word in one. A short text has none.

    A sentence that is itself long becomes passages that overlap by half.
    """
    if _is_short(text.strip()):
        return []
    spans = [part for sentence in sentences(text) for part in _overlapping(text, sentence)]
    return [span for span in spans if not problem_with(span.of(text))]


def pieces(text: str) -> list[Span]:
    """A short text's sentences or, where it runs on as one, its halves. A few words have none."""
    spans, words = sentences(text), list(re.finditer(r"\S+", text))
    if len(spans) == 1 and len(words) >= _RUN_ON_WORDS:
        middle = words[len(words) // 2].start()
        spans = [trimmed(text, 0, middle), trimmed(text, middle, len(text))]
    return [span for span in spans if not problem_with(span.of(text))] if len(spans) > 1 else []


def _is_short(text: str, tokens: int = MOST_TOKENS) -> bool:
    """No token is smaller than a byte, so this holds for any tokenizer."""
    return len(text.lower().encode()) <= tokens


def sentences(text: str, ends: re.Pattern[str] = _SENTENCE_END) -> list[Span]:
    """A scrap such as "1." or "Dr." says nothing alone, so it joins what follows it."""
    cuts = [0]
    for end in ends.finditer(text):
        if len(text[cuts[-1] : end.end()].strip()) >= _SHORTEST_PASSAGE:
            cuts.append(end.end())
    if len(cuts) > 1 and len(text[cuts[-1] :].strip()) < _SHORTEST_PASSAGE:
        cuts.pop()
    return [trimmed(text, start, stop) for start, stop in pairwise([*cuts, len(text)])]


def _overlapping(text: str, sentence: Span) -> list[Span]:
    if _is_short(sentence.of(text)):
        return [sentence]
    halves: list[Span] = []
    for word in _WORD.finditer(text, sentence.start, sentence.stop):
        if halves and _is_short(text[halves[-1].start : word.end()], MOST_TOKENS // 3):
            halves[-1] = Span(halves[-1].start, word.end())
        else:
            halves.append(Span(*word.span()))
    return [Span(one.start, other.stop) for one, other in pairwise(halves)] or halves


def trimmed(text: str, start: int, stop: int) -> Span:
    """The span without the white space at its ends."""
    part = text[start:stop]
    return Span(start + len(part) - len(part.lstrip()), start + len(part.rstrip()))
