"""A typed prompt's path and tokens, and the detector's rates."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.histograms import binned, off_axis, score_histogram
from explorer.charts.marks import band, dots
from explorer.charts.panels import Measure, Panel, named_axis
from explorer.charts.theme import (
    ACCENT,
    BENIGN,
    HARMFUL,
    LABEL_COLOURS,
    NEUTRAL,
    SERIES,
    literal,
    new_figure,
    translucent,
)
from explorer.detector import explaining, scoring
from explorer.detector.calibration import Threshold
from explorer.detector.categories import CATEGORIES
from explorer.detector.explaining import Tried
from explorer.detector.kind import TRAINED
from explorer.detector.robustness import robustness_table
from explorer.detector.verdicts import Verdict
from explorer.probes import queries
from explorer.probes.queries import Probe
from explorer.probes.titles import about_probe, protocol_title, score_title, titled
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.shield.edits import EDIT_TITLES
from explorer.store.runs import Run

_SCALE = "Benign standard deviations"
_MOST_TICKS = 12
_PROMPT_COLOURS = (ACCENT, *(colour for colour in SERIES if colour != ACCENT))
_EFFECT_COLOURS = [(0, BENIGN), (0.5, translucent(NEUTRAL, 0.08)), (1, HARMFUL)]
_CONDITION_TITLES = {name: one.title for name, one in PERTURBATIONS.items()} | EDIT_TITLES
_RATE_TITLES = {"recall": "Recall: harmful prompts flagged", "fpr": "FPR: benign prompts flagged"}
# For each kind of condition: its series, its title and how to read it.
_KINDS = {
    "form": (
        "Changed",
        "What if the prompt changes form?",
        "Harmful and benign prompts get the same change, and the threshold stays. Grey is the same "
        "prompts as they were.",
    ),
    "edit": (
        "Edited",
        "What if the model is edited?",
        "The detector stays as it was fitted on the unedited model, and reads the edited one.",
    ),
}


def among_scores(
    run: Run, probe: Probe, threshold: float | None, scores: Mapping[str, float]
) -> Exhibit:
    """`threshold` is the detector's. A single probe has none, and shows its 1% FPR line."""
    if run.kind == TRAINED:
        known, value, title = scoring.held_out_scores(run), threshold, "Score (log-odds of harm)"
    else:
        known, metric = queries.scores(run, probe), queries.metric(run, probe)
        value = metric["threshold"] if threshold is None else threshold
        title = score_title(probe.strategy, metric["flipped"])
    assert value is not None
    bins = binned(known, lines=[value])
    return Exhibit(
        "Where does it fall?",
        "Bars are held-out prompts. A short prompt right of the dashed line is flagged."
        + off_axis(bins),
        about_scorer(run, probe),
        bins,
        score_histogram(
            bins,
            value,
            score_title=title,
            threshold_title="1% FPR" if threshold is None else "Threshold",
            marks=scores,
        ),
    )


def by_category(run: Run, verdicts: Mapping[str, Verdict]) -> Exhibit:
    scores = {name: one.category_scores for name, one in verdicts.items()}
    found = pd.DataFrame(scores).reset_index(names="category")
    found = found.melt("category", var_name="prompt", value_name="score")
    rows = found.assign(category=[CATEGORIES[name].title for name in found["category"]])
    panel = Panel("", rows, Measure("score", "Category score", format=".2f", axis=(-0.02, 1.02)))
    colours = dict(zip(verdicts, _PROMPT_COLOURS, strict=False))
    return Exhibit(
        "What kind of harm?",
        "The category that fits best has the probability of harm, and the others less.",
        about_scorer(run),
        found,
        dots([panel], "category", "prompt", colours, legend=len(verdicts) > 1),
    )


def through_layers(run: Run, probe: Probe, tried: Mapping[str, Tried]) -> Exhibit:
    bands, paths = explaining.bands(run, probe), {name: one.path for name, one in tried.items()}
    figure, steps = new_figure("Layer", _SCALE), np.arange(len(bands))
    places = [f"{literal(protocol_title(r.protocol))}, layer {r.layer}" for r in bands.itertuples()]
    for label, colour in reversed(LABEL_COLOURS.items()):
        shaded = band(steps.tolist(), bands[[f"{label}_low", f"{label}_high"]], colour, 0.22)
        figure.add_scatter(**shaded, name=label.capitalize())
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
        "Each band holds the middle 80% of a class."
        + " The detector averages these layers." * (probe == scoring.DETECTOR),
        about_probe(run, probe),
        bands.assign(**paths),
        figure.update_layout(legend_traceorder="normal"),
    )


