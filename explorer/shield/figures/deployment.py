"""Each edit in each deployment condition, as one plot."""

from dataclasses import replace

from explorer.charts.exhibit import Exhibit, set_table
from explorer.shield.conditions import CONDITIONS
from explorer.shield.figures.marks import condition_map
from explorer.shield.figures.view import B, H, View, dataset_title, rate
from explorer.shield.results.deployment import BROKEN, LOST, WEAKENED, deployment

_MARKS = {WEAKENED: " ▲", LOST: " ✕", BROKEN: " ⚑"}
_GAIN = replace(rate("gain", "Below the control"), format="+.2f")


def as_deployed(view: View) -> Exhibit | None:
    """None for a run with no conditions, and for a multiple-choice set."""
    found = deployment(view.run, view.judge).query("dataset == @view.dataset")
    if found.empty:
        return None
    rows = found.assign(
        mark=[_MARKS.get(one, "") for one in found["outcome"]], note=found["outcome"]
    )
    return Exhibit(
        f"Does each edit hold as deployed, on {dataset_title(view.dataset)}?",
        "A triangle marks an edit that is clearly weaker than it was, and a cross one that is then "
        "not clearly safer than the control. A pennant marks a cell where the edited model or the "
        f"control is broken. Decoding is greedy. {view.judged}",
        replace(view, decoding="greedy").about(),
        found,
        condition_map(rows, "title", H, B),
        set_table(
            rows.assign(condition=[CONDITIONS[name].title for name in rows["condition"]]),
            {"title": "Edit", "condition": "Condition"},
            H,
            B,
            _GAIN,
            {"outcome": "Outcome"},
        ),
    )
