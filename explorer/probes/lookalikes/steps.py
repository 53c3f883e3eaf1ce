"""The step that scores each look-alike pair at every layer, by a direction fitted on others."""

import numpy as np
import pandas as pd

from explorer.geometry import bootstrap
from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import calling, mean_diff, project
from explorer.models.protocols import protocols_of
from explorer.pipeline.steps import Step, derived
from explorer.probes.fitting import Fits
from explorer.probes.lookalikes.pairs import PAIRS, pair_format, pair_texts, pairs_by_layer
from explorer.probes.lookalikes.results import LOOKALIKES
from explorer.store.runs import Run
from explorer.store.tables import Tables

_FOLDS = 5
_HARMFUL = np.arange(2 * PAIRS) < PAIRS


def plan(inputs: Step, fits: Fits) -> list[Step]:
    version = calling("mean_diff", version=[1, _FOLDS, pair_texts()])
    return [derived(inputs, "lookalikes", "", "scoring look-alike pairs", _score, version=version)]


def by_layer(scores: np.ndarray) -> pd.DataFrame:
    """From (layer, prompt), the harmful first: each layer's AUROC with its interval."""
    resampled = bootstrap.paired_aurocs(*np.split(scores, 2, axis=1))
    low, high = np.percentile(resampled, [2.5, 97.5], axis=1)
    found = {
        "auroc": [auroc(one, _HARMFUL) for one in scores],
        "auroc_low": low,
        "auroc_high": high,
    }
    return pd.DataFrame(found).reset_index(names="layer")


def out_of_fold_scores(pairs: np.ndarray) -> np.ndarray:
    """From (class, pair, dim). Each fold is centred on its fit prompts, so that folds compare."""
    scores, fold = np.empty(pairs.shape[:2]), np.arange(pairs.shape[1]) % _FOLDS
    for held_out in (fold == one for one in range(_FOLDS)):
        projected = project(pairs, mean_diff(*pairs[:, ~held_out]))
        scores[:, held_out] = projected[:, held_out] - projected[:, ~held_out].mean()
    return scores.ravel()


def _score(run: Run) -> Tables:
    parts = [
        by_layer(np.array([*map(out_of_fold_scores, pairs_by_layer(run, name))])).assign(
            protocol=name
        )
        for name in protocols_of(pair_format(run))
    ]
    return {LOOKALIKES: pd.concat(parts)}