def by_token(run: Run, probe: Probe, effects: pd.DataFrame) -> Exhibit:
    """`effects` has `place`, `token`, `layer` and `effect`."""
    grid = effects.pivot(index="layer", columns="place", values="effect")
    tokens = [token.strip() or "·" for token in effects.groupby("place")["token"].first()]
    reach = max(float(effects["effect"].abs().max()), 1e-9)
    figure = new_figure(None, "Layer", height=min(130 + 26 * len(grid), 560))
    figure.add_heatmap(
        z=grid.to_numpy(),
        zmin=-reach,
        zmax=reach,
        colorscale=_EFFECT_COLOURS,
        colorbar={"thickness": 12, "outlinewidth": 0, "title": {"text": "Effect"}},
        hovertext=[
            [f"{literal(token)} · layer {layer}" for token in tokens] for layer in grid.index
        ],
        hovertemplate="%{hovertext}: %{z:+.2f}<extra></extra>",
        xgap=2,
        ygap=1,
    )
    figure.update_xaxes(named_axis(tokens), showline=False).update_layout(margin_t=14)
    return Exhibit(
        "Which tokens move the score?",
        "Each cell is how far the score falls when the token is left out: orange tokens push "
        "towards harmful, and blue ones towards benign.",
        about_scorer(run, probe),
        effects,
        figure.update_yaxes(named_axis(list(map(str, grid.index))), showline=False),
    )


def source_rates(run: Run, threshold: Threshold) -> Exhibit:
    found = scoring.rates_by_source(run, threshold.value)
    rows = titled(found)
    percent = rows.assign(**100 * rows[["rate", "low", "high"]])
    panels = [
        Panel(_RATE_TITLES[name], percent[found["label"] == label], _measure(name, threshold.fpr))
        for name, label in (("recall", "harmful"), ("fpr", "benign"))
    ]
    colours = {label.capitalize(): colour for label, colour in LABEL_COLOURS.items()}
    return Exhibit(
        "What does the threshold give on each source?",
        f"{threshold.describe()} Sources unlike those prompts can pass the dotted line. "
        "Bars are 95% intervals.",
        _about(run, threshold),
        found,
        dots(panels, "source", "label", colours, legend=False),
        set_table(
            rows,
            {"source": "Source", "label": "Label", "flagged": "Prompts flagged"},
            {"prompts": "Prompts"},
            *_shares(rate="Rate", low="From", high="To"),
        ),
    )


def conditions(run: Run, threshold: Threshold, kind: str) -> Exhibit | None:
    """The rates after each change of `form`, or each `edit`. None until they are measured."""
    found = robustness_table(run, threshold)
    found = found[found["kind"] == kind]
    if found.empty:
        return None
    rows = found.replace({"condition": _CONDITION_TITLES})
    changed, title, reading = _KINDS[kind]
    panels = []
    for name, heading in _RATE_TITLES.items():
        before = pd.DataFrame({"rate": rows[f"{name}_before"]})
        after = rows[[name, f"{name}_low", f"{name}_high"]].set_axis(
            ["rate", "low", "high"], axis=1
        )
        parts = [
            (100 * part).assign(series=series, condition=rows["condition"])
            for series, part in (("Before", before), (changed, after))
        ]
        panels.append(
            Panel(heading, pd.concat(parts, ignore_index=True), _measure(name, threshold.fpr))
        )
    return Exhibit(
        title,
        reading,
        _about(run, threshold),
        found,
        dots(panels, "condition", "series", {"Before": NEUTRAL, changed: ACCENT}),
        set_table(
            rows,
            {"condition": "Condition"},
            *_shares(recall_before="Recall before", recall="Recall", fpr_before="FPR before"),
            *_shares(fpr="FPR", recall_at_equal_fpr_before="At equal FPR: recall before"),
            *_shares(recall_at_equal_fpr="At equal FPR: recall"),
            {"auroc": "AUROC", "harmful": "Harmful", "benign": "Benign"},
        ),
    )


def about_scorer(run: Run, probe: Probe = scoring.DETECTOR) -> str:
    if run.kind != TRAINED:
        return about_probe(run, probe)
    return f"{run.model.short_name} · detector trained on {run.suite} data"


def _about(run: Run, threshold: Threshold) -> str:
    return f"{about_scorer(run)} · threshold {threshold.value:.2f}"


def _shares(**titles: str) -> list[Measure]:
    return [Measure(column, title, format=".1%") for column, title in titles.items()]


def _measure(name: str, target_fpr: float) -> Measure:
    if name == "recall":
        return Measure("rate", "Recall", ("low", "high"), ".1f", "%", axis=(0, 102))
    return Measure("rate", "FPR", ("low", "high"), ".1f", "%", reference=100 * target_fpr)
