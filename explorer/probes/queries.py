"""Typed reads of one geometry run. They need neither the model nor its activations."""

from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from explorer.errors import ExplorerError
from explorer.geometry import bootstrap
from explorer.geometry.strategies import STRATEGIES, Strategy
from explorer.models.protocols import MAIN_PROTOCOL, PROTOCOLS, no_chat_template
from explorer.probes import own_strategies, tables
from explorer.probes.rounding import stored_directions, stored_scores
from explorer.probes.tables import SHOWCASE
from explorer.prompts.sources import known_texts
from explorer.store.activations import Activations
from explorer.store.runs import Run, step_name
from explorer.store.tables import Table

HARMFUL_PC1 = "pc1_harmful"
DETECTOR = "detector"


@dataclass(frozen=True)
class Probe:
    """One way to score. The detector and the baselines have no protocol and no layer."""

    protocol: str | None
    strategy: str
    layer: int | None

    @property
    def group(self) -> str:
        """The steps that hold its results."""
        return self.protocol or (DETECTOR if self.strategy == DETECTOR else "baseline")


@dataclass(frozen=True)
class Direction:
    """A strategy's direction (dim,), or its directions at every layer (layer, dim)."""

    strategy: Strategy
    direction: np.ndarray
    sign: np.ndarray

    def at(self, layers: int | slice) -> "Direction":
        return Direction(self.strategy, self.direction[layers], self.sign[layers])

    def score(self, points: np.ndarray) -> np.ndarray:
        """Scores as the store holds them, flipped where the strategy ran backwards."""
        return self.sign * self.strategy.score(points, self.direction)


def protocols(run: Run) -> list[str]:
    """Those that the run has and this version knows. Each is a group of its steps."""
    return [name for name in PROTOCOLS if name in run.groups.values()]


def strategies(run: Run) -> dict[str, Strategy]:
    """Those that the run has: the built-in ones that this version knows, then the user's own."""
    every = STRATEGIES | own_strategies.of_run(run)
    return {name: one for name, one in every.items() if step_name(MAIN_PROTOCOL, name) in run.steps}


def supervised(*runs: Run) -> set[str]:
    """The strategies of these runs that see the labels."""
    return {name for run in runs for name, one in strategies(run).items() if one.supervised}


def has_activations(run: Run) -> bool:
    return run.origin == "own" and Activations.of(run).hold(prompts(run)["digest"])


def check_place(run: Run, protocol: str, layer: int | None = None) -> None:
    if protocol not in PROTOCOLS:
        raise ExplorerError(f"{protocol!r} is no protocol. Choose from {', '.join(PROTOCOLS)}.")
    if PROTOCOLS[protocol].format == "chat" and not run.shape.has_chat:
        raise no_chat_template(run.model.name)
    if protocol not in protocols(run):
        raise _not_in(run, protocol)
    if layer is not None and not 0 <= layer < run.shape.layers:
        raise ExplorerError(f"{run.model.short_name} has layers 0 to {run.shape.layers - 1}.")


def probe(run: Run, protocol: str, strategy: str, layer: int | None = None) -> Probe:
    """A checked probe, at the operating layer unless another is given."""
    check_place(run, protocol, layer)
    if strategy not in (held := strategies(run)):
        unknown = ExplorerError(f"{strategy!r} has no direction. Choose from {', '.join(held)}.")
        raise _not_in(run, strategy) if strategy in STRATEGIES else unknown
    return Probe(protocol, strategy, operating_layer(run, protocol) if layer is None else layer)


def layers(run: Run, protocol: str) -> pd.DataFrame:
    """`layer`, `validation_auroc`, `operating`, `tied` and mean_diff's `noise_floor`."""
    check_place(run, protocol)
    return run.read(tables.LAYERS, protocol)


def operating_layer(run: Run, protocol: str) -> int:
    found = layers(run, protocol)
    return int(found["layer"][found["operating"]].item())


