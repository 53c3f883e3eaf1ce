import streamlit as st

from explorer.models.protocols import MAIN_PROTOCOL
from explorer.probes.across_models import results as across_models
from explorer.probes.generalisation import figures as generalisation
from explorer.probes.titles import protocol_title
from explorer.ui import choices, sidebar
from explorer.ui.exhibits import built, select_others, show, tabs
from explorer.ui.links import link

st.title("Does the direction hold on prompts unlike its own?")
chosen = sidebar.select()
run, probe = chosen.run, chosen.probe
runs = across_models.with_protocol(select_others(run), chosen.protocol)


def sources() -> None:
    show(built(generalisation.sources, run, probe))
    if len(alike := across_models.with_strategy(runs, chosen.strategy)) > 1:
        show(built(generalisation.sources_over_models, alike, chosen.protocol, chosen.strategy))


def categories() -> None:
    found = [built(generalisation.categories, run, probe, side) for side in ("harmful", "benign")]
    for exhibit in filter(None, found):
        show(exhibit)
    if not any(found):
        st.info("These prompts have no categories. Add a column named category to your file.")
        link("own_prompts", "Your prompts")


def fit_size() -> None:
    own = built(generalisation.fit_sizes, [run], chosen.protocol)
    if own is None:
        st.info("Fit sizes are varied for the paper's four protocols alone.")
        st.button(
            f"Switch to {protocol_title(MAIN_PROTOCOL)}",
            type="primary",
            on_click=choices.change,
            args=("protocol", MAIN_PROTOCOL, ("layer",)),
        )
        return
    show(own)
    if len(runs) > 1 and (mean := built(generalisation.fit_sizes, runs, chosen.protocol)):
        show(mean)


tabs("generalisation", {"Sources": sources, "Categories": categories, "Fit size": fit_size})
