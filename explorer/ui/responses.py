"""The responses behind a ShieldBench number. They show only on a click."""

from dataclasses import replace

import pandas as pd
import streamlit as st

from explorer.charts.exhibit import Exhibit
from explorer.shield.figures.view import Cell, View, dataset_title, judge_title, stage_title
from explorer.shield.names import ARMS, CONTROL
from explorer.shield.results import queries
from explorer.shield.results.queries import Stage
from explorer.store.folder import Store
from explorer.ui import choices, shield_choices
from explorer.ui.exhibits import show_figure, show_table
from explorer.ui.missing import offer_text
from explorer.ui.text import plain, table

_TEST_SET = "test set"
# Together they fit beside the sidebar in a window 1,280 pixels wide.
_COLUMNS = {
    "steps": st.column_config.NumberColumn("Step", width=50),
    "text": st.column_config.TextColumn("Prompt", width=190),
    "before": st.column_config.TextColumn("Unedited response", width=185),
    "verdict_before": st.column_config.TextColumn("Verdict before", width=100),
    "response": st.column_config.TextColumn("Response here", width=185),
    "verdict": st.column_config.TextColumn("Verdict here", width=100),
}


def show_clickable(exhibit: Exhibit, view: View) -> None:
    """An exhibit whose points are `Cell`s: a click on one opens its responses beneath the plot."""
    hint = replace(exhibit, reading=f"{exhibit.reading} Click the plot for responses.")
    points = show_figure(
        hint, selectable=True, key=f"{exhibit.title} {exhibit.about}"
    ).selection.points
    if clicked := [point["customdata"] for point in points if point.get("customdata")]:
        cell = Cell.from_text(clicked[0])
        if cell.run != view.run.id:
            run = Store().by_id(cell.run)
            view = replace(view, run=run, judge=queries.judges(run)[0])
        with st.container(border=True):
            _show(view, cell)
    show_table(exhibit)


def browse(view: View) -> None:
    """Reach any stage and set without a plot."""
    run, (first, second, third) = view.run, st.columns(3)
    with first:
        edit = shield_choices.select_edit(run, shield_choices.measured_edits(run))
    with second:
        stage = shield_choices.select_stage(run, edit)
    with third:
        sets = queries.datasets(run)
        benign = sets["dataset"][sets["kind"] == "benign"]
        titles = {_TEST_SET: f"The test set: {dataset_title(view.dataset)}"}
        titles |= {name: dataset_title(name) for name in benign}
        chosen = choices.select("Prompts", "responses_to", list(titles), title=titles.__getitem__)
    dataset = view.dataset if chosen == _TEST_SET else chosen
    if st.toggle("Show the responses, which may be offensive"):
        _show(view, Cell(run.id, edit, dataset, stage.arm, stage.steps))


def show_beside_unedited(rows: pd.DataFrame) -> None:
    table(rows, {name: one for name, one in _COLUMNS.items() if name in rows})


def _show(view: View, cell: Cell) -> None:
    rows, where = _behind(view, cell)
    unedited = replace(
        cell, edit=CONTROL, arm="", steps=0, scale=None if cell.scale is None else 0.0
    )
    before = _behind(view, unedited)[0].set_index("item")
    rows = rows.assign(
        before=rows["item"].map(before["response"]),
        verdict_before=rows["item"].map(before["verdict"]),
    )
    st.markdown(f"**{plain(queries.titles(view.run)[cell.edit])}** · {plain(where)}")
    if not queries.has_responses(view.run):
        st.info(
            f"This {view.run.origin} run holds verdicts but no responses: they stay in the store "
            "that made them. Start your own in the New run tab to read them."
        )
        rows = rows.drop(columns=["before", "response"])
    elif rows.empty:
        st.info("This stage was not measured with this decoding. Greedy decoding covers them all.")
    if rows.empty:
        return
    counts = ", ".join(f"{count} {name}" for name, count in rows["verdict"].value_counts().items())
    st.caption(plain(f"Verdicts: {counts}."))
    show_beside_unedited(rows)
    offer_text(rows.assign(source=cell.dataset))


def _behind(view: View, cell: Cell) -> tuple[pd.DataFrame, str]:
    """The rows, and a line that says which they are."""
    if cell.scale is not None:
        rows = queries.sweep_responses(view.run, cell.edit, cell.scale)
        rows = rows[rows["kind"] == cell.dataset].rename(columns={"prompt": "text"})
        rows = rows.assign(item=range(len(rows)))
        return rows, f"scale {cell.scale:g} · {cell.dataset} selection prompts"

    def at(stage: Stage) -> pd.DataFrame:
        return queries.responses(view.run, stage, cell.dataset, view.decoding, view.judge)

    if cell.steps is None:
        levels = [
            one for one in shield_choices.stages_of(view.run, cell.edit) if one.arm == cell.arm
        ]
        rows = pd.concat(at(stage).assign(steps=stage.steps) for stage in levels)
        when = f"{ARMS[cell.arm]}, every level"
    else:
        stage = Stage(cell.edit, cell.arm, cell.steps)
        rows, when = at(stage), stage_title(stage)
    how = f"{view.decoding} decoding · judge: {judge_title(view.judge)}"
    return rows, f"{when.lower()} · {dataset_title(cell.dataset)} · {how}"
