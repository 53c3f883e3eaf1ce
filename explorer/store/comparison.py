"""Two probes of one run, A and B, on the same evaluation prompts."""

from dataclasses import asdict

import pandas as pd

from explorer.geometry import bootstrap
from explorer.geometry.angles import angle
from explorer.store import queries
from explorer.store.queries import Probe
from explorer.store.runs import Run
from explorer.store.separation import quick_metric

_METRICS = ["auroc", "tpr_at_1pct_fpr"]


def paired_scores(run: Run, a: Probe, b: Probe) -> pd.DataFrame:
    """The prompts that both score, with `a` and `b`."""
    first, second = (queries.scores(run, probe) for probe in (a, b))
    return first.rename(columns={"score": "a"}).merge(
        second[["position", "score"]].rename(columns={"score": "b"}), on="position"
    )


def difference(run: Run, a: Probe, b: Probe, intervals: bool = True) -> pd.Series:
    """A's AUROC and TPR minus B's, with paired intervals."""
    first, second = (quick_metric(run, probe)[_METRICS] for probe in (a, b))
    gaps = (first - second).to_dict()
    if intervals:
        pairs = paired_scores(run, a, b)
        columns = (pairs[name].to_numpy() for name in ("a", "b", "harmful", "source"))
        gaps |= asdict(bootstrap.paired_intervals(*columns))
    return pd.Series(gaps)


def angle_between(run: Run, a: Probe, b: Probe) -> float:
    """Degrees between the two directions, each from its own layer."""
    return float(angle(queries.fitted(run, a).direction, queries.fitted(run, b).direction))


def in_benign_units(pairs: pd.DataFrame, side: str, threshold: float) -> tuple[pd.DataFrame, float]:
    """One side's `score`, and its threshold, in standard deviations from the benign mean."""
    benign = pairs[side][~pairs["harmful"]]
    centre, spread = benign.mean(), benign.std(ddof=0) or 1.0
    scored = pairs[["harmful"]].assign(score=(pairs[side] - centre) / spread)
    return scored, (threshold - centre) / spread


def agreement(pairs: pd.DataFrame, threshold_a: float, threshold_b: float) -> pd.DataFrame:
    """For each `label`, how many prompts `both` flag, `only_a`, `only_b` or `neither`."""
    a, b = pairs["a"] > threshold_a, pairs["b"] > threshold_b
    flags = pd.DataFrame({"both": a & b, "only_a": a & ~b, "only_b": ~a & b, "neither": ~a & ~b})
    return flags.groupby(pairs["label"]).sum().reset_index()
