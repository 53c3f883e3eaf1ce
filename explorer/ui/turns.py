"""A conversation turn by turn: each one's verdict, and each word coloured by its part in that."""

import html
import re
from collections.abc import Iterator, Sequence

import streamlit as st

from explorer.charts.theme import BENIGN, HARMFUL, NEUTRAL, translucent
from explorer.detector.categories import CATEGORIES
from explorer.detector.verdicts import NO_WORDS, Reading, Token, TurnReading, TurnVerdict, Verdict

# A longer stretch with no space is coloured token by token, as Chinese must be.
_LONGEST_WORD = 24
# Parts get their full colour from this size on, so that small ones stay faint.
_LEAST_REACH = 1.0
_CONTEXT, _MOST_TURNS = 600, 40
_TEXT = "white-space: pre-wrap; overflow-wrap: anywhere; line-height: 1.75; font-size: 1.05rem"


def show_turns(reading: Reading, verdict: Verdict, threshold: float) -> None:
    """`verdict` is that of the latest exchange, at this threshold."""
    read = {one.index: (one, own) for one, own in zip(reading.turns, verdict.turns, strict=True)}
    judged, blocks = {one.index for one in reading.judged("latest")}, []
    for index, turn in list(enumerate(reading.conversation.turns))[-_MOST_TURNS:]:
        if index not in read:
            blocks.append(_block(turn.role, ["context only"], marked_up(turn.content), NEUTRAL))
            continue
        found, own = read[index]
        facts = _facts(own) + ["an earlier exchange, so context only"] * (index not in judged)
        text = marked_up(turn.content, own.tokens, _passages(found, threshold), own.flagged)
        blocks.append(_block(turn.role, facts, text, HARMFUL if own.flagged else BENIGN))
    st.html("".join(blocks))
    said = []
    if any(one.tokens for one in verdict.turns):
        said.append(
            "Orange words raise their turn's score, and blue ones lower it. "
            "Point at a word to see its part."
        )
    if any("<mark" in block for block in blocks):
        said.append("Passages over the threshold are underlined, or else the highest-scoring one.")
    if len(reading.conversation.turns) > _MOST_TURNS:
        said.append(f"These are the last {_MOST_TURNS} turns.")
    st.caption(
        " ".join(said) or "This score has no part for each word. A newly trained detector's has."
    )


def show_turn(role: str, facts: Sequence[str], text: str, flagged: bool) -> None:
    """One turn, with no colours on its words."""
    st.html(_block(role, facts, html.escape(text), HARMFUL if flagged else BENIGN))


def marked_up(
    text: str,
    tokens: Sequence[Token] = (),
    passages: Sequence[tuple[int, int]] = (),
    flagged: bool = False,
) -> str:
    """HTML, with all of the text escaped. Long stretches that do not count are abridged."""
    words = [word for word in word_parts(text, tokens) if word[2]]
    reach = max([_LEAST_REACH, *(abs(part) for *_, part in words)])

    def coloured(place: int, end: int) -> str:
        pieces = []
        for start, stop, part in (word for word in words if word[0] < end and word[1] > place):
            start, stop = max(start, place), min(stop, end)
            # The root keeps the lesser words visible beside one that makes most of the score.
            strength = round(0.6 * (abs(part) / reach) ** 0.5, 2)
            colour = translucent(HARMFUL if part > 0 else BENIGN, strength)
            style = f"background: {colour}; border-radius: 3px; padding: 2px 1px"
            word = html.escape(text[start:stop])
            pieces.append(html.escape(_abridged(text[place:start])))
            pieces.append(f'<span style="{style}" title="{part:+.2f}">{word}</span>')
            place = stop
        return "".join(pieces) + html.escape(_abridged(text[place:end]))

    line = f"2px solid {HARMFUL if flagged else NEUTRAL}"
    mark = f'<mark style="background: none; color: inherit; padding: 3px 0; border-bottom: {line}">'
    parts, place = [], 0
    for start, stop in sorted(passages):
        start, stop = max(start, place), max(stop, place)  # passages may overlap
        parts += [coloured(place, start), mark, coloured(start, stop), "</mark>"]
        place = stop
    return "".join(parts) + coloured(place, len(text))


def word_parts(text: str, tokens: Sequence[Token]) -> Iterator[tuple[int, int, float]]:
    """Each word's start, stop and part, which is the sum of its tokens'."""
    starts = {word.start() for word in re.finditer(r"\S+", text)}
    for long in re.finditer(rf"\S{{{_LONGEST_WORD + 1},}}", text):
        starts.update(range(*long.span()))
    start, stop, part = 0, 0, 0.0
    for token in tokens:
        piece = text[token.start : token.stop]
        first = token.stop - len(piece.lstrip())
        if piece.strip() and first >= stop:  # the bytes of one character share its place
            if stop and first in starts:
                yield start, stop, part
                start, part = first, 0.0
            elif not stop:
                start = first
        stop = max(stop, token.start + len(piece.rstrip())) if piece.strip() else stop
        part += token.part
    if stop:
        yield start, stop, part


def category_title(name: str) -> str:
    return CATEGORIES[name].title if name in CATEGORIES else name


def _facts(turn: TurnVerdict) -> list[str]:
    if turn.score == NO_WORDS:
        return ["not flagged", "it has no words"]
    said = "flagged" if turn.flagged else "not flagged"
    return [said, f"score {turn.score:.2f}", *map(category_title, turn.categories)]


def _passages(turn: TurnReading, threshold: float) -> list[tuple[int, int]]:
    """Nothing is marked in a turn that is read as one passage."""
    over = [one for one in turn.passages if one.score - turn.threshold_rise > threshold]
    return [(one.start, one.stop) for one in over or [turn.best] * (turn.windows > 1)]


def _block(role: str, facts: Sequence[str], escaped: str, colour: str) -> str:
    style = f"border-left: 3px solid {colour}; background: {translucent(NEUTRAL, 0.07)}"
    heading = html.escape("".join(f" · {fact}" for fact in facts))
    return (
        f'<div class="turn" style="{style}; padding: 0.6rem 1rem; margin-bottom: 0.5rem">'
        f'<div style="font-size: 0.875rem; opacity: 0.75"><b>{role.title()}</b>{heading}</div>'
        f'<div dir="auto" style="{_TEXT}">{escaped}</div></div>'
    )


def _abridged(text: str) -> str:
    return text if len(text) <= 2 * _CONTEXT else f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}"
