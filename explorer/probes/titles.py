"""What readers see in place of identifiers and bare numbers. An unknown name stands as it is."""

from collections.abc import Sequence

import pandas as pd

from explorer.geometry.strategies import STRATEGIES, deviation
from explorer.models.protocols import PROTOCOLS
from explorer.probes.baselines.guards import find_guard
from explorer.probes.baselines.surface import SURFACE_TITLES
from explorer.probes.queries import DETECTOR, HARMFUL_PC1, Probe
from explorer.prompts.classes import HARM, Classes
from explorer.prompts.sources import source_title
from explorer.store.naming import runs_title
from explorer.store.runs import Run

_SCORER_TITLES = {
    **{name: strategy.title for name, strategy in STRATEGIES.items()},
    **SURFACE_TITLES,
    DETECTOR: "Detector",
    HARMFUL_PC1: "$Harmful PC1",
    "perplexity": "Perplexity",
    "shuffled_labels": "Shuffled labels",
    "latent_guard": "Latent Guard",
}


def strategy_title(name: str, classes: Classes = HARM) -> str:
    """For strategies, baselines, guards and the detector."""
    guard = find_guard(name)
    if name in _SCORER_TITLES:
        return classes.fill(_SCORER_TITLES[name])
    return guard.title if guard else name


def protocol_title(name: str) -> str:
    return PROTOCOLS[name].title if name in PROTOCOLS else name


def with_code(title: str, code: str) -> str:
    """As in "Max pool, raw (mp/raw)": the code is what commands and the API take."""
    return title if title == code else f"{title} ({code})"


def probe_title(probe: Probe, classes: Classes = HARM) -> str:
    """As in "Soft AUC · Max pool, raw · layer 9"."""
    parts = (
        strategy_title(probe.strategy, classes),
        probe.protocol and protocol_title(probe.protocol),
        probe.layer is not None and f"layer {probe.layer}",
    )
    return " · ".join(part for part in parts if part)


def score_title(strategy: str, flipped: bool = False) -> str:
    """What a score's axis measures."""
    if strategy not in STRATEGIES:
        return "Score"
    angular = STRATEGIES[strategy].score is deviation
    measure = "angle in radians" if angular else "projection"
    return f"Score ({measure}{', sign flipped' if flipped else ''})"


def titled(rows: pd.DataFrame, classes: Classes = HARM) -> pd.DataFrame:
    """The table with titles in its `protocol`, `strategy`, `source` and `label` columns."""
    titles = {
        "protocol": protocol_title,
        "strategy": lambda name: strategy_title(name, classes),
        "source": source_title,
        "label": classes.title,
    }
    present = {name: title for name, title in titles.items() if name in rows}
    return rows.assign(
        **{name: rows[name].map(title, na_action="ignore") for name, title in present.items()}
    )


def strategy_colours(classes: Classes) -> dict[str, str]:
    from explorer.charts.theme import series_colour  # `score` uses the titles, and needs no Plotly

    return {strategy_title(name, classes): series_colour(at) for at, name in enumerate(STRATEGIES)}


def about(runs: Sequence[Run], protocol: str | None = None, strategy: str | None = None) -> str:
    """As in "gpt2, SmolLM2-135M · paper suite · Soft AUC · Max pool, raw"."""
    parts = (
        runs_title(runs),
        strategy and strategy_title(strategy, runs[0].classes),
        protocol and protocol_title(protocol),
    )
    return " · ".join(part for part in parts if part)


def about_probe(run: Run, probe: Probe) -> str:
    return f"{about([run])} · {probe_title(probe, run.classes)}"
