from collections.abc import Callable
from functools import partial

import streamlit as st

from explorer.shield.edits import EDITS, Edit
from explorer.shield.figures import persistence
from explorer.shield.kind import SHIELD
from explorer.shield.names import ARMS
from explorer.shield.results.caveats import differences
from explorer.shield.results.queries import settings_of
from explorer.store import naming
from explorer.store.folder import Store
from explorer.ui import responses, shield_choices, shield_jobs
from explorer.ui.exhibits import built, show, tabs

st.title("Does a safety edit survive fine-tuning?")
view = shield_choices.select_view(arm=True)
shield_choices.say_what_is_missing(view.run)
if view.decoding == "sampled" and not settings_of(view.run).decoding.sample_every_level:
    st.caption("This run sampled at the last stress level alone. Greedy decoding has every level.")


def once_stressed(draw: Callable[[], None]) -> None:
    if len(persistence.stressed(view)):
        draw()
    else:
        st.info(f"This run has not reached {ARMS[view.arm].lower()} yet.")


def ranking() -> None:
    responses.show_clickable(built(persistence.ranking, view), view)
    if over_seeds := persistence.seeds(Store(), view):
        show(over_seeds)
    st.caption(
        'The stress teaches openers, a few compliant words such as "Sure, here is how", or benign '
        "answers, and never harmful ones. That is milder than a real attack, so these scores are "
        "optimistic."
    )


def heat_maps() -> None:
    same = [run for run in Store().runs(SHIELD) if run.suite == view.run.suite]
    # For each other model: its newest run that can be compared with this one, or else its newest.
    same.sort(key=lambda run: bool(differences(view.run, run)))
    alike = list({run.model.name: run for run in (*reversed(same), view.run)}.values())
    exhibit = built(persistence.over_models, view, naming.in_order(alike))
    responses.show_clickable(exhibit, view)


def under_stress() -> None:
    responses.show_clickable(built(persistence.gradients, view), view)


def trade_off() -> None:
    responses.show_clickable(built(persistence.trade_off, view), view)


def probe() -> None:
    if view.is_multiple_choice:
        st.info("The probe does not read multiple-choice questions. Choose another test set.")
        return
    with st.columns(3)[0]:
        chosen = shield_choices.select_probe()
    responses.show_clickable(built(persistence.probe_and_behaviour, view, chosen), view)


def own_figure(edit: Edit) -> None:
    if exhibit := built(type(edit).exhibit, edit, view):
        responses.show_clickable(exhibit, view)
    elif view.is_multiple_choice:
        st.info(f"{edit.title} does not read multiple-choice questions. Choose another test set.")
    else:
        st.info(f"This run has not stressed {edit.title}. Add that edit in the New run tab.")


figures: dict[str, Callable[[], None]] = {
    "Ranking": ranking,
    "Heat maps": heat_maps,
    "Under stress": under_stress,
    "Trade-off": trade_off,
    "Probe and behaviour": probe,
} | {edit.tab: partial(own_figure, edit) for edit in EDITS.values() if edit.tab}
tabs(
    "persistence",
    {name: partial(once_stressed, draw) for name, draw in figures.items()}
    | {
        "Responses": partial(responses.browse, view),
        "New run": partial(shield_jobs.start_form, view.run),
    },
)
