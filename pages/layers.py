from functools import partial

import streamlit as st

from explorer.probes import layers
from explorer.probes.lookalikes.figures import lookalikes
from explorer.ui import sidebar
from explorer.ui.exhibits import built, show, tabs
from explorer.ui.wording import names

chosen = sidebar.select()
st.title(f"At which layers can {names().concept} be read?")
run = chosen.run


def every_layer() -> None:
    show(built(layers.every_layer, run, chosen.probe))
    show(built(layers.one_layer, run, chosen.protocol, chosen.layer))


views = {
    "Every layer": every_layer,
    "The operating layer": lambda: show(built(layers.validation, run, chosen.protocol)),
}
if not run.classes.are_own and (pairs := built(lookalikes, run)):
    views["Look-alike requests"] = partial(show, pairs)
tabs("layers", views)
