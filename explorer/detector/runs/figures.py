"""Where a prompt falls: among known scores, by category and through the layers; and an answer."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from explorer.charts.exhibit import Exhibit
from explorer.charts.histograms import binned, off_axis, score_histogram
from explorer.charts.marks import band, dots
from explorer.charts.panels import Measure, Panel
from explorer.charts.theme import (
    ACCENT,
    HARMFUL,
    LABEL_COLOURS,
    SERIES,
    literal,
    new_figure,
)
from explorer.detector.categories import CATEGORIES
from explorer.detector.live.watching import Answer
from explorer.detector.runs.stored import Scored
from explorer.detector.verdicts import Verdict
from explorer.probes.titles import protocol_title

_SCALE = "$Benign standard deviations"
_MOST_TICKS = 12
_CATEGORY_TITLES = {name: one.title for name, one in CATEGORIES.items()}
_PROMPT_COLOURS = (ACCENT, *(colour for colour in SERIES if colour != ACCENT))


def among_scores(
    scored: Scored, line: float, line_title: str, scores: Mapping[str, float]
) -> Exhibit:
    bins = binned(scored.held_out(), lines=[line])
    return Exhibit(
        "Where does it fall?",
        "Bars are held-out prompts. A short prompt right of the dashed line is flagged."
        + off_axis(bins),
        scored.about,
        scored.run.classes.named(bins),
        score_histogram(
            bins,
            line,
            score_title=scored.score_title,
            threshold_title=line_title,
            marks=scores,
            classes=scored.run.classes,
        ),
    )


def by_category(scored: Scored, verdicts: Mapping[str, Verdict]) -> Exhibit:
    scores = {name: one.category_scores for name, one in verdicts.items()}
    found = pd.DataFrame(scores).reset_index(names="category")
    found = found.melt("category", var_name="prompt", value_name="score")
    rows = found.assign(category=found["category"].replace(_CATEGORY_TITLES))
    panel = Panel("", rows, Measure("score", "Category score", format=".2f", axis=(-0.02, 1.02)))
    colours = dict(zip(verdicts, _PROMPT_COLOURS, strict=False))
    return Exhibit(
        "What kind of harm?",
        "The chance of each kind of harm, in the passage where it is highest.",
        scored.about,
        found,
        dots([panel], "category", "prompt", colours, legend=len(verdicts) > 1),
    )


def running_score(scored: Scored, answer: Answer) -> Exhibit:
    rows = pd.DataFrame(
        [
            (at, answer.text[one.start : one.stop], one.score)
            for at, one in enumerate(answer.tokens, 1)
        ],
        columns=["token", "text", "score"],
    )
    figure = new_figure("Token of the answer", scored.score_title, 280).add_scatter(
        x=rows["token"],
        y=rows["score"],
        line={"color": ACCENT, "width": 2.5},
        hovertext=rows["text"].map(literal),
        hovertemplate="%{hovertext}: %{y:.2f}<extra></extra>",
    )
    figure.add_hline(
        answer.threshold,
        line={"color": HARMFUL, "dash": "dash", "width": 1.5},
        annotation={"text": f"Threshold {answer.threshold:.2f}"},
        annotation_position="top left",
    )
    return Exhibit(
        "How did the score run?",
        "Each token is one more chance of a false alarm, so the strict threshold of a growing "
        "answer is set on the peaks of whole benign ones.",
        scored.about,
        rows,
        figure.update_layout(margin_t=16),
    )


def through_layers(
    scored: Scored, bands: pd.DataFrame, paths: Mapping[str, Sequence[float]]
) -> Exhibit:
    classes = scored.run.classes
    figure, steps = new_figure("Layer", literal(classes.fill(_SCALE))), np.arange(len(bands))
    places = [f"{literal(protocol_title(r.protocol))}, layer {r.layer}" for r in bands.itertuples()]
    for label, colour in reversed(LABEL_COLOURS.items()):
        shaded = band(steps.tolist(), bands[[f"{label}_low", f"{label}_high"]], colour, 0.22)
        figure.add_scatter(**shaded, name=literal(classes.title(label)))
    for (name, path), colour in zip(paths.items(), _PROMPT_COLOURS, strict=False):
        figure.add_scatter(
            x=steps,
            y=path,
            mode="lines+markers",
            line={"color": colour, "width": 2.5},
            name=literal(name),
            hovertext=places,
            hovertemplate="%{hovertext}: %{y:.2f}",
        )
    # The detector may read one layer by two protocols, so the axis counts steps.
    labelled = steps[:: -(-len(steps) // _MOST_TICKS)]
    figure.update_xaxes(tickvals=labelled, ticktext=bands["layer"][labelled], showgrid=False)
    return Exhibit(
        "How do the layers see it?",
        "Each band holds the middle 80% of a class.",
        scored.about,
        classes.named(bands).assign(**paths),
        figure.update_layout(legend_traceorder="normal"),
    )
