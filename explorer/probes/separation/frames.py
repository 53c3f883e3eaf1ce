"""One probe's histogram and figures at every layer, for the browser to move through."""

from collections.abc import Sequence
from typing import Any

from explorer.charts.histograms import Counts
from explorer.charts.panels import AUROC, TPR
from explorer.geometry import bootstrap
from explorer.probes import queries
from explorer.probes.separation.results import of_sources
from explorer.probes.titles import score_title
from explorer.store.runs import Run


def card_values(metric: Any) -> list[str]:
    """AUROC, TPR and the 1% FPR line, from a row of metrics."""
    rates = [measure.number(metric[measure.column]) for measure in (AUROC, TPR)]
    return [*rates, f"{metric['threshold']:.4g}"]


def frames(run: Run, protocol: str, strategy: str, sources: Sequence[str]) -> list[dict[str, Any]]:
    """For each layer: the `figure`'s changes, the `cards`, and the `curves`' two heights.

    The sources must hold both labels.
    """
    prompts = of_sources(queries.scored_prompts(run).query("split == 'evaluation'"), sources)
    harmful, named = prompts["harmful"].to_numpy(), prompts["source"].to_numpy()
    stored = queries.metrics(run, protocol, all_layers=True)
    flipped = stored["flipped"][stored["strategy"] == strategy]
    by_layer, found = queries.scores_by_layer(run, protocol, strategy)[:, prompts.index], []
    for scores, is_flipped in zip(by_layer, flipped, strict=True):
        metric = bootstrap.measure(scores, harmful, named, resample=False)
        line = metric["threshold"]
        counts = Counts.of({"benign": scores[~harmful], "harmful": scores[harmful]}, [line])
        figure = counts.drawing(line, score_title(strategy, is_flipped), run.classes)
        heights = [metric[measure.column] for measure in (AUROC, TPR)]
        found.append({"figure": figure, "cards": card_values(metric), "curves": heights})
    return found
