"""Results that are too slow to work out on every click."""

import streamlit as st

from explorer.store.runs import Run


def _identity(run: Run) -> tuple[str, ...]:
    return (str(run.root), run.id, run.created, *run.steps.values())


# For functions of runs, probes and plain values. All users share a result, so never change one.
cached = st.cache_resource(max_entries=64, show_spinner=False, hash_funcs={Run: _identity})
