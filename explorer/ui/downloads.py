"""A model is downloaded only after a press of a button that gave its size."""

import streamlit as st
from huggingface_hub import try_to_load_from_cache

from explorer.store.runs import Run
from explorer.ui.text import plain

# Checkpoints are published at 16 bits a weight, or more.
_BYTES_A_WEIGHT = 2
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin")


def download_bytes(run: Run) -> int:
    return _BYTES_A_WEIGHT * run.shape.parameters


def is_on_disk(run: Run) -> bool:
    model = run.model.root
    if model.is_folder:
        return True
    try:
        found = [
            try_to_load_from_cache(model.source, one, revision=model.revision) for one in _WEIGHTS
        ]
    except (OSError, ValueError):  # a shared run's name is a stranger's text
        return False
    return any(isinstance(path, str) for path in found)


def with_download(action: str, run: Run) -> str:
    """A button's label, as "Score", or "Download 724 MB and score"."""
    return action if is_on_disk(run) else f"Download {_size(run)} and {action.lower()}"


def say_download(run: Run) -> None:
    name = plain(run.model.short_name)
    st.caption(
        f"A typed prompt is read by {name} ({_size(run)}), which is on this machine."
        if is_on_disk(run)
        else f"A typed prompt first downloads {name}, once: {_size(run)} or more."
    )


def agree(run: Run) -> None:
    """For the callback of a button `with_download`."""
    st.session_state.setdefault("downloads", set()).add(run.model.key)


def may_load(run: Run) -> bool:
    return run.model.key in st.session_state.get("downloads", ()) or is_on_disk(run)


def _size(run: Run) -> str:
    size = download_bytes(run)
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(size / 1e6, 1):.0f} MB"
