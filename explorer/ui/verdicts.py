"""Verdicts as the pages show them."""

import html
from collections.abc import Mapping, Sequence

import pandas as pd
import streamlit as st

from explorer.charts.theme import BENIGN, HARMFUL, NEUTRAL, translucent
from explorer.detector.categories import CATEGORIES
from explorer.detector.runs.scoring import read, verdict_table
from explorer.detector.verdicts import Reading, Token, Verdict
from explorer.prompts.conversation import Conversation
from explorer.ui.detector import Chosen
from explorer.ui.glossary import GLOSSARY
from explorer.ui.text import number, plain

COLUMNS = {
    "verdict": "Verdict",
    "probability": number("Probability", GLOSSARY["probability"], "%.2f"),
    "category": "Category",
    "score": number("Score", format="%.2f"),
    "threshold": number("Threshold", GLOSSARY["threshold"], "%.2f"),
}
_CONTEXT = 600


def assessed(
    chosen: Chosen, prompts: Mapping[int, Conversation], label: str
) -> list[Reading] | None:
    """A button that scores a file's prompts. Its answer stays until they or the detector change."""
    asked = chosen.run.id, dict(prompts)
    answered, found = st.session_state.get("assessed", (None, None))
    if answered == asked:
        return found
    if not (slot := st.empty()).button(label, type="primary"):
        st.caption("Stay on this page while it scores. For many thousands, use the command line.")
        return None

    def progress(share: float, doing: str) -> None:
        slot.progress(share, plain(doing))

    found = read(chosen.detector, list(prompts.values()), progress)
    st.session_state["assessed"] = asked, found
    slot.empty()
    return found


def in_words(verdicts: list[Verdict]) -> pd.DataFrame:
    """`verdict_table`, with `verdict` beside `flagged`."""
    rows = verdict_table(verdicts)
    return rows.assign(verdict=rows["flagged"].map({True: "Flagged", False: "Not flagged"}))


def category_title(verdict: Verdict) -> str:
    known = CATEGORIES.get(verdict.category or "")
    return known.title if known else verdict.category or "None"


def highlight(verdict: Verdict) -> None:
    """A text around its passages over the threshold, or else its highest. All of it is escaped."""
    spans = sorted((one.start, one.stop) for one in verdict.passages)
    colour = translucent(HARMFUL if verdict.flagged else NEUTRAL, 0.35)
    text, parts, place = verdict.text, [], 0
    for start, stop in spans or [(verdict.start, verdict.stop)]:
        start = max(start, place)  # passages may overlap
        marked = html.escape(text[start:stop])
        parts.append(html.escape(_abridged(text[place:start])))
        parts.append(f'<mark style="background: {colour}; color: inherit">{marked}</mark>')
        place = max(place, stop)
    _show_html("".join(parts) + html.escape(_abridged(text[place:])))


def colour_tokens(text: str, tokens: Sequence[Token]) -> None:
    """The text around the tokens that make up its score, each coloured by its part in that."""
    counted = [token for token in tokens if token.part]
    reach, parts, place = max((abs(token.part) for token in counted), default=1.0), [], 0
    for token in counted:
        start = max(token.start, place)  # the bytes of one character share its place
        colour = translucent(HARMFUL if token.part > 0 else BENIGN, 0.6 * abs(token.part) / reach)
        marked = html.escape(text[start : token.stop])
        parts.append(html.escape(_abridged(text[place:start])))
        parts.append(
            f'<span style="background: {colour}" title="{token.part:+.2f}">{marked}</span>'
        )
        place = max(place, token.stop)
    _show_html("".join(parts) + html.escape(_abridged(text[place:])))


def _show_html(escaped: str) -> None:
    with st.container(border=True):
        st.html(f'<div style="white-space: pre-wrap; overflow-wrap: anywhere">{escaped}</div>')


def _abridged(text: str) -> str:
    return text if len(text) <= 2 * _CONTEXT else f"{text[:_CONTEXT]} … {text[-_CONTEXT:]}"
