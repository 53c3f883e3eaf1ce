import streamlit as st

from explorer.charts.panels import ANGLE
from explorer.models.protocols import REFUSAL_PROTOCOL, no_chat_template
from explorer.probes import queries
from explorer.probes.refit import figures as refits
from explorer.probes.titles import protocol_title
from explorer.ui import choices, sidebar
from explorer.ui.exhibits import built, card, select_others, show, tabs
from explorer.ui.glossary import GLOSSARY
from explorer.ui.missing import offer, require_activations
from explorer.ui.text import message
from explorer.ui.wording import names, terms

OWN = "own"


def removal_title(name: str) -> str:
    named = {OWN: "This protocol's own", REFUSAL_PROTOCOL: "The refusal direction"}
    return named.get(name) or f"That of {protocol_title(name).lower()}"


chosen = sidebar.select(layer=False, strategy=False)
st.title(f"Is the {names().concept} signal concentrated in one direction?")
run, protocol = chosen.run, chosen.protocol
with st.sidebar:
    removed = choices.select(
        "Mean difference to remove",
        "removed",
        [OWN, *(name for name in queries.protocols(run) if name != protocol)],
        title=removal_title,
        help=f"It is projected out of every prompt. **Refusal direction**: "
        f"{GLOSSARY['refusal_direction']}",
        resets=("layer",),
    )
    removed = protocol if removed == OWN else removed
    operating = queries.operating_layer(run, removed)
    help = f"{GLOSSARY['layer']} It starts at the operating layer of the direction that is removed."
    layer = choices.layer_slider("Layer", "layer", run.shape.layers, operating, help)
runs = select_others(run)


def this_model() -> None:
    exhibit = built(refits.one_case, run, protocol, layer, removed)
    if exhibit is None:
        offer_refit()
        return
    rows = exhibit.data.set_index("condition")
    before, after = rows.loc["baseline"], rows.loc["refit"]
    cards = (
        (
            "AUROC after the refit",
            f"{after['auroc']:.3f}",
            f"{before['auroc']:.3f} before",
            "auroc",
        ),
        (
            refits.NORM_LEFT.title,
            refits.NORM_LEFT.number(after["norm_left"]),
            "of its length, once the direction is out",
            "norm_left",
        ),
        ("Angle to the refit", ANGLE.number(after["angle"]), "from the first direction", "angle"),
    )
    for column, (label, value, note, term) in zip(st.columns(len(cards)), cards, strict=True):
        with column:
            card(label, value, note, terms()[term])
    show(exhibit)


def offer_refit() -> None:
    if require_activations(run, "A refit at this layer, with this direction removed,"):
        case = ["--protocol", protocol, "--layer", str(layer), "--remove", removed]
        offer(
            "This case has not been computed yet. It reads stored activations, and loads no model.",
            f"Refit at layer {layer}",
            f"Refit {run.model.short_name} · {protocol_title(protocol)} · layer {layer}",
            ["refit", *case, "--run", run.id, "--", run.model.name],
        )


def without_refusal() -> None:
    if exhibit := built(refits.without_refusal, runs):
        show(exhibit)
    else:
        st.info(message(no_chat_template(run.model.short_name)))


tabs(
    "refit",
    {
        "This model": this_model,
        "All models": lambda: show(built(refits.within_protocols, runs)),
        "Without the refusal direction": without_refusal,
    },
)
