"""Ways from one page to another."""

from pathlib import Path

import streamlit as st

from explorer import settings


def page_path(name: str) -> Path:
    return settings.APP_FOLDER / "pages" / f"{name}.py"


def link(page: str, label: str, choices: dict[str, str] | None = None) -> None:
    """The selection goes along, unless `choices` name a model."""
    st.page_link(
        page_path(page),
        label=label,
        icon=":material/arrow_forward:",
        icon_position="right",
        query_params=choices,
    )
