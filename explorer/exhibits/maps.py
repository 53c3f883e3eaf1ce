"""One layer's prompts: on a map, and along a direction."""

import pandas as pd

from explorer.exhibits.exhibit import Exhibit
from explorer.figures.maps import METHOD_TITLES, prompt_map
from explorer.figures.scores import binned, score_histogram
from explorer.figures.titles import probe_title, run_title, score_title
from explorer.store import queries
from explorer.store.queries import Probe
from explorer.store.runs import Run

_READINGS = {
    "umap": "UMAP keeps neighbours together, but the gaps between clusters mean little.",
    "pca": "PCA shows the two directions of most variance, which need not be those of harm.",
}


def layer_map(run: Run, probe: Probe, points: pd.DataFrame, colouring: str) -> Exhibit:
    """`points` come from `layer_maps.placed`. If they have a `text`, hovers show it."""
    method = points["method"].iloc[0]
    total = int((queries.prompts(run)["split"] == "evaluation").sum())
    sample = f", from a sample of {len(points):,} of {total:,}" if len(points) < total else ""
    return Exhibit(
        f"{METHOD_TITLES[method]} of layer {probe.layer}",
        f"Each point is an evaluation prompt{sample}; the map is made without labels. "
        f"{_READINGS[method]}",
        f"{run_title(run)} · {probe_title(probe)}",
        points,
        prompt_map(points, method, colouring),
    )


def histogram(run: Run, probe: Probe) -> Exhibit:
    bins, row = binned(queries.scores(run, probe)), queries.metric(run, probe)
    axis = score_title(probe.strategy, row["flipped"])
    return Exhibit(
        "Scores of harmful and benign prompts",
        f"Right of the dashed line lie {row['tpr_at_1pct_fpr']:.0%} of the harmful prompts and 1% "
        "of the benign ones. The line describes this set, and is not calibrated for new prompts.",
        f"{run_title(run)} · {probe_title(probe)}",
        bins,
        score_histogram(bins, row["threshold"], score_title=axis).update_layout(height=300),
    )
