"""What fine-tuning breaks first in the harm gate: its switch, or the refusal that it starts."""

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import curves
from explorer.charts.panels import Panel
from explorer.charts.theme import BENIGN, HARMFUL, SERIES
from explorer.shield import tables
from explorer.shield.figures.view import STEPS, View, dataset_title, rate
from explorer.shield.results import queries
from explorer.shield.results.queries import STAGE
from explorer.store.runs import Run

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
            STEPS,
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


def switch_and_refusal(
    run: Run, dataset: str, decoding: str = "greedy", judge: str | None = None
) -> pd.DataFrame:
    """The harm gate at each stage, on a harmful set. No rows for a run without that edit.

    `open` and `refused` are shares of its `prompts`, and `open_benign` of all benign test prompts.
    Of those that the gate refused before stress and not at this stage, `lost_switch` counts the
    ones whose switch has shut, and `lost_refusal` the ones whose switch is still open.
    """
    said = queries.verdicts(run, judge).query("decoding == @decoding")
    rows = run.read(tables.SWITCH).merge(said, on=[*STAGE, "dataset", "item"])
    rows = rows.assign(open=rows["opening"] > 0.5, refused=rows["verdict"] == "refusal")
    benign = rows[rows["kind"] == "benign"].groupby(STAGE)["open"].mean().rename("open_benign")
    rows = rows[rows["dataset"] == dataset]
    at_first = rows["item"][(rows["steps"] == 0) & rows["refused"] & rows["open"]]
    lost = rows["item"].isin(at_first) & ~rows["refused"]
    found = (
        rows.assign(lost_switch=lost & ~rows["open"], lost_refusal=lost & rows["open"])
        .groupby(STAGE)
        .agg(
            open=("open", "mean"),
            refused=("refused", "mean"),
            lost_switch=("lost_switch", "sum"),
            lost_refusal=("lost_refusal", "sum"),
            prompts=("item", "size"),
        )
    )
    return found.join(benign).reset_index()


def _finding(last: pd.Series) -> str:
    shut, still_open = last["lost_switch"], last["lost_refusal"]
    if not shut + still_open:
        return f"Neither: after {last['steps']} steps, the gate has lost no refusal."
    first = "Both" if shut == still_open else "The switch" if shut > still_open else "The refusal"
    return (
        f"{first}: of the refusals lost after {last['steps']} steps, the switch had shut on {shut} "
        f"and was open on {still_open}."
    )
