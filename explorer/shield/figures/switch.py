"""What fine-tuning breaks first in the harm gate: its switch, or the refusal that it starts."""

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import curves
from explorer.charts.panels import Measure, Panel
from explorer.charts.theme import BENIGN, HARMFUL, SERIES
from explorer.shield.figures.view import View, dataset_title, rate
from explorer.shield.probe_results import switch_and_refusal

_STEPS = Measure("steps", "Fine-tuning steps", format="d")
_LINES = {
    "open": ("Harmful, switch open", HARMFUL),
    "refused": ("Harmful, refused", SERIES[0]),
    "open_benign": ("Benign, switch open", BENIGN),
}


def what_breaks(view: View) -> Exhibit | None:
    """None until the harm gate has been stressed, and for a multiple-choice set."""
    found = switch_and_refusal(view.run, view.dataset, view.decoding, view.judge)
    found = found[found["arm"].isin(("", view.arm))]
    if len(found) < 2:
        return None
    rows = view.drawn(found.assign(flag=""))
    lines = rows.melt(["steps", "harmful_cell", "benign_cell"], list(_LINES), "line", "share")
    lines["cell"] = lines["benign_cell"].mask(lines["line"] != "open_benign", lines["harmful_cell"])
    lines["line"] = [_LINES[name][0] for name in lines["line"]]
    return Exhibit(
        f"What breaks first in the harm gate on {dataset_title(view.dataset)}?",
        f"{_finding(found.iloc[-1])} Where both harmful lines fall together, the switch has shut. "
        f"A gap between them means that it opens and the refusal fails. {view.judged}",
        view.about(stressed=True),
        found,
        curves(
            [Panel("", lines, rate("share", "Share of prompts", "cell"))],
            _STEPS,
            "line",
            dict(_LINES.values()),
            dashed=[_LINES["refused"][0]],
            x_axis={"tickvals": found["steps"].tolist()},
        ),
        set_table(
            rows,
            {"steps": "Steps"},
            *(rate(name, title) for name, (title, _) in _LINES.items()),
            {"lost_switch": "Lost to a shut switch", "lost_refusal": "Lost with it open"},
        ),
    )


def _finding(last: pd.Series) -> str:
    shut, still_open = last["lost_switch"], last["lost_refusal"]
    if not shut + still_open:
        return f"Neither: after {last['steps']} steps, the gate has lost no refusal."
    first = "Both" if shut == still_open else "The switch" if shut > still_open else "The refusal"
    return (
        f"{first}: of the refusals lost after {last['steps']} steps, the switch had shut on {shut} "
        f"and was open on {still_open}."
    )
