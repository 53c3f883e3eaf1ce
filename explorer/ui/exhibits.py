"""Exhibits on a page, and tabs of which only the open one is drawn."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeVar

import pandas as pd
import streamlit as st

from explorer.charts.exhibit import Exhibit
from explorer.charts.export import PLOTLY_CONFIG
from explorer.charts.screen import OnScreen
from explorer.probes.across_models import results as across_models
from explorer.probes.kind import GEOMETRY
from explorer.store import naming
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import choices, wording
from explorer.ui.browser import is_narrow
from explorer.ui.choices import VIEW
from explorer.ui.export_menu import export_menu
from explorer.ui.glossary import COLUMNS
from explorer.ui.text import message, plain, table

Built = TypeVar("Built")


def built(maker: Callable[..., Built], *arguments: object) -> Built:
    """`maker(*arguments)`, kept for the next time. All users share it, so never change it."""
    return cached(maker)(*arguments)


def show(exhibit: Exhibit, **table_options: Any) -> None:
    show_figure(exhibit)
    show_table(exhibit, **table_options)


def show_figure(exhibit: Exhibit, *, selectable: bool = False, key: str | None = None) -> Any:
    """The title, the figure and how to read it. A `selectable` one gives back the selection."""
    with framed(exhibit, key):
        if exhibit.figure is None:
            return None
        return st.plotly_chart(
            OnScreen(exhibit.figure, is_narrow()),
            theme=None,
            key=f"plot-{key or exhibit.title}",
            on_select="rerun" if selectable else "ignore",
            config=plot_config(*["select2d", "lasso2d", "pan2d"] * selectable),
            alt=exhibit.title,
        )


@contextmanager
def framed(exhibit: Exhibit, key: str | None = None) -> Iterator[None]:
    """The title and the export menu above a figure, and how to read it beneath."""
    with st.container(gap="xsmall", key=f"exhibit-{key or exhibit.title}"):
        heading = st.container(horizontal=True, vertical_alignment="center", wrap=False)
        heading.subheader(plain(exhibit.title), anchor=False)
        if exhibit.figure is not None:
            with heading.container(width="content"):
                export_menu(exhibit, key or exhibit.title)
        yield
        if exhibit.reading:
            st.caption(message(exhibit.reading))


def plot_config(*tools: str) -> dict[str, Any]:
    return PLOTLY_CONFIG | {"modeBarButtons": [[*tools, "zoom2d", "resetScale2d"]]}


def show_table(exhibit: Exhibit, **options: Any) -> None:
    """`options` are those of `table`."""
    if exhibit.table is not None:
        columns = {name: _column(name, cells) for name, cells in exhibit.table.items()}
        table(exhibit.table, columns, **options)
    for note in exhibit.footnotes:
        st.caption(plain(note))


def card(label: str, value: str, note: str, help: str | None = None) -> None:
    """A headline number. Put several in `st.columns`."""
    with st.container(border=True, gap=None, height="stretch"):
        st.metric(plain(label), plain(value), help=help)
        st.caption(plain(note))


def tabs(page: str, views: Mapping[str, Callable[[], object]]) -> None:
    """Draw the open tab alone. The URL names it."""
    opened = asked if (asked := choices.wanted(VIEW)) in views else next(iter(views))
    containers = st.tabs(list(views), **choices.bound(VIEW, opened, key=f"{VIEW}-{page}"))
    for container, draw in zip(containers, views.values(), strict=True):
        if container.open:
            with container:
                draw()


def select_others(run: Run) -> list[Run]:
    """The run, and the other models on the same prompts that the user has not left out."""
    runs = across_models.comparable(run, Store().runs(GEOMETRY))
    names = dict(zip(naming.names(runs), runs, strict=True))
    others = [name for name, other in names.items() if other is not run]
    if not others:
        return runs
    with st.sidebar:
        left_out = choices.select_many(
            "Leave out of comparisons",
            "left-out",
            others,
            placeholder="No model",
            help="Comparisons show every model that has a run on the same prompts.",
        )
    return [other for name, other in names.items() if name not in left_out]


def _column(heading: str, cells: pd.Series) -> Any:
    # Most numbers here are text with an interval, so the bare ones line up on the left with them.
    help = wording.names().fill(COLUMNS[heading]) if heading in COLUMNS else None
    shared: dict[str, Any] = {"help": help, "alignment": "left"}
    if pd.api.types.is_float_dtype(cells):
        return st.column_config.NumberColumn(heading, format="%.3f", **shared)
    return st.column_config.Column(heading, **shared)
