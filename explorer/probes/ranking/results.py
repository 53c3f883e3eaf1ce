"""A run's main results, with the paper's beside them where they can be compared."""

from functools import cache

import pandas as pd

from explorer.models.catalogue import CATALOGUE
from explorer.probes import published, queries, tables
from explorer.store.runs import Run

_PAPER_SUITES = ("paper", "paper-cleaned")


def ranking(run: Run, protocol: str) -> pd.DataFrame:
    """Each strategy at the operating layer, the detector and the baselines, the best first."""
    groups = (protocol, queries.DETECTOR, "baseline")
    rows = pd.concat([run.read(tables.METRICS, group) for group in groups]).astype(
        {"layer": "Int64"}
    )
    rows = rows[rows["operating"]].drop_duplicates("strategy")
    return rows.sort_values("auroc", ascending=False, ignore_index=True)


def at_layer(run: Run, protocol: str, layer: int) -> pd.DataFrame:
    """Each strategy's metrics at `layer`, with its `best_layer` and `best_auroc` in hindsight."""
    rows = queries.metrics(run, protocol, all_layers=True)
    best = rows.loc[rows.groupby("strategy")["auroc"].idxmax()].set_index("strategy")
    here = rows[rows["layer"] == layer].set_index("strategy")
    here = here.assign(best_layer=best["layer"], best_auroc=best["auroc"])
    return here.loc[[*queries.strategies(run)]].reset_index()


def quoted(run: Run, protocol: str) -> pd.DataFrame:
    """The paper's figures by `strategy`: this model's, or else the mean over its models.

    A mean has no `layer`. There are no rows where the suite or the protocol is not the paper's.
    """
    own = published.published(run.model.name)
    if run.suite not in _PAPER_SUITES or protocol != published.PROTOCOL:
        return own.head(0)
    return own if len(own) else _mean_over_models().copy()


@cache
def _mean_over_models() -> pd.DataFrame:
    every = pd.concat(map(published.published, CATALOGUE))
    return every.groupby("strategy", as_index=False)[["auroc", "tpr_at_1pct_fpr"]].mean()
