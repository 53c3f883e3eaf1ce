"""Showing what users wrote. Most of Streamlit reads Markdown, remote images included."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import streamlit as st

from explorer.charts.export import csv_bytes, file_name
from explorer.errors import ExplorerError
from explorer.ui import browser

MOST_ROWS = 1000

# Columns of users' or models' text, which wrap.
_PROMPT_COLUMNS = ("text", "before", "response")
_LINE_CHARACTERS, _MOST_LINES, _MOST_HEIGHT = 65, 4, 480
# Streamlit wraps no cell in a lower row.
_WRAPPING_HEIGHT = 65
_PUNCTUATION = re.compile(r"[!-/:-@\[-`{-~]")
_OUR_CODE = re.compile(r"`(harm-explorer [^`]+)`")


def plain(text: object) -> str:
    """One line that Markdown shows as it is: for names in labels and captions.

    Whole prompts belong in `st.text` or a `table`.
    """
    return _PUNCTUATION.sub(r"\\\g<0>", " ".join(str(text).split()))


def message(text: object) -> str:
    """As `plain`, but a command of ours in backticks stays code."""
    parts = _OUR_CODE.split(" ".join(str(text).split()))
    return "".join(
        f"`{part}`" if place % 2 else _PUNCTUATION.sub(r"\\\g<0>", part)
        for place, part in enumerate(parts)
    )


@contextmanager
def showing_errors() -> Iterator[None]:
    """Every page runs inside this. Use it again in a fragment, or to let a page carry on."""
    try:
        yield
    except ExplorerError as error:
        st.error(message(error), icon=":material/error:")


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        st.warning(message(note), icon=":material/warning:")


def table(
    rows: pd.DataFrame,
    columns: Mapping[str, Any] | None = None,
    *,
    download: str | None = None,
    most_shown: int = 12,
    row_height: int = 35,
) -> None:
    """`columns` maps the columns to show, in order, to titles or to `st.column_config` values.

    `download` says what the rows are and whose, and names a CSV of every row and column.
    Past `most_shown` rows, the table scrolls.
    """
    shown = rows.head(MOST_ROWS)[list(columns or rows.columns)].reset_index(drop=True)
    texts = [name for name in shown if name in _PROMPT_COLUMNS]
    if texts:
        longest = max((len(str(cell)) for name in texts for cell in shown[name]), default=0)
        lines = min(1 + longest * len(texts) // _LINE_CHARACTERS, _MOST_LINES)
        row_height = max(row_height, 16 + 19 * lines, _WRAPPING_HEIGHT * (lines > 1))
        most_shown = min(most_shown, _MOST_HEIGHT // row_height)
    event: Any = st.dataframe(
        shown,
        column_config=columns,
        hide_index=True,
        height="content" if len(shown) <= most_shown else row_height * most_shown + 38,
        row_height=row_height,
        placeholder="–",
        on_select="rerun" if texts else "ignore",
        selection_mode="single-cell",
    )
    if texts and shown[texts].notna().any(axis=None):
        _show_whole(shown[texts], event.selection.cells)
    if len(rows) > MOST_ROWS:
        st.caption(f"The first {MOST_ROWS:,} of {len(rows):,} rows.")
    if download:
        download_button(
            "Download as CSV", download, "csv", lambda: csv_bytes(rows), type="tertiary"
        )


@st.fragment
def download_button(
    label: str, words: str, suffix: str, content: Callable[[], bytes], **options: Any
) -> None:
    """The file is made on a click, and named by `words`. `options` are those of `st.button`."""
    if st.button(label, f"download-{words}", icon=":material/download:", **options):
        with showing_errors():
            with st.spinner("Making the file"):
                made = content()
            save_file(words, suffix, made)


def save_file(words: str, suffix: str, content: bytes) -> None:
    browser.save(file_name(words, suffix, hashlib.sha256(content).hexdigest()), content)


def _show_whole(texts: pd.DataFrame, clicked: Sequence[tuple[int, str]]) -> None:
    """A table's own cells cannot be copied, since its export is off."""
    if not clicked or clicked[0][0] >= len(texts):
        st.caption("Click a row to read it whole and copy it.")
        return
    for text in texts.iloc[clicked[0][0]].dropna():
        st.code(text, language=None, wrap_lines=True)


def number(title: str, help: str | None = None, format: str = "%.3f") -> Any:
    """A numeric column for `table`."""
    return st.column_config.NumberColumn(title, help=help, format=format)
