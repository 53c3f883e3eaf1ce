"""What is left once a direction is projected out, and how two protocols' directions relate."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from explorer.geometry.angles import angle
from explorer.store import queries
from explorer.store.findings.across_models import WITH_INTERVALS, stacked
from explorer.store.runs import Run

CASE = ["protocol", "layer", "removed"]


def refits(run: Run) -> pd.DataFrame:
    """A row for each `condition` of each stored case: a protocol, a layer and what is removed."""
    rows = run.read("refits", "refit").drop_duplicates([*CASE, "condition"])
    return rows[[*CASE, "condition", *WITH_INTERVALS, "norm_left", "angle"]]


def refit(run: Run, protocol: str, layer: int, removed: str) -> pd.DataFrame:
    """One case. It has no rows until it is computed."""
    rows = refits(run)
    return rows[(rows[CASE] == [protocol, layer, removed]).all(axis=1)].reset_index(drop=True)


def papers_refits(
    runs: Sequence[Run], protocols: Sequence[str], removed: str | None
) -> pd.DataFrame:
    """Cases at the operating layer of what is `removed`; None removes each protocol's own."""

    def of(run: Run) -> pd.DataFrame:
        present = queries.protocols(run)
        cases = [
            refit(run, name, queries.operating_layer(run, removed or name), removed or name)
            for name in protocols
            if name in present and (removed or name) in present
        ]
        return pd.concat(cases or [refits(run).head(0)])

    return stacked(runs, of)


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
            crossed = run.read(
                "cross_scores", "cross", **asdict(own), scored_protocol=target.protocol
            )
            found = queries.metric(run, own)[WITH_INTERVALS].to_dict()
            extra = {"cross_auroc": crossed["auroc"].item(), "angle": angles[own.layer]}
            rows.append(asdict(own) | found | extra)
        return pd.DataFrame(rows)

    return stacked(runs, of)
