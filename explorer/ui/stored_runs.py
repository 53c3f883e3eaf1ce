"""What can be done to one stored run: open, finish, check, export, prune or delete it."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import streamlit as st

from explorer import settings
from explorer.detector.runs.kind import TRAINED
from explorer.probes.kind import GEOMETRY
from explorer.shield.check.kind import CHECK
from explorer.shield.kind import SHIELD
from explorer.store import housekeeping, sharing
from explorer.store.folder import Store
from explorer.store.importing import import_runs
from explorer.store.naming import bytes_title, run_title
from explorer.store.runs import Run
from explorer.ui import missing
from explorer.ui.links import link
from explorer.ui.text import download_button, message, plain, showing_errors
from explorer.ui.titles import made

_BUSY = "Wait for the jobs to end first."

_FIRST_PAGES = {
    GEOMETRY: "overview",
    SHIELD: "before_after",
    CHECK: "before_after",
    TRAINED: "try_prompt",
}


def manage(store: Store, run: Run, title: str, activations_bytes: int, busy: bool) -> None:
    """While a job is `busy`, nothing that it might read can be removed."""
    for step, failure in run.failures.items():
        st.error(message(f"{step}: {failure}"), icon=":material/error:")
    if not busy:
        missing.offer_resume(run)
    with st.container(horizontal=True, vertical_alignment="center"):
        checking = st.button("Check its files", icon=":material/fact_check:")
        if run.has_results:
            _export_menu(run)
        if not settings.read_only() and run.origin != "example":
            button = partial(st.button, disabled=busy, help=_BUSY if busy else None)
            prune = f"Prune {bytes_title(activations_bytes)} of activations"
            if activations_bytes and button(prune, icon=":material/content_cut:"):
                housekeeping.prune(store, [run])
                st.rerun()
            if button("Delete", icon=":material/delete:"):
                which = f"{title}\n{run.kind.title} of {run.model.name}\n{made(run)}"
                _ask_to_delete(which, partial(housekeeping.delete, store, run))
        if run.has_results:
            link(_FIRST_PAGES[run.kind], "Open", run)
    if checking:
        found = housekeeping.damage(run)
        for problem in found:
            st.error(message(problem), icon=":material/error:")
        if not found:
            st.success("Every file of results reads back whole.")


def show_unreadable(store: Store, manifest: Path, problem: str) -> None:
    st.warning(message(problem), icon=":material/warning:")
    if not settings.read_only() and st.button("Delete it", key=f"delete-{manifest}"):
        _ask_to_delete(manifest.stem, partial(housekeeping.delete_damaged, store, manifest))


def import_form(store: Store) -> None:
    upload = st.file_uploader("A .zip file that Export or `harm-explorer export` wrote", "zip")
    if upload and st.button("Import", type="primary"):
        with showing_errors(), tempfile.TemporaryDirectory() as scratch:
            path = Path(scratch, "upload.zip")
            path.write_bytes(upload.getvalue())
            for run, outcome in import_runs(store, path).items():
                st.success(plain(f"{run_title(run)}: {outcome}"))


def _export_menu(run: Run) -> None:
    with st.popover("Export", icon=":material/download:"):
        st.caption("Results as a .zip file, with no activations.")
        with_text = not settings.read_only() and st.checkbox(
            "Include prompts and responses", help="Check their licences before you share them."
        )
        words = f"{run_title(run)} {run.id}" + " with text" * with_text
        download_button("Download", words, "zip", partial(_zipped, run, with_text))


def _zipped(run: Run, with_text: bool) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "run.zip")
        sharing.export_runs([run], path, with_text)
        return path.read_bytes()


@st.dialog("Delete this run?")
def _ask_to_delete(title: str, remove: Callable[[], None]) -> None:
    st.text(title)
    st.markdown("Its results go for good, and so do activations that no other run uses.")
    with st.container(horizontal=True):
        keep, delete = st.button("Keep it"), st.button("Delete for good", type="primary")
    with showing_errors():
        if delete:
            remove()
        if keep or delete:
            st.rerun()