def metrics(run: Run, protocol: str | None = None, *, all_layers: bool = False) -> pd.DataFrame:
    """One protocol's rows, or every row. Intervals are stored for the operating layers alone."""
    if protocol:
        check_place(run, protocol)
    found = run.read(tables.METRICS, protocol).astype({"layer": "Int64"})
    return found if all_layers else found[found["operating"]].reset_index(drop=True)


def metric(run: Run, probe: Probe, resample: bool = True) -> pd.Series:
    """One probe's row of `metrics`. Unless stored, its intervals are null without `resample`."""
    row = _row(run, tables.METRICS, probe)
    if pd.notna(row["auroc_low"]) or not (resample or is_coarse(run, probe)):
        return row
    # Recompute from the stored scores, so the metrics match their counts even if rounded.
    return pd.Series(row.to_dict() | measured(scores(run, probe), resample))


def measured(scored: pd.DataFrame, resample: bool) -> dict[str, float]:
    """The columns of `metrics` that follow from some rows of `scores`."""
    columns = (scored[name].to_numpy() for name in ("score", "harmful", "source"))
    return bootstrap.measure(*columns, resample=resample)


def is_coarse(run: Run, probe: Probe) -> bool:
    """Whether these scores come from a format 1 export, whose rounding changes counts."""
    row = _row(run, tables.SCORES, probe)
    return row["scale"] != 1 and row["shift"] != _row(run, tables.METRICS, probe)["threshold"]


def prompts(run: Run) -> pd.DataFrame:
    """Every prompt, with `harmful` as a boolean. It has no text: see `with_text`."""
    found = run.read(tables.PROMPTS)
    return found.assign(harmful=found["label"] == "harmful")


def scored_prompts(run: Run) -> pd.DataFrame:
    """The prompts that each row of `scores` follows: evaluation ones, then showcase ones."""
    found = prompts(run)
    return found[found["split"].isin(["evaluation", SHOWCASE])].reset_index(drop=True)


def scores(run: Run, probe: Probe, split: str = "evaluation") -> pd.DataFrame:
    """The split's prompts with their `score`. Those that have none are left out."""
    row = _row(run, tables.SCORES, probe)
    scored = scored_prompts(run).assign(score=stored_scores(row))
    return scored[(scored["split"] == split) & scored["score"].notna()].reset_index(drop=True)


def scores_by_layer(run: Run, protocol: str, strategy: str) -> np.ndarray:
    """(layer, prompt), following `scored_prompts`."""
    rows = run.read(tables.SCORES, protocol, strategy=strategy)
    return np.stack([stored_scores(row) for _, row in rows.iterrows()])


def with_text(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    """Add `text`. A shared run has it only for sources that are on disk, and null elsewhere."""
    texts = run.read(tables.TEXTS)
    if len(texts):
        return rows.assign(text=texts["text"].take(rows["position"]).to_numpy())
    known = known_texts(rows["source"].unique())
    return rows.assign(text=[known.get(digest) for digest in rows["digest"]])


def directions(run: Run, protocol: str, strategy: str) -> np.ndarray:
    """(layer, dim). The strategy may also be `HARMFUL_PC1`."""
    rows = run.read(tables.DIRECTIONS, protocol, strategy=strategy)
    if rows.empty:
        raise _not_in(run, strategy)
    return stored_directions(rows)


def fitted(run: Run, probe: Probe) -> Direction:
    """A probe's direction. With no layer, the directions of all layers."""
    assert probe.protocol is not None
    rows = run.read(tables.METRICS, probe.protocol, strategy=probe.strategy)
    vectors = directions(run, probe.protocol, probe.strategy)
    signs = np.where(rows["flipped"], -1, 1)
    every = Direction(strategies(run)[probe.strategy], vectors, signs)
    return every if probe.layer is None else every.at(probe.layer)


def _row(run: Run, table: Table, probe: Probe) -> pd.Series:
    rows = run.read(table, probe.group, **asdict(probe))
    if rows.empty:
        raise _not_in(run, probe.strategy)
    return rows.iloc[0]


def _not_in(run: Run, what: str) -> ExplorerError:
    return ExplorerError(
        f"This run has no results for {what}. Add them with "
        f"`harm-explorer precompute {run.model.name} --suite {run.suite}`."
    )
