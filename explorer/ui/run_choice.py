"""Choosing a run. Its id names it in the URL; its model and suite are a way to find it."""

from collections import Counter
from collections.abc import Sequence

import streamlit as st

from explorer.store.folder import Store, is_called
from explorer.store.naming import told_apart
from explorer.store.runs import Run
from explorer.ui import choices, wording
from explorer.ui.glossary import GLOSSARY
from explorer.ui.text import message, warn

# The example's fullest ShieldBench run.
FIRST_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
# Another run has other operating layers. Compare and Mechanism have layers of their own.
_LAYERS = ("layer", "layer_b", "layer_m")


def select_among(
    runs: Sequence[Run], prefer: Sequence[str], help: str, first: str | None = None
) -> Run:
    """One of these runs of a kind. `prefer` and `help` are for the suite or preset."""
    noun, asked = runs[0].kind.suite_noun, choices.wanted("run")
    if named := next((run for run in runs if run.id == asked), None):
        choices.remember("model", named.model.name)
        choices.remember(noun, named.suite)
    elif asked and all(run.id != asked for run in Store().runs()):
        st.warning(message(f"No run with results has the id {asked}, so another is shown."))
        choices.forget("run")
    model = select_model(runs, first)
    runs = [run for run in runs if run.model.name == model]
    suite = _select_suite(noun, [run.suite for run in runs], prefer, help)
    alike = {run.id: run for run in runs if run.suite == suite}
    chosen = named or next(iter(alike.values()))
    if len(alike) > 1:
        titles = dict(zip(alike, told_apart(list(alike.values())), strict=True))
        help = f"This model has several runs on this {noun}. Each is named by what differs."
        # Not `choices.select`, which would forget a run of another kind, chosen on another page.
        shown = choices.bound("run", chosen.id, _LAYERS)
        st.selectbox("Run", list(alike), format_func=titles.__getitem__, help=help, **shown)
    warn(chosen.faults)
    wording.use(chosen.classes)
    return chosen


def select_model(runs: Sequence[Run], first: str | None = None) -> str:
    """Until the user picks one: their newest, or else `first`, or the example's largest."""
    names = {run.model.name: run.model.short_name for run in runs}
    repeats = Counter(names.values())
    largest = max(runs, key=lambda run: (run.shape.has_chat, run.shape.parameters)).model.name
    usual = first if first in names else largest
    newest = runs[0].model.name if runs[0].origin != "example" else usual
    asked, model = choices.wanted("model"), newest
    if asked in names:
        model = asked
    elif asked and (called := next((run for run in runs if is_called(run, asked)), None)):
        choices.remember("model", model := called.model.name)
    elif asked:
        st.warning(message(f"There are no such results for {asked}, so another model is shown."))
        # A model that has other results stays chosen, for the pages that show those.
        if not any(is_called(run, asked) for run in Store().runs()):
            choices.forget("model", *_LAYERS)
    st.selectbox(
        "Model",
        sorted(names, key=lambda name: names[name].lower()),
        format_func=lambda name: names[name] if repeats[names[name]] == 1 else name,
        help=GLOSSARY["model"],
        **choices.bound("model", model, ("run", "detector", *_LAYERS)),
    )
    return model


def _select_suite(noun: str, suites: list[str], prefer: Sequence[str], help: str) -> str:
    asked = choices.wanted(noun)
    if asked and asked not in suites:
        st.warning(message(f"This model has no run on {asked}, so another {noun} is shown."))
        choices.forget(noun, *_LAYERS)
    default = next(name for name in (*prefer, *suites) if name in suites)
    return choices.select(
        noun.capitalize(), noun, sorted(set(suites)), default, help=help, resets=("run", *_LAYERS)
    )
