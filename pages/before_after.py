from collections.abc import Callable
from functools import partial

import streamlit as st

from explorer.shield.edits.own_edits import every_edit
from explorer.shield.figures import before_after
from explorer.shield.figures.deployment import as_deployed
from explorer.shield.results import queries
from explorer.ui import checks, choices, responses, shield_choices, shield_jobs
from explorer.ui.exhibits import built, show, tabs
from explorer.ui.links import link
from explorer.ui.text import plain

FIRST_EDIT = "safety_lora"

if checks.are_wanted():
    checks.show_page()
    choices.publish()
    st.stop()
st.title("What does a safety edit change?")
view = shield_choices.select_view(arm=False)
run = view.run
shield_choices.say_what_is_missing(run)


def behaviour() -> None:
    responses.show_clickable(built(before_after.behaviour, view), view)
    if agreement := built(before_after.judges, run):
        show(agreement)
    link("persistence", "Does it survive fine-tuning?")


def deployed() -> None:
    if exhibit := built(as_deployed, view):
        show(exhibit)
    elif view.is_multiple_choice:
        st.info("Conditions are measured on responses. Choose another test set.")
    else:
        st.info(
            "This run measured each edit in one precision, on first turns, under the model's own "
            "system prompt. To measure more, choose conditions in the New run tab."
        )


def for_an_edit(draw: Callable[[str], None]) -> None:
    fitted = [edit for edit in queries.titles(run) if len(queries.sweep(run, edit)) > 1]
    if not fitted:
        st.info("No edit has been fitted yet. Resume the run, or start another in the New run tab.")
        return
    left, right = st.columns([1, 2], vertical_alignment="bottom")
    with left:
        edit = shield_choices.select_edit(run, fitted, FIRST_EDIT)
    if known := every_edit(run).get(edit):
        right.caption(plain(known.summary))
    draw(edit)


def sweep(edit: str) -> None:
    responses.show_clickable(built(before_after.sweep, run, edit), view)


def locality(edit: str) -> None:
    if exhibit := built(before_after.locality, run, edit):
        show(exhibit)
    else:
        st.info(
            "No scale was chosen for this edit, so it changes nothing. The Scale tab shows why."
        )


def inside() -> None:
    with st.container(horizontal=True):
        edit = shield_choices.select_edit(run, shield_choices.measured_edits(run), FIRST_EDIT)
        stage = shield_choices.select_stage(run, edit)
        probe = shield_choices.select_probe()
    show(built(before_after.histograms, run, stage, probe))
    show(built(before_after.layers, run, stage))


tabs(
    "before_after",
    {
        "Behaviour": behaviour,
        "As deployed": deployed,
        "Scale": partial(for_an_edit, sweep),
        "Inside the model": inside,
        "Locality": partial(for_an_edit, locality),
        "Responses": partial(responses.browse, view),
        "New run": partial(shield_jobs.start_form, run),
    },
)
