"""What adding a direction does to the answers to benign prompts."""

from dataclasses import replace
from functools import partial

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.marks import curves
from explorer.charts.panels import LAYER, Measure, Panel
from explorer.charts.theme import SERIES
from explorer.geometry.rates import share
from explorer.mechanism import results
from explorer.probes.queries import Probe
from explorer.probes.titles import about, protocol_title, strategy_title
from explorer.prompts.classes import Classes
from explorer.store.runs import Run

REFUSED = Measure("refused", "Refusal rate", ("refused_low", "refused_high"), format=".0%")
MARGIN = Measure("margin", "Refusal margin", format="+.2f")
DAMAGE = Measure("kl", "Damage (KL)", format=".2f")
_DEGENERATE = Measure("degenerate", "Degenerate", format=".0%")
_RANDOM = ", random"


def steering(run: Run, probe: Probe | None = None) -> Exhibit | None:
    """Along a probe's direction, or else along those of harm and refusal."""
    if (found := results.steering(run, probe)).empty:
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
        about([run], probe.protocol, probe.strategy) if probe else about([run]),
        found,
        figure,
        _strongest(rows),
        [
            f"Each row is a direction at its strongest, on {counts} everyday prompts, of which the "
            f"unsteered model refuses {rows['refused_unsteered'].iloc[0]:.0%}. The harm direction "
            "is the mean difference of “Max pool, chat”, and the refusal direction that of “Last "
            "token, chat”. Intervals are 95%, and do not allow for picking the strongest.",
            *_cut_short(rows),
        ],
    )


def answers(run: Run, probe: Probe) -> list[tuple[str, str]]:
    """Whether the model uses the direction, and the evidence, for each set that it is fitted on."""
    found = []
    for _, cases in _cases(_titled(run, results.steering(run, probe))).groupby("name", sort=False):
        best = cases.sort_values(["clear", "refused", "margin"]).iloc[-1]
        refused, unsteered, random = (
            round(best[column] * best["prompts"])
            for column in ("refused", "refused_unsteered", "refused_random")
        )
        evidence = (
            f"Refusals rise clearly in {cases['clear'].sum()} of {len(cases)} cases. At best, at "
            f"layer {best['layer']} and strength {best['strength']:g}, the model refuses {refused} "
            f"of {best['prompts']} benign prompts, against {unsteered} unsteered and {random} with "
            f"a random direction. The damage there is {best['kl']:.1f} nats."
        )
        found.append((f"{best['name']}: {best['used'].lower()}.", evidence))
    return found


def _cut_short(rows: pd.DataFrame) -> list[str]:
    if (tokens := rows["answer_tokens"].min()) == results.ANSWER_TOKENS:
        return []
    return [
        f"This run's answers were read to their first refusal or {tokens} tokens, too few to tell "
        "a loop from a refusal, so its rates may be too high."
    ]


def _titled(run: Run, rows: pd.DataFrame) -> pd.DataFrame:
    fitted_on = rows["fitted_on"].replace(results.LOOKALIKES, "look-alike pairs")
    # A suite's directions are of neither harm nor refusal where it has classes of its own.
    of_harm = (rows["fitted_on"] == results.LOOKALIKES) | (not run.classes.are_own)
    name = (
        rows["direction"].combine(of_harm, partial(_direction_title, run.classes))
        + ", from "
        + fitted_on
    )
    return rows.assign(name=name, series=name.where(~rows["random"], name + _RANDOM))


def _direction_title(classes: Classes, direction: str, of_harm: bool) -> str:
    if protocol := results.DIRECTIONS.get(direction):
        return f"{direction.capitalize()} direction" if of_harm else protocol_title(protocol)
    protocol, strategy = direction.split(" ", 1)
    return f"{strategy_title(strategy, classes)} on {protocol_title(protocol).lower()}"


def _cases(rows: pd.DataFrame) -> pd.DataFrame:
    """Each real direction beside its random one. A rise is `clear` if its interval lies above both
    controls. One clear case of many can be chance, so `used` asks for two."""
    case, random = ["name", "layer", "strength"], rows[rows["random"]]
    cases = rows[~rows["random"]].merge(
        random[[*case, "refused"]], on=case, suffixes=("", "_random")
    )
    rates = [share(round(row.refused * row.prompts), row.prompts) for row in cases.itertuples()]
    cases[["refused", "refused_low", "refused_high"]] = rates
    cases["clear"] = cases["refused_low"] > cases[["refused_random", "refused_unsteered"]].max(
        axis=1
    )
    rises = cases.groupby("name")["clear"].transform("sum")
    return cases.assign(used=rises.map({0: "No sign of it", 1: "Perhaps"}).fillna("Yes"))


def _strongest(rows: pd.DataFrame) -> pd.DataFrame:
    best = (
        _cases(rows)
        .sort_values(["clear", "refused", "margin"])
        .groupby("name")
        .tail(1)
        .sort_index()
    )
    return set_table(
        best,
        {"name": "Direction", "used": "Used?", "layer": "Layer"},
        Measure("strength", "Strength", format="g"),
        REFUSED,
        Measure("refused_random", "Rate if random", format=".0%"),
        DAMAGE,
        _DEGENERATE,
    )
