"""Users' own strategies. A run's manifest describes them, so it opens without their code."""

import re
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from explorer.errors import ExplorerError
from explorer.geometry.angles import unit
from explorer.geometry.strategies import STRATEGIES, Fit, Strategy, deviation, project
from explorer.plugins import source_digest
from explorer.probes.baselines.guards import GUARDS
from explorer.store import disk
from explorer.store.runs import Run

SETTING = "strategies"
_SCORES = {"projection": project, "angle": deviation}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
# Steps and scorers that share a run's tables with the strategies.
_TAKEN = {
    *STRATEGIES,
    *("layers", "detector", "pc1_harmful", "perplexity", "shuffled_labels", "latent_guard"),
    *("tfidf", "length", *GUARDS),
}


@dataclass(frozen=True)
class _Described:
    description: str
    score: Literal["projection", "angle"]
    supervised: bool
    version: str


_registered: dict[str, tuple[_Described, Fit]] = {}
_checked = TypeAdapter(dict[str, _Described]).validate_python


def register_strategy(
    name: str,
    fit: Fit,
    *,
    description: str = "",
    score: Literal["projection", "angle"] = "projection",
    supervised: bool = True,
    version: int = 1,
) -> None:
    """Add your own way to fit a direction. Each later `precompute` in this process fits it.

    Args:
        name: What pages, commands and tables call it: up to 40 letters, digits, `_` and `-`.
        fit: Takes one layer's harmful and benign activations, each of shape (prompt, dim), and
            gives a vector of shape (dim,). Its length does not matter.
        description: One sentence, for the app's tooltips.
        score: Score a prompt by its `"projection"` on the vector, or by its `"angle"` from it.
        supervised: Whether `fit` uses the labels. If not, scores that run backwards are flipped.
        version: Results are redone when the file that defines `fit` changes. Raise this when
            something else that `fit` relies on does.

    Example:
        >>> explorer.register_strategy("first_pair", lambda harmful, benign: harmful[0] - benign[0])
    """
    if not _NAME.fullmatch(name) or name in _TAKEN:
        raise ExplorerError(
            f"A strategy cannot be called {name!r}. Give it a name that is not built in, of up to "
            "40 letters, digits, `_` and `-`, starting with a letter."
        )
    if score not in _SCORES or not callable(fit):
        raise ExplorerError("fit must be a function, and score 'projection' or 'angle'.")
    digest = f"{version} {source_digest(fit)}"
    _registered[name] = _Described(str(description), score, bool(supervised), digest), fit


def as_setting(earlier: Run | None) -> dict[str, Any]:
    """The strategies that this process has registered, and those that `earlier` has results of.

    So one that failed holds the run up only while it is registered.
    """
    every = {}
    if earlier:
        fitted = {step.partition(":")[2] for step in earlier.as_it_stands().steps}
        every = {n: one for n, one in earlier.settings.get(SETTING, {}).items() if n in fitted}
    every |= {name: asdict(one) for name, (one, _) in _registered.items()}
    return {SETTING: every} if every else {}


def of_run(run: Run) -> dict[str, Strategy]:
    """The run's own strategies. Each can score, and can fit only where its code is loaded."""
    try:
        described = _checked(run.settings.get(SETTING, {}))
    except ValidationError as error:
        raise disk.damaged(run.manifest) from error
    return {name: _strategy(name, one) for name, one in described.items() if name not in _TAKEN}


def _strategy(name: str, one: _Described) -> Strategy:
    loaded, fit = _registered.get(name, (None, None))
    checked = partial(_fit_checked, name, fit if loaded == one else None)
    score, version = _SCORES[one.score], f"{one.version} {one.score} {one.supervised}"
    return Strategy(name, name, one.description, checked, score, one.supervised, own_code=version)


def _fit_checked(name: str, fit: Fit | None, harmful: np.ndarray, benign: np.ndarray) -> np.ndarray:
    if fit is None:
        raise ExplorerError(
            f"The strategy {name} is your own, and its code is not loaded. Precompute again with "
            "the plugin that registers it.",
            flags="--plugin",
        )
    try:
        vector = np.asarray(fit(harmful.copy(), benign.copy()), dtype=np.float64)
    except Exception as error:
        raise ExplorerError(f"The strategy {name} raised {error!r}.") from error
    if vector.shape != benign.shape[1:] or not np.isfinite(vector).all():
        found = "NaN or infinity" if vector.shape == benign.shape[1:] else f"shape {vector.shape}"
        raise ExplorerError(
            f"The strategy {name} must give {benign.shape[1]} finite numbers, and gave {found}."
        )
    return unit(vector)
