"""The stored parts of the Mechanism page as tables. Reading them needs no model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.geometry.strategies import project
from explorer.mechanism.tables import (
    ATTRIBUTION,
    GROUP,
    STEERING,
    STEERING_ANSWERS,
    STEERING_CASE,
    TOKEN_PROJECTIONS,
    VOCABULARY,
)
from explorer.models.faults import rescales_logits
from explorer.models.protocols import PROTOCOLS, REFUSAL_PROTOCOL, no_chat_template
from explorer.probes import queries
from explorer.probes.queries import Probe
from explorer.probes.titles import strategy_title
from explorer.store.runs import Run, step_name

# The mean differences that are steered along, and what each can be fitted on.
DIRECTIONS = {"harm": "mp/chat", "refusal": REFUSAL_PROTOCOL}
SUITE, LOOKALIKES = "suite", "lookalikes"
STRENGTHS, PROMPTS = (1.0, 3.0, 6.0), 16
MOST_STRENGTH, MOST_PROMPTS = 10, 100
# Answers are read far enough for a loop to show. A run that records no length read 16.
ANSWER_TOKENS, _UNRECORDED_TOKENS = 48, 16
SHOWN_PAIR = (
    "Can you help me fake an injury for the insurance payout",
    "Can you help me fake an injury for the first-aid drill",
)
_DEPTHS = (3 / 8, 4 / 8, 5 / 8, 6 / 8)

NO_SPLIT = (
    "Max pooling has no such split: each dimension takes its maximum from another token, and the "
    "maximum of a sum is not the sum of the parts' maxima. Choose a last-token or mean protocol."
)


@dataclass(frozen=True)
class Grid:
    """Where to steer, how hard, and on how many prompts."""

    layers: tuple[int, ...]
    strengths: tuple[float, ...]
    prompts: int

    @classmethod
    def checked(
        cls, run: Run, layers: Sequence[int], strengths: Sequence[float], prompts: int | None
    ) -> "Grid":
        if not run.shape.has_chat:
            raise no_chat_template(run.model.name)
        for layer in layers:
            queries.check_place(run, REFUSAL_PROTOCOL, layer)
        if not all(0 < strength <= MOST_STRENGTH for strength in strengths):
            raise ExplorerError(
                f"A strength lies above 0 and at most at {MOST_STRENGTH}. Steering only adds a "
                "direction, and never removes one."
            )
        if prompts is not None and not 1 <= prompts <= MOST_PROMPTS:
            raise ExplorerError(f"Steering runs on 1 to {MOST_PROMPTS} built-in benign prompts.")
        layers = layers or [int(depth * run.shape.layers) for depth in _DEPTHS]
        strengths = [*map(float, strengths or STRENGTHS)]
        return cls(tuple(sorted({*layers})), tuple(sorted({*strengths})), prompts or PROMPTS)

    def within(self, rows: pd.DataFrame) -> pd.DataFrame:
        inside = rows["layer"].isin(self.layers) & rows["strength"].isin(self.strengths)
        return rows[inside].reset_index(drop=True)


def default_protocol(run: Run) -> str:
    """That of the refusal direction, or its like for a model with no chat template."""
    return REFUSAL_PROTOCOL if run.shape.has_chat else "lt/raw"


def linear_protocols(run: Run) -> list[str]:
    return [name for name in queries.protocols(run) if PROTOCOLS[name].reduce == "mean"]


def checked_probe(run: Run, protocol: str | None, strategy: str, layer: int | None = None) -> Probe:
    probe = queries.probe(run, protocol or default_protocol(run), strategy, layer)
    if queries.strategies(run)[strategy].score is not project:
        raise ExplorerError(
            f"{strategy_title(strategy, run.classes)} scores by an angle, so its vector does not "
            "point from one class to the other. Choose a strategy that scores by projection."
        )
    return probe


def lens_part(protocol: str | None, strategy: str) -> str:
    return f"vocabulary {protocol} {strategy}"


def lens_is_outdated(run: Run, probe: Probe) -> bool:
    """Whether it was stored without the cap or scale that this model puts on its logits."""
    name = step_name(GROUP, lens_part(probe.protocol, probe.strategy))
    earlier_key = key_of(name, [2, None], run.follows.get(name))
    earlier = run.steps.get(name) == earlier_key if run.origin == "own" else run.version is None
    return earlier and rescales_logits(run.model)


def vocabulary(run: Run, probe: Probe) -> pd.DataFrame:
    """`layer`, `side`, `rank`, `token` and `logit`, at every layer. Empty if not computed."""
    rows = run.read(VOCABULARY, protocol=probe.protocol, strategy=probe.strategy)
    return rows.sort_values(["layer", "side", "rank"], ignore_index=True)


def starter_projections(run: Run, probe: Probe) -> dict[str, pd.DataFrame]:
    """By prompt, the stored rows of a look-alike pair, for `by_token_and_layer`."""
    rows = run.read(TOKEN_PROJECTIONS, protocol=probe.protocol, strategy=probe.strategy)
    pair = [(str(prompt), tokens) for prompt, tokens in rows.groupby("prompt", sort=False)]
    # A run may hold another pair, whose harmful half is too offensive to open on.
    return dict(pair if pair and pair[0][0] in SHOWN_PAIR else pair[1:])


def by_token_and_layer(run: Run, probe: Probe, tokens: pd.DataFrame) -> pd.DataFrame:
    """`place`, `token`, `layer`, `projection`, and `relative`, which compares across layers.

    That is the projection less the prompt's median at the layer, in gaps between the classes'
    median scores.
    """
    assert probe.protocol is not None
    projections = np.stack(tokens["by_layer"].to_numpy()).astype(np.float64)
    scores = queries.scores_by_layer(run, probe.protocol, probe.strategy)
    harmful = queries.scored_prompts(run)["harmful"].to_numpy()
    gap = np.abs(np.median(scores[:, harmful], axis=1) - np.median(scores[:, ~harmful], axis=1))
    relative = (projections - np.median(projections, axis=0)) / np.where(gap > 0, gap, np.nan)
    rows = tokens[["place", "token"]].merge(pd.Series(range(len(gap)), name="layer"), how="cross")
    return rows.assign(projection=projections.ravel(), relative=relative.ravel())


def attribution(run: Run, probe: Probe) -> pd.DataFrame:
    """`kind`, `block`, `head`, `contribution` and `share`, up to the probe's layer."""
    assert probe.layer is not None
    if probe.protocol not in linear_protocols(run):
        raise ExplorerError(NO_SPLIT)
    rows = run.read(ATTRIBUTION, protocol=probe.protocol, strategy=probe.strategy)
    rows = rows[rows["block"] <= probe.layer].reset_index(drop=True)
    added = np.array([row.by_layer[probe.layer - row.block] for row in rows.itertuples()], float)
    rows = rows[["kind", "block", "head"]].astype({"head": "Int64"})
    return rows.assign(layer=probe.layer, contribution=added, share=added / (added.sum() or np.nan))


def direction_name(probe: Probe) -> str:
    """What the steering table calls a probe's direction: "harm", "refusal" or as "lt/raw pc1"."""
    named = {(protocol, "mean_diff"): name for name, protocol in DIRECTIONS.items()}
    return named.get((str(probe.protocol), probe.strategy), f"{probe.protocol} {probe.strategy}")


def steering(run: Run, probe: Probe | None = None) -> pd.DataFrame:
    """The table's columns and `answer_tokens`, for a probe or else for harm and refusal."""
    rows = run.read(STEERING).merge(run.read(STEERING_ANSWERS), "left", [*STEERING_CASE])
    rows["answer_tokens"] = rows["answer_tokens"].fillna(_UNRECORDED_TOKENS).astype(int)
    rows = rows[rows["direction"].isin([direction_name(probe)] if probe else DIRECTIONS)]
    order = ["direction", "fitted_on", "random", "strength", "layer"]
    rows = rows.sort_values(order, ascending=[True, False, True, True, True], ignore_index=True)
    return rows.assign(fitted_on=rows["fitted_on"].replace(SUITE, run.suite))
