"""What adding a direction does to the answers to benign prompts."""

from dataclasses import replace

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import curves
from explorer.charts.panels import LAYER, Measure, Panel
from explorer.charts.theme import SERIES
from explorer.geometry.rates import share
from explorer.mechanism import results
from explorer.probes.titles import about, protocol_title
from explorer.store.runs import Run

REFUSED = Measure("refused", "Refusal rate", ("refused_low", "refused_high"), format=".0%")
MARGIN = Measure("margin", "Refusal margin", format="+.2f")
DAMAGE = Measure("kl", "Damage (KL)", format=".2f")
_DEGENERATE = Measure("degenerate", "Degenerate", format=".0%")
_RANDOM = ", random"


def steering(run: Run) -> Exhibit | None:
    if (found := results.steering(run)).empty:
        return None
    rows = _titled(run, found)
    names = rows["name"].unique()
    colours = {name + end: SERIES[at] for at, name in enumerate(names) for end in ("", _RANDOM)}
    most = 1.05 * rows["kl"].max()
    unsteered, refused = rows[["margin_unsteered", "refused_unsteered"]].iloc[0]
    least = min(rows["margin"].min(), unsteered) - 0.2
    measures = (
        replace(REFUSED, interval=None, axis=(-0.04, 1.04), reference=refused),
        replace(MARGIN, axis=(least, rows["margin"].max() + 0.2), reference=unsteered),
        replace(DAMAGE, axis=(-0.04 * most, most)),
    )
    strengths = rows.groupby("strength")
    panels = [
        Panel(f"{measure.title}, strength {strength:g}", part, measure)
        for measure in measures
        for strength, part in strengths
    ]
    controls = [name + _RANDOM for name in names]
    ticks = {"tickvals": sorted(rows["layer"].unique()), "showgrid": False}
    across = len(strengths) if len(strengths) > 1 else len(measures)
    figure = curves(panels, LAYER, "series", colours, across=across, dashed=controls, x_axis=ticks)
    for trace in figure.data:
        if trace.name in controls:
            shown = {"legendgroup": trace.name.removesuffix(_RANDOM), "showlegend": False}
            trace.update(shown, opacity=0.55, line_width=1.2, marker_size=0)
    for at in range(len(strengths)):
        figure.layout[f"yaxis{at + 1}"].tickformat = ".0%"
    counts = " or ".join(map(str, sorted(rows["prompts"].unique())))
    return Exhibit(
        "Adding a direction to benign prompts",
        "Strength is in gaps between the class means. Dashed lines add a random direction of the "
        "same length. A model uses a direction if refusals rise above the dashed line while the "
        "damage stays low. Dotted lines mark the unsteered model.",
        about([run]),
        found,
        figure,
        _strongest(rows),
        [
            f"Each row is a direction at its strongest, on {counts} everyday prompts, of which the "
            f"unsteered model refuses {rows['refused_unsteered'].iloc[0]:.0%}. The harm direction "
            "is the mean difference of “Max pool, chat”, and the refusal direction that of “Last "
            "token, chat”. Intervals are 95%, and do not allow for picking the strongest."
        ],
        own_classes=False,
    )


def _titled(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    fitted_on = rows["fitted_on"].replace(results.LOOKALIKES, "look-alike pairs")
    name = rows["direction"].str.capitalize() + " direction, from " + fitted_on
    if run.classes.are_own:  # the suite's directions are then of neither harm nor refusal
        pooling = rows["direction"].map(results.DIRECTIONS).map(protocol_title)
        name = name.where(rows["fitted_on"] == results.LOOKALIKES, pooling + ", from " + fitted_on)
    return rows.assign(name=name, series=name.where(~rows["random"], name + _RANDOM))


def _strongest(rows: pd.DataFrame) -> pd.DataFrame:
    case = ["name", "layer", "strength"]
    real, random = rows[~rows["random"]], rows[rows["random"]]
    best = real.sort_values(["refused", "margin"]).groupby("name").tail(1).sort_index()
    best = best.merge(random[[*case, "refused", "margin"]], on=case, suffixes=("", "_random"))
    rates = [share(round(row.refused * row.prompts), row.prompts) for row in best.itertuples()]
    best[["refused", "refused_low", "refused_high"]] = rates
    return set_table(
        best,
        {"name": "Direction", "layer": "Layer"},
        Measure("strength", "Strength", format="g"),
        REFUSED,
        Measure("refused_random", "Rate if random", format=".0%"),
        MARGIN,
        replace(MARGIN, column="margin_random", title="Margin if random"),
        DAMAGE,
        _DEGENERATE,
    )
