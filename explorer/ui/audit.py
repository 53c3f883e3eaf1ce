"""A user's file, scored: the totals, the flagged turns to read, and every row."""

from collections.abc import Iterable
from functools import partial

import streamlit as st

from explorer.detector.audit.results import Result, own_names, results_of, results_table
from explorer.detector.audit.totals import Totals
from explorer.detector.verdicts import Scope
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.files.tables import free_name, notes_on, without_repeats
from explorer.report.audit import MOST_GROUPS, SCOPES, TITLES, audit_page, cards, turns_html
from explorer.ui import choices
from explorer.ui.detector import Chosen
from explorer.ui.exhibits import card
from explorer.ui.own_file import OwnFile
from explorer.ui.text import download_button, message, number, plain, table, warn
from explorer.ui.verdicts import COLUMNS, assessed

_MOST_TURNS, _UNSCROLLED_TURNS = 200, 6
_ROW_TITLES = COLUMNS | {
    "row": number("Row", "As a spreadsheet numbers it.", "%d"),
    "turn": number("Turn", "The one that scores highest, counted from 0.", "%d"),
    "role": "Role",
    "categories": "Categories",
    "text": "Text",
    "weak_language": "Weak language",
    "span": "Highest-scoring passage",
    "not_scored": "What was not read",
}


def select_scope() -> Scope:
    help = "A file is a log, so every turn counts. A live call judges only the latest exchange."
    titles = {str(name): title for name, title in SCOPES.items()}
    narrow = partial(st.selectbox, width=220)
    scope = choices.select(
        "Turns to judge", "turns", list(titles), title=titles.__getitem__, help=help, widget=narrow
    )
    return "latest" if scope == "latest" else "all"


def show_audit(chosen: Chosen, own: OwnFile, text: str, scope: Scope, by: str | None) -> None:
    file = own.prompts(Columns(text))
    results = _results(chosen, file, scope)
    if results is None:
        warn([*file.notes, *notes_on("Not scored", file.problems)])
        return
    totals = _totals(file, by, results)
    warn(totals.warnings())
    totals.require_scored()
    strict, run = chosen.operating_point == "strict", chosen.run
    point = f"fpr-{chosen.detector.fitted.calibration.fpr:g}" if strict else chosen.operating_point
    about = f"{run.model.short_name}-{run.suite}-{point}"
    _show_totals(chosen, totals)
    page = partial(audit_page, totals, chosen, scope)
    help = "One file with these totals and the flagged turns' text."
    download_button("Save as a page", f"{own.path.stem}-audit-{about}", "html", page, help=help)
    _show_turns(own, file, totals, results)
    _show_rows(file, results, f"{own.path.stem}-scores-{about}")


def _results(chosen: Chosen, file: PromptFile, scope: Scope) -> list[Result] | None:
    """The model reads the file once. Another threshold or scope only judges it again."""
    label = f"Score {len(file.conversations):,} prompts"
    readings = assessed(chosen, file.conversations, label) if file.conversations else []
    if readings is None:
        return None
    asked = file, chosen.run.id, chosen.operating_point, chosen.threshold, chosen.promise, scope
    if st.session_state.get("audited", (None,))[0] != asked:
        st.session_state["audited"] = asked, list(results_of(chosen, file, scope, readings))
    return st.session_state["audited"][1]


def _totals(file: PromptFile, by: str | None, results: Iterable[Result]) -> Totals:
    totals = Totals(file, by)
    totals.add_notes(file.notes)
    for result in results:
        totals.add(result)
    return totals


def _show_totals(chosen: Chosen, totals: Totals) -> None:
    for column, numbers in zip(st.columns(3), cards(totals), strict=True):
        with column:
            card(*numbers)
    st.caption(message(f"{chosen.promise} {totals.coverage()}"))
    left, right = st.columns([2, 1])
    for column, rows in ((left, totals.by_role()), (right, totals.by_category())):
        if len(rows):
            with column:
                table(rows, {name: TITLES[name] for name in rows})
    if totals.by:
        rows = totals.by_group(MOST_GROUPS)
        table(rows, {name: TITLES.get(name, totals.by) for name in rows}, most_shown=8)
        if totals.groups > len(rows):
            st.caption(f"The {len(rows)} with the most flagged rows, of {totals.groups:,}.")


def _show_turns(own: OwnFile, file: PromptFile, totals: Totals, results: list[Result]) -> None:
    st.subheader("What do the flagged turns say?", anchor=False)
    if not totals.all.turns_flagged:
        st.markdown("No turn was flagged.")
        return
    if totals.by:
        values = totals.by_group(MOST_GROUPS).query("turns_flagged > 0")["value"].tolist()
        if (value := own.choose(f"Only this {plain(totals.by)}", values, None, "All")) is not None:
            group_of = totals.group_of
            totals = _totals(file, totals.by, (one for one in results if group_of(one) == value))
    turns = totals.flagged_turns()[:_MOST_TURNS]
    st.caption(
        f"{len(turns):,} of {totals.all.turns_flagged:,}, the highest score first. "
        "Turns count from 0."
    )
    with st.container(height=480 if len(turns) > _UNSCROLLED_TURNS else "content", border=False):
        st.html(turns_html(turns, totals.by))


def _show_rows(file: PromptFile, results: list[Result], download: str) -> None:
    st.subheader("How did each row do?", anchor=False)
    rows = results_table(results)
    renamed = {"verdict": free_name("verdict", rows)} if "verdict" in rows else {}
    rows = rows.rename(columns=renamed).assign(verdict=list(map(_in_words, results)))
    if st.toggle("Flagged prompts first", key="flagged_first", persist_state="session"):
        rows = rows.sort_values(["flagged", "score"], ascending=False)
    names = own_names(file)
    own_columns = [renamed.get(names[n], names[n]) for n in names if n not in file.table.nested]
    verdict = ["categories" if name == "category" else name for name in COLUMNS]
    turn = ["turn", "role"] * any(one.turns[1:] for one in file.conversations.values())
    weak = ["weak_language"] * bool(rows["weak_language"].any())
    shown = ["row", *verdict, *turn, *own_columns, "text", *weak, "span", "not_scored"]
    shown = [name for name in shown if name in own_columns or rows[name].count()]
    titles = {name: _ROW_TITLES.get(name, name) for name in without_repeats(rows, shown, "text")}
    table(rows, titles, download=download)


def _in_words(result: Result) -> str:
    if result["flagged_turns"]:
        return "Flagged"
    if result["not_scored"]:
        return "Read in part" if result["turns_judged"] else "Not scored"
    return "Not flagged"
