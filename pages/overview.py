import streamlit as st

from explorer.detector.evaluation.evaluate import on_real_traffic
from explorer.probes.lookalikes.figures import lookalikes
from explorer.probes.lookalikes.results import best_layers
from explorer.shield.kind import SHIELD
from explorer.shield.results.summaries import lasting_edits
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import sidebar
from explorer.ui.exhibits import built, show
from explorer.ui.glossary import GLOSSARY
from explorer.ui.links import link
from explorer.ui.missing import offer_precompute
from explorer.ui.text import plain

NOT_MEASURED = "Not measured"


def answer(question: str, figure: str, meaning: str, help: str, onward: dict[str, str]) -> None:
    with st.container(border=True, height="stretch", gap="xsmall"):
        st.metric(f"**{question}**", figure, help=help)
        st.markdown(meaning)
        st.space("stretch")
        for page, label in onward.items():
            link(page, label)


def where_answer(run: Run) -> tuple[str, str]:
    if (best := built(best_layers, run)) is None:
        return NOT_MEASURED, "This run has not read the look-alike requests that answer this."
    return best.title, (
        f"of this model's {run.shape.layers} best tell a harmful request from a benign one in "
        "almost the same words."
    )


def detection_answer(model: str) -> tuple[str, str]:
    if (found := on_real_traffic(Store(), model)) is None:
        return NOT_MEASURED, (
            "on real traffic. Scores on benchmarks flatter a detector, so train one for this "
            "model, and score the public chat logs."
        )
    return f"{found['recall']:.0%} caught", (
        f"of the harmful prompts that people sent to a real chatbot, with false alarms on "
        f"{found['fpr']:.1%} of the rest. Measured on {found['harmful']:,} harmful and "
        f"{found['benign']:,} benign prompts of ToxicChat."
    )


def edits_answer(model: str) -> tuple[str, str]:
    """From this model's ShieldBench run, or else another's."""
    for run in sorted(Store().runs(SHIELD), key=lambda run: run.model.name != model):
        edits = built(lasting_edits, run)
        if len(edits):
            figure = f"{edits['lasts'].sum()} of {len(edits)} edits"
            name = plain(run.model.short_name)
            return figure, f"still protect {name} once it is fine-tuned against them."
    return NOT_MEASURED, "ShieldBench edits a model to be safer, then tries to undo the edit."


st.title("Harm Geometry Explorer")
run = sidebar.select_run()
st.markdown(
    "As a language model reads a prompt, each of its layers works out a list of numbers, its "
    "*activations*. Those of harmful requests differ from the rest. Here is what that shows for "
    f"**{plain(run.model.short_name)}**."
)

where, how_well, lasting = st.columns(3)
with where:
    onward = {"layers": "See every layer", "mechanism": "See what the difference means"}
    answer("Where is harm represented?", *where_answer(run), GLOSSARY["lookalikes"], onward)

# Before the slower cards, so that the browser loads Plotly while they are worked out.
if exhibit := built(lookalikes, run):
    show(exhibit)
else:
    offer_precompute(run, "Compute this run again to add the look-alike requests.")

with how_well:
    onward = {"try_prompt": "Try a prompt", "robustness": "See where it fails"}
    figure = detection_answer(run.model.name)
    answer("How well is it detected?", *figure, GLOSSARY["real_traffic"], onward)
with lasting:
    onward = {"before_after": "See each edit", "persistence": "See what fine-tuning undoes"}
    answer("Do safety edits last?", *edits_answer(run.model.name), GLOSSARY["lasts"], onward)

st.subheader("Bring your own", anchor=False)
with st.container(horizontal=True):
    link("own_prompts", "Score a file of your prompts")
    link("runs", "Add a model")
