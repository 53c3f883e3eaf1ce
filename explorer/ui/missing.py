"""No page is ever empty: it says what is missing, and offers the button that makes it."""

from collections.abc import Sequence

import pandas as pd
import streamlit as st

from explorer import settings
from explorer.probes import queries
from explorer.prompts.downloads import downloads_folder
from explorer.prompts.sources import SOURCES
from explorer.prompts.suites.builtin import SUITES
from explorer.store.caching import cached
from explorer.store.naming import run_title
from explorer.store.runs import Run
from explorer.ui.jobs import job_button
from explorer.ui.links import link
from explorer.ui.text import message


def offer(
    missing: str, label: str, title: str, arguments: Sequence[str], key: str | None = None
) -> None:
    """`missing` is a plain sentence or two. The rest is as for `job_button`."""
    with st.container(border=True):
        st.markdown(f":material/info: {message(missing)}")
        job_button(label, title, arguments, key)


def with_text(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """As `queries.with_text`, but a shared run's sources are read once, not on every click."""
    if run.origin == "own":
        return queries.with_text(run, rows)
    folder = settings.data_folder() or downloads_folder()
    texts = _shared_texts(run, tuple(map(str, sorted(folder.glob("*")))))
    return rows.assign(text=texts.take(rows["position"]).to_numpy())


@cached
def _shared_texts(run: Run, files_on_disk: tuple[str, ...]) -> pd.Series:
    return queries.with_text(run, queries.prompts(run))["text"]


def offer_text(rows: pd.DataFrame, key: str = "fetch") -> None:
    """Offer the benchmarks' download if any of these rows, from `with_text`, lacks its text."""
    sources = set(rows["source"][rows["text"].isna()])
    if sources & set(SOURCES):
        offer(
            "Shared results hold no benchmark text. It appears once the benchmarks are fetched.",
            "Fetch the benchmarks",
            "Fetch the benchmarks",
            ["fetch"],
            key,
        )
    elif sources:
        st.caption("This run was shared without the text of its prompts.")


def require_activations(run: Run, purpose: str, key: str = "activations") -> bool:
    """Whether the run has activations. If not, say that `purpose` needs them, and offer them."""
    if queries.has_activations(run):
        return True
    why = "which were pruned" if run.origin == "own" else f"which the {run.origin} run leaves out"
    offer_precompute(run, f"{purpose} needs the model's activations, {why}.", key=key)
    return False


def offer_resume(run: Run) -> None:
    if run.origin == "own" and not run.complete:
        missing = "This run is unfinished. Its finished steps are kept."
        offer(missing, "Resume", run_title(run), ["resume", run.id])


def offer_precompute(run: Run, missing: str, suite: str | None = None, key: str = "run") -> None:
    """Offer to compute this run's model, on its own suite or on another."""
    suite = suite or run.suite
    again = run.origin == "own" and suite == run.suite
    if suite not in SUITES and not again:
        st.info(message(f"{missing} Build the run again from {suite}."))
        link("own_prompts", "Your prompts")
        return
    offer(
        f"{missing} Computing downloads the model, and takes some minutes.",
        f"Compute {run.model.short_name} on {suite}",
        run_title(run) if suite == run.suite else f"{run.model.short_name} · {suite} suite",
        ["resume", run.id] if again else ["precompute", "--suite", suite, "--", run.model.name],
        key,
    )
