from functools import partial

import pandas as pd
import streamlit as st

from explorer.mechanism import figures, results, workflow
from explorer.mechanism.steering_figures import answers, steering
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

STEERING = "Whether the model uses it"
PROBE_CHOICES = ("protocol_m", "strategy_m", "layer_m")


@cached
def projections_of(run: Run, text: str, protocol: str, strategy: str) -> pd.DataFrame:
    return workflow.token_projections(run, text, protocol, strategy)


def offer_part(part: str, cost: str, *options: str, stale: bool = False) -> None:
    missing = f"This run has no {'up-to-date ' * stale}{part} for this direction yet."
    if run.origin != "own":
        offer_precompute(run, f"{missing} The {run.origin} run is read-only, so make your own.")
        return
    arguments = ["mechanism", part, *options, "--run", run.id, "--", run.model.name]
    title = f"{part.capitalize()} · {chosen.protocol} {chosen.strategy} · {run_title(run)}"
    offer(f"{missing} {cost}", f"Compute the {part}", title, arguments)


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
        texts = dict(zip(("benign", "harmful"), reversed(starters), strict=False))
        side = choices.select(
            "Or a stored example",
            "example",
            list(reversed(texts)),
            title=lambda side: plain(texts[side]),
            widget=partial(st.pills, required=True),
        )
        rows = results.by_token_and_layer(run, probe, starters[texts[side]])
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
        return
    probe = checked()
    st.subheader("Does adding this direction make the model refuse?", anchor=False)
    if exhibit := built(steering, run, probe):
        for answer, evidence in built(answers, run, probe):
            st.markdown(f"**{plain(answer)}** {plain(evidence)}")
        show(exhibit)
        if run.origin != "own" or exhibit.data["answer_tokens"].max() == results.ANSWER_TOKENS:
            return
    if "lookalikes" not in run.steps:
        offer_precompute(run, "Steering needs the look-alike pairs, which this run has not read.")
    elif require_activations(run, "Steering along this direction"):
        options = f"--protocol={probe.protocol}", f"--strategy={probe.strategy}"
        cost = "It answers 16 everyday prompts in up to 96 ways, which takes minutes."
        offer_part("steering", cost, *options, stale=bool(exhibit))
    if not exhibit and not results.steering(run).empty:
        st.button("Show the refusal direction", on_click=choices.reset, args=PROBE_CHOICES)


st.title("What does a direction mean?")
run = sidebar.select_run()
with st.sidebar:
    # Its own choices, so that it opens on the refusal direction whatever other pages show.
    chosen = sidebar.select_probe(
        run,
        layer=choices.wanted(choices.VIEW) != STEERING,  # that tab shows several layers
        suffix="_m",
        defaults=(results.default_protocol(run), "mean_diff"),
    )
    is_refusal = (chosen.protocol, chosen.strategy) == (REFUSAL_PROTOCOL, "mean_diff")
    if is_refusal and not run.classes.are_own:
        st.caption("This is the *refusal direction*.")
tabs(
    "mechanism",
    {
        "What it stands for": stands_for,
        "What writes it": written_by,
        STEERING: used,
    },
)
