"""Starting a long command from a page, and watching it."""

from collections.abc import Callable, Sequence

import streamlit as st

from explorer import settings
from explorer.pipeline import jobs
from explorer.store.folder import Store
from explorer.store.uploads import Upload
from explorer.ui.text import message, plain, showing_errors

READ_ONLY = "This app is read-only, so it starts no jobs."
_REFRESH_SECONDS = 1.0
_STARTED = "started-jobs"


def job_button(
    label: str,
    title: str,
    arguments: Sequence[str],
    key: str | None = None,
    upload: Upload | None = None,
    on_start: Callable[[], object] = lambda: None,
) -> None:
    """A button that queues `harm-explorer ARGUMENTS`, and then gives way to its progress.

    `title` names the job on the Runs page. The page is drawn again when the job ends. `upload`
    is a file that the arguments name, which is written only on a press.
    """
    key = key or label
    if settings.read_only():
        st.caption(READ_ONLY)
        return
    # A job that got part of the way can change the button's command, as from precompute to resume.
    alike = [
        job
        for job in jobs.list_jobs(Store())
        if job.arguments == tuple(arguments) or job.title == title
    ]
    if running := [job for job in alike if job.active and job.arguments == tuple(arguments)]:
        watch(running[-1], key)
        return
    if alike and alike[-1].state == "failed":
        st.error(message(alike[-1].error), icon=":material/error:")
    if st.button(plain(label), key=f"start-{key}", type="primary"):
        with showing_errors():
            if upload:
                upload.write()
            start(title, arguments)
            on_start()
            st.rerun()


def start(title: str, arguments: Sequence[str]) -> None:
    st.session_state.setdefault(_STARTED, set()).add(tuple(arguments))
    jobs.start(Store(), title, arguments)


def announce_failures() -> None:
    """Tell the user once when a job of theirs has failed, even if its button has gone."""
    if not (started := st.session_state.get(_STARTED)):
        return
    for arguments, job in {job.arguments: job for job in jobs.list_jobs(Store())}.items():
        if arguments in started and not job.active:
            started.remove(arguments)
            if job.state == "failed":
                said = f"**{plain(job.title)} failed.** {message(job.error)}"
                st.toast(said, icon=":material/error:", duration="infinite")


@st.fragment(run_every=_REFRESH_SECONDS)
def watch(job: jobs.Job, key: str) -> None:
    """An active job's progress, with a button to cancel it."""
    now = next((other for other in jobs.list_jobs(Store()) if other.id == job.id), None)
    if now is None or not now.active:
        st.rerun()
    doing = now.doing if now.state == "running" else "Waiting for its turn"
    with st.container(horizontal=True, vertical_alignment="bottom", wrap=False):
        st.progress(min(now.share, 1.0), plain(f"{now.share:.0%} · {doing}"))
        if not settings.read_only() and st.button("Cancel", key=f"cancel-{key}"):
            with showing_errors():
                jobs.cancel(now)
                st.rerun()
