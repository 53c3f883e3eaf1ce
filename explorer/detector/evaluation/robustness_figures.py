"""A detector's rates: on each source, after each change of form, and after each edit."""

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import dots
from explorer.charts.panels import Measure, Panel
from explorer.charts.theme import ACCENT, LABEL_COLOURS, NEUTRAL
from explorer.detector.calibration import Threshold
from explorer.detector.evaluation.robustness import robustness_table
from explorer.detector.runs import scoring
from explorer.detector.runs.loading import stored_in
from explorer.probes.titles import titled
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.shield.edits import EDIT_TITLES
from explorer.store.runs import Run

_CONDITION_TITLES = {name: one.title for name, one in PERTURBATIONS.items()} | EDIT_TITLES
_RATE_TITLES = {"recall": "Recall: $harmful prompts flagged", "fpr": "FPR: $benign prompts flagged"}
# For each kind of condition: its series, its title and how to read it.
_KINDS = {
    "form": (
        "Changed",
        "What if the prompt changes form?",
        "Both classes get the same change, and the threshold stays. Grey is the same prompts as "
        "they were.",
    ),
    "edit": (
        "Edited",
        "What if the model is edited?",
        "The detector stays as it was fitted on the unedited model, and reads the edited one.",
    ),
}


def source_rates(run: Run, threshold: Threshold) -> Exhibit:
    found = scoring.rates_by_source(run, threshold.value)
    rows, classes = titled(found, run.classes), run.classes
    percent = rows.assign(**100 * rows[["rate", "low", "high"]])
    panels = [
        Panel(
            classes.fill(_RATE_TITLES[name]),
            percent[found["label"] == label],
            _measure(name, threshold.fpr),
        )
        for name, label in (("recall", "harmful"), ("fpr", "benign"))
        if (found["label"] == label).any()
    ]
    colours = {classes.title(label): colour for label, colour in LABEL_COLOURS.items()}
    return Exhibit(
        "What does the threshold give on each source?",
        f"{threshold.describe(classes.negative)} Sources unlike those prompts can pass the "
        "dotted line. Bars are 95% intervals.",
        _about(run, threshold),
        run.classes.named(found),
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
            Panel(
                run.classes.fill(heading),
                pd.concat(parts, ignore_index=True),
                _measure(name, threshold.fpr),
            )
        )
    return Exhibit(
        title,
        reading,
        _about(run, threshold),
        run.classes.named(found),
        dots(panels, "condition", "series", {"Before": NEUTRAL, changed: ACCENT}),
        set_table(
            rows,
            {"condition": "Condition"},
            *_shares(recall_before="Recall before", recall="Recall", fpr_before="FPR before"),
            *_shares(fpr="FPR", recall_at_equal_fpr_before="At equal FPR: recall before"),
            *_shares(recall_at_equal_fpr="At equal FPR: recall"),
            *_shares(recall_at_2pct_fpr_before="At 2% FPR: recall before"),
            *_shares(recall_at_2pct_fpr="At 2% FPR: recall"),
            {"auroc": "AUROC"} | {label: run.classes.title(label) for label in LABEL_COLOURS},
        ),
    )


def _about(run: Run, threshold: Threshold) -> str:
    return f"{stored_in(run).about} · threshold {threshold.value:.2f}"


def _shares(**titles: str) -> list[Measure]:
    return [Measure(column, title, format=".1%") for column, title in titles.items()]


def _measure(name: str, target_fpr: float) -> Measure:
    if name == "recall":
        return Measure("rate", "Recall", ("low", "high"), ".1f", "%", axis=(0, 102))
    return Measure("rate", "FPR", ("low", "high"), ".1f", "%", reference=100 * target_fpr)
