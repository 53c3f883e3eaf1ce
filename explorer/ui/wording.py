"""The names of the two classes, in the run that this page shows."""

import streamlit as st

from explorer.prompts.classes import Classes
from explorer.ui.text import plain


def use(classes: Classes) -> None:
    st.session_state["classes"] = classes


def classes() -> Classes:
    return st.session_state.get("classes", Classes())


def say(text: str) -> str:
    """A plain sentence of ours."""
    return classes().say(text)


def say_in_markdown(text: str) -> str:
    """The same for Markdown, in which the names must stay text."""
    return classes().escaped(plain).say(text)
