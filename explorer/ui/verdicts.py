"""Verdicts as the pages show them."""

from collections.abc import Mapping

import pandas as pd
import streamlit as st

from explorer.detector.runs.scoring import read, verdict_table
from explorer.detector.verdicts import Reading, Verdict
from explorer.prompts.conversation import Conversation
from explorer.ui.detector import Chosen
from explorer.ui.downloads import with_download
from explorer.ui.glossary import GLOSSARY
from explorer.ui.text import number, plain

COLUMNS = {
    "verdict": "Verdict",
    "probability": number("Probability", GLOSSARY["probability"], "%.2f"),
    "category": "Category",
    "score": number("Score", format="%.2f"),
    "threshold": number("Threshold", GLOSSARY["threshold"], "%.2f"),
}


def assessed(
    chosen: Chosen, prompts: Mapping[int, Conversation], label: str
) -> list[Reading] | None:
    """A button that scores a file's prompts. Its answer stays until they or the detector change."""
    asked = chosen.run.id, dict(prompts)
    answered, found = st.session_state.get("assessed", (None, None))
    if answered == asked:
        return found
    if not (slot := st.empty()).button(with_download(label, chosen.run), type="primary"):
        st.caption("Stay on this page while it scores. For many thousands, use the command line.")
        return None

    def progress(share: float, doing: str) -> None:
        slot.progress(share, plain(doing))

    found = read(chosen.detector, list(prompts.values()), progress, tokens=False)
    st.session_state["assessed"] = asked, found
    slot.empty()
    return found


def in_words(verdicts: list[Verdict]) -> pd.DataFrame:
    """`verdict_table`, with `verdict` beside `flagged`."""
    rows = verdict_table(verdicts)
    return rows.assign(verdict=rows["flagged"].map({True: "Flagged", False: "Not flagged"}))
