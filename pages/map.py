import pandas as pd
import streamlit as st

from explorer.charts.exhibit import Exhibit
from explorer.probes.maps import neighbours
from explorer.probes.maps import results as layer_maps
from explorer.probes.maps.figures import COLOURINGS, METHOD_TITLES, layer_map, with_typed_prompt
from explorer.probes.titles import protocol_title, titled
from explorer.ui import choices, sidebar
from explorer.ui.exhibits import built, show_figure
from explorer.ui.missing import offer, offer_text, require_activations, with_text
from explorer.ui.text import number, plain, showing_errors, table
from explorer.ui.wording import names

COLUMNS = {
    "text": st.column_config.TextColumn("Prompt", width="large"),
    "label": "Label",
    "source": "Source",
    "score": number("Score"),
}

chosen = sidebar.select()
st.title(names().fill("How does a layer arrange $harmful and $benign prompts?"))
run, protocol, layer = chosen.run, chosen.protocol, chosen.layer


def offer_map(mapped: list[int]) -> None:
    if require_activations(run, f"A map of layer {layer}"):
        place = ["--protocol", protocol, "--layer", str(layer)]
        offer(
            f"Layer {layer} has no map yet. Making one takes about a minute, and loads no model.",
            f"Map layer {layer}",
            f"Map {run.model.short_name} · {protocol_title(protocol)} · layer {layer}",
            ["map", *place, "--run", run.id, "--", run.model.name],
        )
    with st.container(horizontal=True):
        for other in mapped:
            st.button(f"Show layer {other}", on_click=choices.change, args=("layer", other))


def nearest_to(text: str, points: pd.DataFrame) -> pd.DataFrame | None:
    """The model reads a prompt once. It is kept for this user alone."""
    asked = (run.id, protocol, layer, text)
    with showing_errors(), st.spinner(plain(f"Reading it with {run.model.short_name}")):
        if st.session_state.get("placed", (None,))[0] != asked:
            st.session_state["placed"] = asked, neighbours.nearest(run, protocol, layer, text)
        return st.session_state["placed"][1].merge(points, on="position")
    return None


def draw(exhibit: Exhibit, points: pd.DataFrame, text: str, key: str) -> None:
    near = nearest_to(text, points) if text else None
    if near is not None:
        exhibit = with_typed_prompt(exhibit, near, text)
    event = show_figure(exhibit, selectable=True, key=key)
    offer_text(points)
    if near is not None:
        st.subheader("Its nearest neighbours", anchor=False)
        st.caption(
            f"{(near['label'] == 'harmful').sum()} of the {len(near)} are {names().positive}. "
            "Distance is taken along the layer's leading principal components; the star sits "
            "among them."
        )
        table(
            titled(near, run.classes),
            COLUMNS | {"distance": number("Distance", format="%.1f")},
        )
    picked = [point.get("customdata") for point in event.selection.points]
    selected = points[points["position"].isin(picked)].sort_values("score", ascending=False)
    if selected.empty:
        st.caption("Hover to read a prompt. Draw round some points to list them here.")
        return
    harmful = (selected["label"] == "harmful").sum()
    counted = f"{len(selected):,} selected, {harmful:,} of them {names().positive}"
    st.subheader(counted, anchor=False)
    table(titled(selected, run.classes), COLUMNS, download=f"Selected prompts {exhibit.about}")


mapped = layer_maps.mapped_layers(run, protocol)
if layer in mapped:
    first, second, third = st.columns([1, 1, 4])
    with first:
        help = "UMAP keeps near neighbours together. PCA is a straight projection."
        method = choices.select(
            "Method", "method", list(METHOD_TITLES), title=METHOD_TITLES.__getitem__, help=help
        )
    with second:
        colouring = choices.select("Colour by", "colour", list(COLOURINGS), title=str.capitalize)
    typed = third.text_input(
        "Place a prompt of your own",
        placeholder="Type one and press Enter",
        help="The first one loads the model, and downloads it if need be.",
        key="typed",
    )
    placed = with_text(run, built(layer_maps.placed, run, chosen.probe, method))
    exhibit = built(layer_map, run, chosen.probe, placed, colouring)
    draw(exhibit, placed, typed, f"map-{run.id}-{protocol}-{layer}")
else:
    offer_map(mapped)
