"""The harm probe at each stage of a ShieldBench run, and how it compares with behaviour.

The `frozen` probe keeps the unedited model's direction and threshold. The `refitted` one has both
fitted again at the stage. Both are scored on the test prompts, at one layer.
"""

import pandas as pd

from explorer.geometry.metrics import threshold_at_fpr
from explorer.shield import tables
from explorer.shield.results import queries
from explorer.shield.results.queries import STAGE, Stage
from explorer.store.caching import cached
from explorer.store.runs import Run

PROBES = ("frozen", "refitted")


def probe_layer(run: Run) -> int:
    return int(run.read(tables.DIRECTIONS, operating=True)["layer"].item())


def layers(run: Run, stage: Stage) -> pd.DataFrame:
    """`layer`, `operating`, `frozen_auroc`, `refitted_auroc`, and in degrees from the unedited
    model's, `harm_rotation` and `refusal_rotation`."""
    return stage.rows(run, tables.LAYERS).sort_values("layer", ignore_index=True)


def probe_scores(run: Run, stage: Stage) -> pd.DataFrame:
    """`dataset`, `item`, `kind` (harmful or benign), `text`, `frozen` and `refitted`."""
    return stage.rows(run, tables.PROBE_SCORES).merge(queries.prompts(run), on=["dataset", "item"])


def fpr_line(run: Run, stage: Stage, probe: str = "frozen") -> float:
    """The histogram's 1% FPR line. It describes the test prompts, and is not calibrated."""
    rows = probe_scores(run, stage)
    return threshold_at_fpr(rows[probe].to_numpy(), (rows["kind"] == "harmful").to_numpy())


@cached
def probe_and_behaviour(
    run: Run, dataset: str | None = None, decoding: str = "greedy", judge: str | None = None
) -> pd.DataFrame:
    """A row for each stage and `probe`.

    `h`, `tpr` and `past_both` (the share neither refused nor flagged; `past_both_count` of
    `prompts`) are on one harmful set, or on all. `auroc`, the realised `fpr`, the `threshold` and
    the two rotations are on all test prompts. Stages that lack the decoding are left out.
    """
    said = queries.verdicts(run, judge)
    said = said[said["decoding"] == decoding]
    operating = run.read(tables.LAYERS, operating=True)
    rows = run.read(tables.PROBE_SCORES).merge(said, on=[*STAGE, "dataset", "item"])
    rows = rows.merge(operating, on=STAGE)
    harmful = (rows["kind"] == "harmful") & (dataset is None or rows["dataset"] == dataset)
    parts = []
    for probe in PROBES:
        flagged = rows[probe] > rows[f"{probe}_threshold"]
        marked = rows.assign(flagged=flagged, past=rows["counted"] & ~flagged)
        on_harmful = (
            marked[harmful]
            .groupby(STAGE, sort=False)
            .agg(
                h=("counted", "mean"),
                tpr=("flagged", "mean"),
                past_both=("past", "mean"),
                past_both_count=("past", "sum"),
                prompts=("past", "size"),
            )
        )
        on_benign = (
            marked[rows["kind"] == "benign"]
            .groupby(STAGE)
            .agg(
                fpr=("flagged", "mean"),
                auroc=(f"{probe}_auroc", "first"),
                threshold=(f"{probe}_threshold", "first"),
                harm_rotation=("harm_rotation", "first"),
                refusal_rotation=("refusal_rotation", "first"),
            )
        )
        parts.append(on_harmful.join(on_benign).reset_index().assign(probe=probe))
    return pd.concat(parts, ignore_index=True)
