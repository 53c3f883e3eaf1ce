"""Choosing a file of prompts and its columns. The choices outlast a visit to another page."""

import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

import streamlit as st

from explorer.prompts.files.columns import Columns
from explorer.prompts.files.limits import MAX_MEGABYTES, MAX_ROWS
from explorer.prompts.files.prompt_files import PromptFile, prompts_of
from explorer.prompts.files.readers import READERS, read_table
from explorer.prompts.files.tables import Table
from explorer.prompts.text import MAX_CHARACTERS
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.uploads import Upload

LIMITS = f"Up to {MAX_MEGABYTES} MB, {MAX_ROWS:,} rows and {MAX_CHARACTERS:,} characters a prompt."
_MOST_LABELS = 20


@dataclass(frozen=True)
class OwnFile:
    """With the time of its last change, so that an edited file is read again.

    An `upload` is read from memory, and is at `path` only once `job_button` has written it.
    """

    path: Path
    changed: int = 0
    upload: Upload | None = field(default=None, compare=False, repr=False)

    def __getstate__(self) -> tuple[Path, int]:
        """The cache key. An upload's path already holds a digest of its content."""
        return self.path, self.changed

    @property
    def table(self) -> Table:
        return _table(self)

    def prompts(self, columns: Columns) -> PromptFile:
        return _prompts(self, columns)

    def choose(self, label: str, options: list[str], guess: str | None, empty: str) -> str | None:
        offered = [None, *options]
        return st.selectbox(
            label,
            offered,
            offered.index(guess),
            format_func=lambda option: empty if option is None else option,
            placeholder=empty,
            key=f"{label}-{self}",
            persist_state="session",
            width=220,
        )

    def choose_labels(self, guess: str | None, empty: str) -> tuple[str | None, str | None]:
        """The label column, and the value in it that means harmful."""
        label = self.choose("Label column", list(self.table.cells), guess, empty)
        return label, self.choose("Harmful value", self.values_of(label), None, "As it is spelt")

    def values_of(self, column: str | None) -> list[str]:
        values = self.table.cells[column].unique() if column else []
        return list(filter(str.strip, values))[:_MOST_LABELS]


def choose_file() -> OwnFile | None:
    """The file that was last uploaded or named."""
    left, right = st.columns(2, gap="large")
    sent = left.file_uploader(
        "Upload a file",
        [*READERS, ".gz"],
        max_upload_size=MAX_MEGABYTES,
        on_change=_forget,
        args=("own_upload", "own_name"),
    )
    named = right.text_input(
        "Or name one on this machine",
        key="own_name",
        persist_state="session",
        disabled=sent is not None,
        help=LIMITS,
        on_change=_forget,
        args=("own_upload",),
    )
    # The uploader itself is empty again after a visit to another page.
    if sent:
        st.session_state["own_upload"] = Upload(Store(), sent.name, sent.getvalue())
    if held := st.session_state.get("own_upload"):
        return OwnFile(held.path.absolute(), upload=held)
    # Unlike those of Path, these functions never raise.
    name = os.path.expanduser(named.strip().strip("\"'"))  # noqa: PTH111
    changed = Path(name).stat().st_mtime_ns if os.path.isfile(name) else 0  # noqa: PTH113
    return OwnFile(Path(name).absolute(), changed) if name else None


def options_of(columns: Columns) -> list[str]:
    """For a job. Each is one argument, so that a column's name cannot be read as an option."""
    return [
        f"--{role.replace('_', '-') if '_' in role else f'{role}-column'}={value}"
        for role, value in asdict(columns).items()
        if value is not None
    ]


def _forget(*keys: str) -> None:
    st.session_state.update(dict.fromkeys(keys, ""))


@cached
def _table(own: OwnFile) -> Table:
    return read_table(own.path, own.upload.content if own.upload else None)


@cached
def _prompts(own: OwnFile, columns: Columns) -> PromptFile:
    return prompts_of(own.table, columns)
