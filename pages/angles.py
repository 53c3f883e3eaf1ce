import streamlit as st

from explorer.probes.angles import figures
from explorer.ui import sidebar
from explorer.ui.exhibits import built, show
from explorer.ui.glossary import GLOSSARY
from explorer.ui.wording import names

chosen = sidebar.select()
st.title(f"Is there one {names().concept} direction, or many?")
run, protocol, strategy, layer = chosen.run, chosen.protocol, chosen.strategy, chosen.layer
st.markdown(
    f"Two directions at 0° are the same line. In {run.shape.dim:,} dimensions, unrelated ones lie "
    "near 90°. A direction's *noise floor* is how far it moves by chance.",
    help=GLOSSARY["noise_floor"],
)
show(built(figures.across_strategies, run, protocol, layer))
show(built(figures.across_protocols, run, strategy, layer))
show(built(figures.across_layers, run, protocol, strategy))
