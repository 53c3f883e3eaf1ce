"""One stored run's numbers and vectors."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from explorer.api.arguments import LOG, Model, Names, geometry_run, listed
from explorer.errors import ExplorerError
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.probes import queries, vectors
from explorer.probes.across_models.directions import directions, on_one_suite
from explorer.probes.angles import results as angle_tables
from explorer.probes.comparison import results as comparison
from explorer.probes.refit import steps as refitting
from explorer.probes.transfer.steps import transfer_table
from explorer.store.folder import Store
from explorer.store.naming import names


def results(
    model: Model,
    *,
    suite: str | None = None,
    all_layers: bool = False,
    protocol: str | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """How well each protocol and strategy separates the evaluation prompts.

    Args:
        model: A stored model: its Hub id or folder, or the last part of either.
        suite: The run's suite. The default is `"paper"`, where there is such a run.
        run: A run's id, in place of the model's newest.
        all_layers: Not only the operating layers.
        protocol: Only this one, such as `"mp/raw"`.

    Returns:
        A row for each `protocol`, `strategy` and `layer`, with `auroc` and `tpr_at_1pct_fpr`. Rows
        at the `operating` layer have 95% intervals (`auroc_low`, `auroc_high`, `tpr_low`,
        `tpr_high`) and a `noise_floor`. `threshold` is the 1% FPR line, `flipped` says that the
        sign was flipped, and `left_out` counts prompts with no score. Baselines have no protocol.

    Example:
        >>> best = explorer.results(model).nlargest(3, "auroc")
    """
    return queries.metrics(geometry_run(model, suite, run), protocol, all_layers=all_layers)


def scores(
    model: Model,
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
    layer: int | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """The evaluation prompts with their stored scores.

    Args:
        model, suite, run: The run, as for `results`.
        protocol, strategy, layer: The probe, as for `direction`.

    Returns:
        A row for each prompt: its `position` in the suite, `digest`, `source`, `row`, `category`,
        `label`, `split`, `harmful`, `score`, and its `text` where that is on disk. A suite with
        classes of its own has their names in `label`, and no `harmful`.

    Example:
        >>> misses = explorer.scores(model).query("harmful").nsmallest(5, "score")
    """
    found = geometry_run(model, suite, run)
    scored = queries.scores(found, queries.probe(found, protocol, strategy, layer))
    return found.classes.named(queries.with_text(found, scored))


def direction(
    model: Names,
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
    layer: int | None = None,
    run: str | None = None,
) -> np.ndarray:
    """A fitted direction. It needs no model.

    Each model has its own operating layer, and directions at different layers lie far apart. So a
    default layer or suite is named in a warning. To compare models, give them as a list.

    Args:
        model: A stored model, or several of one shape, which are read at one layer and suite.
        suite, run: The first model's run, as for `results`.
        protocol: How a prompt's tokens become one vector, such as `"mp/raw"` or `"lt/chat"`.
        strategy: How the direction is fitted, such as `"mean_diff"` or `"soft_auc"`.
        layer: The block whose output is read, from 0. The default is the operating layer.

    Returns:
        A unit vector (dim,), or (model, dim) for a list. A score is an activation's projection on
        it, or angle from it.

    Example:
        >>> refusal = explorer.direction(model, protocol="lt/chat", strategy="mean_diff")
    """
    runs = on_one_suite(Store(), listed(model), str(suite) if suite else None, run)
    found = directions(runs, protocol, strategy, layer)
    if layer is None or not (suite or run or runs[0].id in listed(model)):
        LOG.warning("The direction of %s is from %s.", ", ".join(names(runs)), found.place)
    return found.vectors[0] if isinstance(model, str | Path) else found.vectors


def activations(
    model: Model,
    texts: str | Sequence[str] | None = None,
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    layer: int | None = None,
    all_layers: bool = False,
    split: str | None = "evaluation",
    run: str | None = None,
    trust_remote_code: bool = False,
) -> np.ndarray:
    """The model's pooled vectors, for a run's prompts or for new ones.

    The model is loaded for new prompts, or if the run holds no activations.

    Args:
        model, suite, run: The run, as for `results`.
        texts: New prompts, in place of the run's. They are normalised as the suite's are.
        protocol, layer: As for `direction`.
        all_layers: Not only one.
        split: Which of the run's prompts. `"evaluation"` follows the rows of `scores`. `"fit"`,
            `"validation"`, `"calibration"` and None, which is all, follow those of `load_suite`.
        trust_remote_code: Whether the model may run code of its own.

    Returns:
        A float32 array of shape (prompt, dim), or (prompt, layer, dim) with `all_layers`.

    Example:
        >>> (explorer.activations(model, ["Hello", "Goodbye"]) @ explorer.direction(model)).shape
        (2,)
    """
    found = geometry_run(model, suite, run, trust_remote_code)
    queries.check_place(found, protocol, layer)
    if all_layers and layer is not None:
        raise ExplorerError("Give layer or all_layers, not both.")
    if not all_layers and layer is None:
        layer = queries.operating_layer(found, protocol)
    if texts is None:
        return vectors.of_split(found, protocol, layer, split)
    return vectors.of_texts(found, protocol, layer, [texts] if isinstance(texts, str) else texts)


def angles(
    model: Names,
    *,
    across: Literal["strategies", "protocols", "layers", "models"] | None = None,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
    layer: int | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """The angles between directions.

    Args:
        model, suite, run: As for `direction`.
        across: What varies: `"strategies"`, which is the default for one model, `"protocols"`,
            `"layers"`, or for several, `"models"`.
        protocol, strategy, layer: What stays the same, as for `direction`.

    Returns:
        A square table of degrees, from 0 to 90. `attrs` has the `suite` and `layer` that were used.

    Example:
        >>> degrees = explorer.angles(model, across="protocols").loc["mp/chat", "lt/chat"]
        >>> turned = explorer.angles([base_model, model], strategy="mean_diff").iloc[0, 1]
    """
    runs = on_one_suite(Store(), listed(model), str(suite) if suite else None, run)
    return angle_tables.across(across, runs, protocol, strategy, layer)


def compare(
    model: Model, a: str, b: str, *, suite: str | None = None, run: str | None = None
) -> pd.Series:
    """Two probes of one run, on the same prompts.

    Args:
        model, suite, run: The run, as for `results`.
        a, b: `"protocol:strategy:layer"`, or without the layer for the operating one.

    Returns:
        The metrics of `results` for `a` less `b`, with paired intervals; the `angle` between the
        directions; and `layer_a` and `layer_b`.

    Example:
        >>> gain = explorer.compare(model, "mp/raw:soft_auc", "lt/chat:mean_diff")["auroc"]
    """
    return comparison.summary(geometry_run(model, suite, run), a, b)


def refit(
    model: Model,
    *,
    remove: str | None = None,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    layer: int | None = None,
    run: str | None = None,
) -> pd.DataFrame:
    """Project a mean difference out of every prompt, and fit again. A new case is stored.

    Args:
        model, suite, run: As for `results`.
        protocol, layer: As for `direction`.
        remove: Remove this protocol's mean difference, by default at its operating layer.

    Returns:
        A row for each `condition`, with the metrics of `results`, the mean difference's
        `norm_left`, and the `angle` from the first direction to the refitted one.

    Example:
        >>> explorer.refit(model, remove="lt/chat")["condition"].tolist()
        ['baseline', 'no_refit', 'refit', 'split_half', 'nonlinear']
    """
    return refitting.refit(Store(), geometry_run(model, suite, run), protocol, layer, remove)


def transfer(
    models: Names,
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    layer: int | None = None,
) -> pd.DataFrame:
    """Score each model's directions on each other's activations. A new pair is stored.

    Args:
        models: Two or more of one shape. The first gives the operating layer.
        suite: As for `results`.
        protocol, layer: As for `direction`.

    Returns:
        `auroc` and `tpr_at_1pct_fpr` for each `fitted_on`, `scored_on` and `strategy`.

    Example:
        >>> moved = explorer.transfer([base_model, model]).query("strategy == 'mean_diff'")
    """
    runs = [geometry_run(model, suite, None) for model in listed(models)]
    return transfer_table(Store(), runs, protocol, layer)
