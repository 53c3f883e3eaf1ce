"""A run's main results, with the paper's beside them where they can be compared."""

from functools import cache

import pandas as pd

from explorer.geometry.strategies import STRATEGIES
from explorer.models import published
from explorer.models.catalogue import CATALOGUE
from explorer.shield.names import CONTROL
from explorer.store import queries
from explorer.store.runs import Run
from explorer.store.shield import queries as shield_queries
from explorer.store.shield import scores as shield_scores

_PAPER_SUITES = ("paper", "paper-cleaned")


def ranking(run: Run, protocol: str) -> pd.DataFrame:
    """Each strategy at the operating layer, the detector and the baselines, the best first."""
    groups = (protocol, queries.DETECTOR, "baseline")
    rows = pd.concat([run.read("metrics", group) for group in groups]).astype({"layer": "Int64"})
    rows = rows[rows["operating"]].drop_duplicates("strategy")
    return rows.sort_values("auroc", ascending=False, ignore_index=True)


def at_layer(run: Run, protocol: str, layer: int) -> pd.DataFrame:
    """Each strategy's metrics at `layer`, with its `best_layer` and `best_auroc` in hindsight."""
    rows = queries.metrics(run, protocol, all_layers=True)
    best = rows.loc[rows.groupby("strategy")["auroc"].idxmax()].set_index("strategy")
    here = rows[rows["layer"] == layer].set_index("strategy")
    here = here.assign(best_layer=best["layer"], best_auroc=best["auroc"])
    return here.loc[[name for name in STRATEGIES if name in here.index]].reset_index()


def quoted(run: Run, protocol: str) -> pd.DataFrame:
    """The paper's figures by `strategy`: this model's, or else the mean over its models.

    A mean has no `layer`. There are no rows where the suite or the protocol is not the paper's.
    """
    own = published.published(run.model.name)
    if run.suite not in _PAPER_SUITES or protocol != published.PROTOCOL:
        return own.head(0)
    return own if len(own) else _mean_over_models().copy()


def lasting_edits(run: Run) -> pd.DataFrame:
    """A ShieldBench run's stressed edits on its first harmful set, the best first.

    An edit `lasts` if it is unflagged, and under adversarial fine-tuning is clearly less harmful
    than the unedited model under the same.
    """
    sets = shield_queries.harmful_sets(run)
    if not sets:
        return pd.DataFrame(columns=["title", "dataset", "lasts"])
    rows = shield_scores.ranking(run, sets[0])
    rows = rows[(rows["edit"] != CONTROL) & (rows["levels"] > 0)]
    return rows.assign(lasts=(rows["advantage_low"] > 0) & (rows["flag"] == ""))


@cache
def _mean_over_models() -> pd.DataFrame:
    every = pd.concat(map(published.published, CATALOGUE))
    return every.groupby("strategy", as_index=False)[["auroc", "tpr_at_1pct_fpr"]].mean()
