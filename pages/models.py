import streamlit as st

from explorer import settings
from explorer.models.protocols import no_chat_template
from explorer.probes import queries
from explorer.probes.across_models import figures as models
from explorer.probes.across_models import results as across_models
from explorer.probes.comparison.figures import chat_template, harm_against_refusal
from explorer.probes.titles import protocol_title, strategy_title
from explorer.probes.transfer import figures as transfers
from explorer.probes.transfer import results as variants
from explorer.store import naming
from explorer.store.runs import Run
from explorer.ui import sidebar
from explorer.ui.exhibits import built, select_others, show, tabs
from explorer.ui.links import link
from explorer.ui.missing import offer, require_activations
from explorer.ui.text import message, plain
from explorer.ui.wording import names

chosen = sidebar.select(layer=False)
st.title(f"Do different models represent {names().concept} alike?")
run, protocol, strategy = chosen.run, chosen.protocol, chosen.strategy
every_run = select_others(run)
runs = across_models.with_protocol(every_run, protocol)
alike = across_models.with_strategy(runs, strategy)

if len(every_run) == 1:
    st.info(
        message(
            f"No other model has a run on these prompts, so {run.model.short_name} stands alone."
        )
    )
    link("runs", "Add a model")
if without := [other for other in every_run if other not in runs]:
    absent = ", ".join(naming.names(without))
    st.caption(
        plain(f"Not shown, as they have no results for {protocol_title(protocol)}: {absent}.")
    )


def depth() -> None:
    show(built(models.depth_profiles, alike, protocol, strategy))
    show(built(models.layer_curves, runs, protocol))


def protocols() -> None:
    for maker in (harm_against_refusal, chat_template):
        exhibit = built(maker, every_run)
        if exhibit is None:
            st.info(message(no_chat_template(run.model.short_name)))
            break
        show(exhibit)
    link("compare", "Compare any two protocols")


def transfer() -> None:
    group = next((group for group in variants.groups(runs) if run in group), [run])
    if len(group) == 1:
        st.info(
            message(
                f"No other model here has the shape of {run.model.short_name}. Choose another "
                "model, or add its base, instruct, abliterated or edited variant."
            )
        )
        link("runs", "Add a variant")
    else:
        transfer_within(group)
    refused = [other for other in runs if other not in group]
    if refused:
        st.subheader("Models that cannot take part", anchor=False)
        for reason in variants.refusals(run, refused)["reason"]:
            st.caption(plain(reason))


def transfer_within(group: list[Run]) -> None:
    shared = all(strategy in queries.supervised(one) for one in group)
    fitted = strategy if shared else "mean_diff"
    if fitted != strategy:
        st.caption(
            f"Only supervised directions that all these models have can transfer, so this is the "
            f"{strategy_title(fitted)}."
        )
    exhibit = built(transfers.transfer, group, protocol, fitted)
    if exhibit.data["auroc"].isna().any():
        lacking = next((one for one in group if not queries.has_activations(one)), None)
        if lacking is None or require_activations(lacking, "Filling the empty cells"):
            offer(
                "The empty cells have not been computed yet.",
                "Compute the transfers",
                f"Transfer between {', '.join(naming.names(group))}",
                ["transfer", *(one.id for one in group)],
            )
    show(exhibit)
    show(built(transfers.rotation, group, protocol))


def the_paper() -> None:
    if exhibit := built(models.beside_the_paper, every_run):
        show(exhibit)
        if run.suite != "paper":
            st.warning("These runs are not on the paper suite, so their prompts differ too.")
        return
    offer(
        "None of these models is among the paper's twelve, so there is nothing to quote beside "
        f"them. {settings.DEFAULT_MODEL} is one; computing it downloads the model.",
        "Compute it on paper",
        f"{settings.DEFAULT_MODEL} · paper suite",
        ["precompute", "--suite", "paper", "--", settings.DEFAULT_MODEL],
    )


tabs(
    "models",
    {
        "Strategies": lambda: show(built(models.strategies, runs, protocol)),
        "AUROC and TPR": lambda: show(built(models.auroc_against_tpr, runs, protocol)),
        "Depth": depth,
        "Angles": lambda: show(built(models.angles, runs, protocol)),
        "Protocols": protocols,
        "Transfer": transfer,
        "Size": lambda: show(built(models.by_size, alike, protocol, strategy)),
        "The paper": the_paper,
    },
)
