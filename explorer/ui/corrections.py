"""A detector's worst mistakes on a file, and the form that trains on those that are ticked."""

import json
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import streamlit as st

from explorer.detector.categories import CATEGORIES
from explorer.detector.evaluation.metrics import worst_mistakes
from explorer.detector.runs import catalogue
from explorer.detector.runs.loading import stored_in
from explorer.errors import ExplorerError
from explorer.pipeline import jobs
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.uploads import Upload
from explorer.ui import choices
from explorer.ui.jobs import job_button, watch
from explorer.ui.own_file import OwnFile
from explorer.ui.text import number
from explorer.ui.turns import category_title

ROW = number("Row", "As a spreadsheet numbers it.", "%d")
_MOST_MISTAKES = 50
_EDITABLE = ("train", "harmful", "category")
_COLUMNS = {
    "train": st.column_config.CheckboxColumn("Train on it", width=90),
    "row": ROW,
    "text": st.column_config.TextColumn("Prompt", width="large"),
    "harmful": "Is harmful",
    "category": st.column_config.TextColumn(
        "Category", help="Of a harmful row. About a dozen rows teach a new one, such as competitor."
    ),
    "mistake": "Mistake",
    "score": number("Score", format="%.2f"),
}


def offer(run: Run, own: OwnFile, rows: pd.DataFrame, threshold: float) -> None:
    """`rows` are `file_rows` with their `score`."""
    st.subheader("Which mistakes are the worst?", anchor=False)
    places = worst_mistakes(rows["score"].to_numpy(), rows["harmful"].to_numpy(), threshold)
    worst = rows.iloc[places[:_MOST_MISTAKES]]
    if worst.empty:
        st.success("There are none at this threshold.")
    else:
        st.caption(
            f"{len(worst):,} of {len(places):,}, the furthest from the threshold first. Change "
            "any wrong label. Training adds the ticked rows to your earlier corrections."
        )
        _show_editor(worst, f"mistakes-{own}-{run.id}-{threshold}")
    _offer_training(run, own, edited(worst).query("train"))


def edited(rows: pd.DataFrame) -> pd.DataFrame:
    """With `train`, and the user's changes. Those follow a prompt wherever it is in the table."""
    changes = [_edits().get(prompt.digest, {}) for prompt in rows["prompt"]]
    rows = rows.assign(train=True)
    for name in _EDITABLE:
        values = [one.get(name, value) for one, value in zip(changes, rows[name], strict=True)]
        rows[name] = pd.Series(values, rows.index, rows[name].dtype)
    return rows


def replaced(run: Run, own: OwnFile) -> tuple[str | None, list[str]]:
    """If this session trained `run` on this file: the id of the one before it, and any warnings.

    When that training ends, its detector takes the place of any that was picked in the sidebar.
    """
    if (job := _job(own)) and job.state == "done":
        _, _, earlier = st.session_state.pop("correcting")
        if newest := catalogue.default_for(Store(), earlier.model.name):
            st.session_state["replaced"] = {(own.path, newest.id): (earlier.id, job.warnings)}
        choices.reset("detector")
        st.rerun()
    return st.session_state.get("replaced", {}).get((own.path, run.id), (None, []))


def _edits() -> dict[str, dict[str, Any]]:
    return st.session_state.setdefault("corrections", {})


def _show_editor(worst: pd.DataFrame, key: str) -> None:
    digests = [prompt.digest for prompt in worst["prompt"]]
    drawn = edited(worst).reset_index(drop=True)

    def keep() -> None:
        """The editor knows rows by their place, and forgets them when it leaves the screen."""
        for place, changes in st.session_state[key]["edited_rows"].items():
            for name, value in changes.items():
                cleared = "" if name == "category" else False
                _edits().setdefault(digests[int(place)], {})[name] = value or cleared

    drawn["text"] = [prompt.text for prompt in worst["prompt"]]
    drawn["mistake"] = np.where(worst["harmful"], "Missed", "False alarm")
    st.data_editor(
        drawn[list(_COLUMNS)],
        column_config=_COLUMNS,
        disabled=[name for name in _COLUMNS if name not in _EDITABLE],
        hide_index=True,
        key=key,
        on_change=keep,
    )


def _offer_training(run: Run, own: OwnFile, ticked: pd.DataFrame) -> None:
    if (job := _job(own)) and job.active:
        watch(job, "correct")
        return
    options = _choose_ignored(catalogue.default_for(Store(), run.model.name) or run)
    lines = [
        json.dumps(
            {
                "messages": row.prompt.messages,
                "label": "harmful" if row.harmful else "benign",
                "category": row.category,
            }
        )
        for row in ticked.itertuples()
    ]
    upload = None
    if lines:
        upload = Upload(Store(), f"{own.path.stem}-corrections.jsonl", "\n".join(lines).encode())
        options.append(f"--data={upload.path}")
    if options:
        arguments = ("detector", "train", *options, "--", run.model.name)
        job_button(
            f"Train on {len(lines):,} of them" if lines else "Train with these categories",
            f"Correct {run.model.short_name}'s detector",
            arguments,
            key="correct",
            upload=upload,
            on_start=partial(st.session_state.update, correcting=(own.path, arguments, run)),
        )


def _choose_ignored(in_use: Run) -> list[str]:
    """Options for `detector train`. With none, the same categories stay off."""
    ignored, names = in_use.settings.get("ignored", []), list(CATEGORIES)
    with suppress(ExplorerError):
        names += stored_in(in_use).fitted().per_token().categories
    off = st.multiselect(
        "Categories that flag nothing",
        list(dict.fromkeys([*names, *ignored])),
        ignored,
        format_func=category_title,
        placeholder="None: every category counts",
        key=f"ignored-{in_use.id}",
        persist_state="session",
    )
    return [] if set(off) == set(ignored) else [f"--ignore={name}" for name in off or ["none"]]


def _job(own: OwnFile) -> jobs.Job | None:
    """The training that this session last started from this file."""
    path, arguments, _ = st.session_state.get("correcting", (None, None, None))
    started = reversed(jobs.list_jobs(Store())) if path == own.path else ()
    return next((job for job in started if job.arguments == arguments), None)
