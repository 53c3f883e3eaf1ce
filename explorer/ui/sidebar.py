"""The sidebar. A page asks for the controls that it uses, and gets the user's selection."""

from dataclasses import dataclass

import streamlit as st

from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL, PROTOCOLS, no_chat_template
from explorer.probes import queries
from explorer.probes.extracting import possible_protocols
from explorer.probes.kind import GEOMETRY
from explorer.probes.titles import protocol_title, strategy_title, with_code
from explorer.prompts.suites.builtin import SUITES
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.ui import choices
from explorer.ui.glossary import GLOSSARY
from explorer.ui.links import link
from explorer.ui.run_choice import select_among
from explorer.ui.text import message, plain


@dataclass(frozen=True)
class Selection:
    run: Run
    protocol: str
    strategy: str
    layer: int

    @property
    def probe(self) -> queries.Probe:
        return queries.Probe(self.protocol, self.strategy, self.layer)


def require(runs: list[Run]) -> list[Run]:
    if not runs:
        st.info("There are no results yet. Add a model to make the first.")
        link("runs", "Add a model")
        st.stop()
    return runs


def select_run(prefer: str = "paper") -> Run:
    """A geometry run. Its suite is `prefer` until the user picks one."""
    runs = require(Store().runs(GEOMETRY))
    offered = {run.suite for run in runs}
    described = {name: suite.description for name, suite in SUITES.items() if name in offered}
    with st.sidebar:
        return select_among(runs, (prefer, "paper"), _with_options("suite", described))


def select(*, layer: bool = True, strategy: bool = True, prefer: str = "paper") -> Selection:
    """The model, suite and protocol, with the layer and the strategy unless they are turned off."""
    run = select_run(prefer)
    with st.sidebar:
        return select_probe(run, layer=layer, strategy=strategy)


def select_probe(
    run: Run,
    *,
    layer: bool = True,
    strategy: bool = True,
    suffix: str = "",
    defaults: tuple[str, str] = (MAIN_PROTOCOL, MAIN_STRATEGY),
) -> Selection:
    """A probe's controls, drawn where this is called. A `suffix` gives a second, separate set."""
    protocol = _select_protocol(run, suffix, defaults[0])
    chosen_strategy = defaults[1]
    if strategy:
        held, fill = queries.strategies(run), run.classes.fill
        chosen_strategy = choices.select(
            "Strategy",
            f"strategy{suffix}",
            list(held),
            chosen_strategy,
            title=lambda name: with_code(strategy_title(name, run.classes), name),
            help=_with_options(
                "strategy", {fill(s.title): fill(s.description) for s in held.values()}
            ),
        )
    chosen_layer = queries.operating_layer(run, protocol)
    if layer:
        help = f"{GLOSSARY['layer']}\n\n**Operating layer**: {GLOSSARY['operating_layer']}"
        name = f"layer{suffix}"
        chosen_layer = choices.layer_slider("Layer", name, run.shape.layers, chosen_layer, help)
    chosen = Selection(run, protocol, chosen_strategy, chosen_layer)
    if run.origin != "own" and queries.is_coarse(run, chosen.probe):
        st.warning(
            "An earlier version rounded this run's scores at this layer, so figures from them are "
            "approximate. Ask for a new export."
        )
    return chosen


def _select_protocol(run: Run, suffix: str, default: str) -> str:
    name, offered = f"protocol{suffix}", queries.protocols(run)
    if choices.wanted(name) in set(PROTOCOLS) - set(possible_protocols(run)):
        st.warning(message(no_chat_template(run.model.short_name)))
        choices.forget(name, f"layer{suffix}")
    described = {PROTOCOLS[one].title: PROTOCOLS[one].description for one in offered}
    return choices.select(
        "Protocol",
        name,
        offered,
        default,
        title=lambda name: with_code(protocol_title(name), name),
        help=_with_options("protocol", described),
        resets=(f"layer{suffix}",),
    )


def _with_options(term: str, described: dict[str, str]) -> str:
    lines = (
        f"- **{plain(title)}**: {plain(description)}" for title, description in described.items()
    )
    return "\n".join([GLOSSARY[term], "", *lines])
