import streamlit as st

from explorer.probes.baselines import figures as baselines
from explorer.probes.baselines.guards import GUARDS, find_guard
from explorer.probes.ranking.figures import ranking
from explorer.probes.titles import strategy_title
from explorer.store.naming import run_title
from explorer.ui import sidebar
from explorer.ui.exhibits import built, show, tabs
from explorer.ui.missing import offer, offer_precompute

st.title("Does a probe beat surface cues and guard models?")
chosen = sidebar.select(layer=False, strategy=False)
run, protocol = chosen.run, chosen.protocol


def overall() -> None:
    exhibit = built(baselines.overall, run, protocol)
    show(exhibit)
    if "guard" not in set(exhibit.data["kind"]):
        st.caption("No guard model has scored these prompts yet. Add one in the Guards tab.")


def guards() -> None:
    st.subheader("Score these prompts with a guard", anchor=False)
    if run.origin == "own":
        offer_guard()
    else:
        offer_precompute(run, f"The {run.origin} run is read-only, so a guard needs your own.")
    show(baselines.papers_guards())


def offer_guard() -> None:
    guard = st.selectbox(
        "Guard",
        list(GUARDS),
        format_func=strategy_title,
        accept_new_options=True,
        help="Choose one, or type the Hub id or folder of any text classifier.",
    )
    options = ["--run", run.id]
    if find_guard(guard):
        needs = "It is a gated model of 7B or more: accept its licence on the Hub, and use a GPU."
    else:
        needs = "Scoring loads the classifier, and reads one prompt at a time."
        help = "The classifier's own name for its harmful class, if it has an unusual one."
        if label := st.text_input("Label for harm (optional)", help=help).strip():
            options.append(f"--harmful-label={label}")
    offer(
        f"Its results and latency join the other tabs. {needs}",
        f"Score with {strategy_title(guard)}",
        f"{strategy_title(guard)} on {run_title(run)}",
        ["guard", *options, "--", run.model.name, guard],
        "guard",
    )


tabs(
    "baselines",
    {
        "Overall": overall,
        "Every strategy": lambda: show(built(ranking, run, protocol), most_shown=20),
        "By source": lambda: show(built(baselines.by_source, run, protocol)),
        "Guards": guards,
    },
)
