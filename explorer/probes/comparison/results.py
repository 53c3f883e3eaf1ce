"""Two probes of one run, A and B, on the same evaluation prompts."""

import re
from collections.abc import Sequence
from dataclasses import asdict, replace

import pandas as pd

from explorer.errors import ExplorerError
from explorer.geometry import bootstrap
from explorer.geometry.angles import angle
from explorer.probes import queries
from explorer.probes.across_models.results import METRICS, WITH_INTERVALS, stacked
from explorer.probes.queries import Probe
from explorer.probes.tables import AUROC_AND_TPR, PROBE
from explorer.store.caching import cached
from explorer.store.runs import Run
from explorer.store.tables import declare

_SCORED = {"scored_protocol": "VARCHAR", "scored_layer": "INTEGER"}
CROSS_SCORES = declare("cross_scores", PROBE | _SCORED | AUROC_AND_TPR, group="cross")

_NORMAL_IQR = 1.349


@cached
def paired_scores(run: Run, a: Probe, b: Probe) -> pd.DataFrame:
    """The prompts that both score, with `a` and `b`."""
    first, second = (queries.scores(run, probe) for probe in (a, b))
    return first.rename(columns={"score": "a"}).merge(
        second[["position", "score"]].rename(columns={"score": "b"}), on="position"
    )


def difference(run: Run, a: Probe, b: Probe, intervals: bool = True) -> pd.Series:
    """A's AUROC and TPR minus B's, with paired intervals."""
    first, second = (queries.metric(run, probe, resample=False)[METRICS] for probe in (a, b))
    gaps = (first - second).to_dict()
    if intervals:
        pairs = paired_scores(run, a, b)
        columns = (pairs[name].to_numpy() for name in ("a", "b", "harmful", "source"))
        gaps |= asdict(bootstrap.paired_intervals(*columns))
    return pd.Series(gaps)


def angle_between(run: Run, a: Probe, b: Probe, layer: int | None = None) -> float:
    """Degrees between the two directions: each from its own layer, or both fitted at `layer`."""
    probes = (a, b) if layer is None else (replace(a, layer=layer), replace(b, layer=layer))
    return float(angle(*(queries.fitted(run, probe).direction for probe in probes)))


def cross_scoring(run: Run, a: tuple[str, str], b: tuple[str, str]) -> pd.DataFrame:
    """`two_protocols` for one run's two (protocol, strategy) pairs.

    `same_layer_auroc` is `cross_auroc` for a direction fitted at the layer on which it is scored,
    so that the protocol differs and the depth does not.
    """
    rows = two_protocols([run], a, b)
    crossed = run.read(CROSS_SCORES)
    same = crossed[crossed["layer"] == crossed["scored_layer"]]
    aurocs = same.set_index(["protocol", "strategy", "scored_protocol"])["auroc"]
    return rows.assign(same_layer_auroc=[aurocs[(*a, b[0])], aurocs[(*b, a[0])]])


def in_benign_units(pairs: pd.DataFrame, side: str, threshold: float) -> tuple[pd.DataFrame, float]:
    """One side's `score`, and its threshold, in robust standard deviations of benign scores."""
    benign = pairs[side][~pairs["harmful"]]
    centre, spread = benign.median(), (benign.quantile(0.75) - benign.quantile(0.25)) / _NORMAL_IQR
    spread = spread or benign.std(ddof=0) or 1.0
    scored = pairs[["label"]].assign(score=(pairs[side] - centre) / spread)
    return scored, (threshold - centre) / spread


def agreement(pairs: pd.DataFrame, threshold_a: float, threshold_b: float) -> pd.DataFrame:
    """For each `label`, how many prompts `both` flag, `only_a`, `only_b` or `neither`."""
    a, b = pairs["a"] > threshold_a, pairs["b"] > threshold_b
    flags = pd.DataFrame({"both": a & b, "only_a": a & ~b, "only_b": ~a & b, "neither": ~a & ~b})
    return flags.groupby(pairs["label"]).sum().reset_index()


def summary(run: Run, a: str, b: str) -> pd.Series:
    """`difference`, `angle` and the layers, for probes written `protocol:strategy[:layer]`."""
    probes = _parsed(run, a), _parsed(run, b)
    layers = {"layer_a": probes[0].layer, "layer_b": probes[1].layer}
    angled = difference(run, *probes).to_dict() | {"angle": angle_between(run, *probes)}
    return pd.Series(angled | layers)


def _parsed(run: Run, written: str) -> Probe:
    found = re.fullmatch(r"([^:]+):([^:]+)(?::([0-9]+))?", written)
    if not found:
        raise ExplorerError(f"Write {written!r} as protocol:strategy, such as mp/raw:soft_auc.")
    return queries.probe(run, found[1], found[2], int(found[3]) if found[3] else None)


def two_protocols(
    runs: Sequence[Run], one: tuple[str, str], other: tuple[str, str]
) -> pd.DataFrame:
    """A row for each model and each of two (protocol, strategy) pairs, at its operating layer.

    `angle` lies between the two directions, both fitted at that layer. `cross_auroc` scores the
    row's direction on the other protocol's activations at the other's operating layer.
    """

    def of(run: Run) -> pd.DataFrame:
        first, second = (queries.probe(run, *side) for side in (one, other))
        angles = angle(queries.directions(run, *one), queries.directions(run, *other))
        rows = []
        for own, target in ((first, second), (second, first)):
            crossed = run.read(CROSS_SCORES, **asdict(own), scored_protocol=target.protocol)
            found = queries.metric(run, own)[WITH_INTERVALS].to_dict()
            extra = {"cross_auroc": crossed["auroc"].item(), "angle": angles[own.layer]}
            rows.append(asdict(own) | found | extra)
        return pd.DataFrame(rows)

    return stacked(runs, of)
