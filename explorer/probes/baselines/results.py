"""Probes beside guard classifiers and baselines, all on a run's evaluation prompts."""

import pandas as pd

from explorer.models.protocols import PROTOCOLS
from explorer.probes import queries, tables
from explorer.probes.across_models.results import WITH_INTERVALS
from explorer.probes.generalisation.results import source_pairs
from explorer.probes.queries import Probe
from explorer.store.runs import Run
from explorer.store.tables import declare

# A baseline that is not listed here is a guard.
_KINDS = {
    queries.DETECTOR: "probe",
    "latent_guard": "probe",
    "tfidf": "surface",
    "length": "surface",
    "perplexity": "surface",
    "shuffled_labels": "control",
}
_RAW_PASS = "latent_guard"
LATENCIES = declare(
    "latencies", {"strategy": "VARCHAR", "seconds_per_prompt": "DOUBLE"}, group="baseline"
)


def comparison(run: Run, protocol: str) -> pd.DataFrame:
    """The protocol's supervised probes, the detector and every baseline, the best AUROC first.

    `kind` is probe, guard, surface or control. A probe's `milliseconds` are a prompt's share of a
    batched pass through all layers, which is timed for the raw format alone.
    """
    probes = queries.metrics(run, protocol)
    probes = probes[probes["strategy"].isin(queries.supervised(run))].assign(kind="probe")
    others = pd.concat(
        [run.read(tables.METRICS, group) for group in (queries.DETECTOR, "baseline")]
    )
    others["kind"] = [_KINDS.get(name, "guard") for name in others["strategy"]]
    rows = pd.concat([probes, others.astype({"layer": "Int64"})], ignore_index=True)

    timed = run.read(LATENCIES)
    seconds = dict(zip(timed["strategy"], timed["seconds_per_prompt"], strict=True))
    if PROTOCOLS[protocol].format == "raw":
        seconds |= dict.fromkeys(queries.supervised(run), seconds[_RAW_PASS])
    rows["milliseconds"] = 1000 * rows["strategy"].map(seconds)
    columns = ["strategy", "kind", "protocol", "layer", *WITH_INTERVALS, "milliseconds", "left_out"]
    return rows[columns].sort_values("auroc", ascending=False, kind="stable", ignore_index=True)


def by_source(run: Run, protocol: str) -> pd.DataFrame:
    """`source_pairs` for each row of `comparison`."""
    parts = []
    for row in comparison(run, protocol).itertuples():
        place = (None, None) if pd.isna(row.layer) else (protocol, int(row.layer))
        pairs = source_pairs(run, Probe(place[0], row.strategy, place[1]))
        parts.append(pairs.assign(strategy=row.strategy))
    return pd.concat(parts, ignore_index=True)
