"""The names of the two classes in the run that this page shows, for Markdown."""

import streamlit as st

from explorer.prompts.classes import HARM, Classes
from explorer.ui.glossary import GLOSSARY, class_terms
from explorer.ui.text import plain


def use(classes: Classes) -> None:
    st.session_state["classes"] = classes


def names() -> Classes:
    return st.session_state.get("classes", HARM).escaped(plain)


def terms() -> dict[str, str]:
    """The glossary, in this run's words."""
    return GLOSSARY | class_terms(names())
