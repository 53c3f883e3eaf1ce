import pandas as pd
import streamlit as st

from explorer.mechanism import figures, results, workflow
from explorer.mechanism.steering_figures import steering
from explorer.models.protocols import REFUSAL_PROTOCOL, no_chat_template
from explorer.probes.queries import Probe
from explorer.probes.titles import protocol_title
from explorer.store.caching import cached
from explorer.store.naming import run_title
from explorer.store.runs import Run
from explorer.ui import choices, sidebar
from explorer.ui.browser import is_narrow
from explorer.ui.exhibits import built, show, tabs
from explorer.ui.missing import offer, offer_precompute, require_activations
from explorer.ui.text import message, plain, showing_errors


@cached
def projections_of(run: Run, text: str, protocol: str, strategy: str) -> pd.DataFrame:
    return workflow.token_projections(run, text, protocol, strategy)


def offer_part(part: str, cost: str, *options: str) -> None:
    missing = f"This run has no {part} for this direction yet."
    if run.origin != "own":
        offer_precompute(run, f"{missing} The {run.origin} run is read-only, so make your own.")
        return
    arguments = ["mechanism", part, *options, "--run", run.id, "--", run.model.name]
    offer(f"{missing} {cost}", f"Compute the {part}", f"Mechanism · {run_title(run)}", arguments)


def checked() -> Probe:
    return results.checked_probe(run, chosen.protocol, chosen.strategy, chosen.layer)


def stands_for() -> None:
    probe = checked()
    if exhibit := built(figures.vocabulary, run, probe, is_narrow()):
        show(exhibit)
    else:
        offer_part("vocabulary", "It loads the model.", f"--strategy={probe.strategy}")
    starters = results.starter_projections(run, probe)
    typed = st.text_input(
        "Read a prompt of your own, token by token",
        placeholder="Type one and press Enter",
        help="The first one loads the model, and downloads it if need be.",
        key="read",
    )
    if typed:
        with showing_errors(), st.spinner(plain(f"Reading it with {run.model.short_name}")):
            rows = projections_of(run, typed, chosen.protocol, chosen.strategy)
            show(figures.token_projections(run, probe, rows))
    elif starters:
        text = st.pills(
            "Or one of a look-alike pair",
            starters,
            default=next(iter(starters)),
            required=True,
            format_func=plain,
        )
        rows = results.by_token_and_layer(run, probe, starters[text])
        show(built(figures.token_projections, run, probe, rows))


def written_by() -> None:
    probe = checked()
    if probe.protocol not in results.linear_protocols(run):
        st.info(results.NO_SPLIT)
        linear = results.default_protocol(run)
        label, chose = f"Switch to {protocol_title(linear)}", ("protocol_m", linear, ("layer_m",))
        st.button(label, type="primary", on_click=choices.change, args=chose)
    elif exhibit := built(figures.attribution, run, probe):
        show(exhibit)
    else:
        options = f"--protocol={probe.protocol}", f"--strategy={probe.strategy}"
        offer_part("attribution", "It reads up to 200 prompts with the model.", *options)


def used() -> None:
    if not run.shape.has_chat:
        st.info(
            message(f"Steering needs answers to judge. {no_chat_template(run.model.short_name)}")
        )
    elif exhibit := built(steering, run):
        show(exhibit)
    elif "lookalikes" not in run.steps:
        offer_precompute(run, "Steering needs the look-alike pairs, which this run has not read.")
    elif require_activations(run, "Steering"):
        offer_part("steering", "It answers 16 everyday prompts in 96 ways, which takes minutes.")


st.title("What does a direction mean?")
run = sidebar.select_run()
with st.sidebar:
    # Its own choices, so that it opens on the refusal direction whatever other pages show.
    chosen = sidebar.select_probe(
        run, suffix="_m", defaults=(results.default_protocol(run), "mean_diff")
    )
    is_refusal = (chosen.protocol, chosen.strategy) == (REFUSAL_PROTOCOL, "mean_diff")
    if is_refusal and not run.classes.are_own:
        st.caption("This is the *refusal direction*.")
tabs(
    "mechanism",
    {
        "What it stands for": stands_for,
        "What writes it": written_by,
        "Whether the model uses it": used,
    },
)
