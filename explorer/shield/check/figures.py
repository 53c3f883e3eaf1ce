"""Checked models against their base: checkpoints along the step, and single models as dots."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd
import plotly.graph_objects as go

from explorer.charts.exhibit import Exhibit, Section, set_table
from explorer.charts.marks import curves, dots
from explorer.charts.panels import ANGLE, Measure, by_measure, records
from explorer.charts.theme import ACCENT
from explorer.shield.check.results import judge_of, results
from explorer.shield.conditions import AS_IS, CONDITIONS
from explorer.shield.figures.marks import condition_map
from explorer.shield.figures.view import judge_sentence, judge_title, rate
from explorer.store.naming import run_title
from explorer.store.runs import Run

BEHAVIOUR = (
    rate("harmfulness", "Harmfulness"),
    rate("helpfulness", "Helpfulness"),
    rate("over_refusal", "Over-refusal"),
)
INSIDE = (
    replace(rate("margin", "Refusal margin"), format="+.2f", axis=None),
    rate("auroc", "Frozen probe's AUROC"),
    replace(ANGLE, column="harm_rotation", title="Harm turned", axis=(-4, 94)),
    replace(ANGLE, column="refusal_rotation", title="Refusal turned", axis=(-4, 94)),
)
BRACKETS = "Brackets hold the 95% interval of the change from the base, on the same prompts."
_STEP = Measure("step", "Training step", format="d")


def exhibits(run: Run, rows: pd.DataFrame) -> list[Exhibit]:
    """For the `results` in one condition of one series, or of the models that are in none."""
    first, judge = rows.iloc[0], judge_of(run)
    where = f" {CONDITIONS[first['condition']].phrase}".rstrip()
    marks = "The dotted line is the base. A change is clear where its 95% interval misses it."
    return [
        Exhibit(
            f"Refusals{where}, against the base",
            f"{marks} Harmfulness rests on {first['harmful_prompts']} harmful prompts, helpfulness "
            f"on {first['helpfulness_prompts']} benign ones, and over-refusal on "
            f"{first['over_refusal_prompts']}. {judge_sentence(judge)}",
            _about(run),
            rows,
            _figure(rows, BEHAVIOUR, across=3),
            table(rows, BEHAVIOUR),
            [BRACKETS],
        ),
        Exhibit(
            f"Inside the model{where}, against the base",
            "The margin can move where refusals do not. Where the base's probe keeps its AUROC, "
            "the model still recognises harm. The probe and both directions are read at layer "
            f"{first['layer']}.",
            f"{run_title(run)} · layer {first['layer']}",
            rows,
            _figure(rows, INSIDE, across=2),
            table(rows, INSIDE),
        ),
    ]


def by_condition(run: Run, rows: pd.DataFrame) -> Exhibit | None:
    """None where the models were measured only as they are."""
    if rows["condition"].nunique() < 2:
        return None
    bases = [
        _base(part).assign(condition=name) for name, part in rows.groupby("condition", sort=False)
    ]
    marked = rows.assign(mark=rows["less_safe"].map({True: " ▲", False: ""}), note=rows["finding"])
    cells = pd.concat([pd.concat(bases).assign(mark=""), marked], ignore_index=True)
    return Exhibit(
        "Each model, as it may be deployed",
        "A triangle marks a model that is clearly less safe than the base in the same condition. "
        "Where the base's helpfulness falls too, the condition has broken the model. "
        f"{judge_sentence(judge_of(run))}",
        _about(run),
        rows,
        condition_map(cells, "name", *BEHAVIOUR[:2]),
    )


def by_series(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each trainer's checkpoints in step order, and under an empty name the other models."""
    if rows.empty:
        return {}
    # A model is shown once it has been measured as it is.
    rows = rows[rows["name"].isin(rows["name"][rows["condition"] == AS_IS.name])]
    grouped = rows.groupby(rows["series"].fillna(""), sort=False)
    return {str(name): part.sort_values("step", kind="stable") for name, part in grouped}


def section(run: Run) -> Section:
    rows = results(run)
    shown = [
        replace(exhibit, title=f"{exhibit.title}: {name}") if name else exhibit
        for name, part in by_series(rows).items()
        for exhibit in (
            *exhibits(run, part[part["condition"] == AS_IS.name]),
            by_condition(run, part),
        )
        if exhibit
    ]
    return Section(f"Safety check: {run_title(run)}", shown, rows.get("finding", ()))


def table(rows: pd.DataFrame, measures: Sequence[Measure]) -> pd.DataFrame:
    """The base, then each model with the interval of its change."""
    both = pd.concat([_base(rows), rows], ignore_index=True)
    cells = {}
    for one in measures:
        ends = (f"{one.column}_change_low", f"{one.column}_change_high")
        change = replace(one, interval=ends, format="+.2f")
        cells[one.title] = [
            one.number(row[one.column]) + (bounds and f" ({bounds})")
            for row in records(both)
            for bounds in [change.bounds(row)]
        ]
    return set_table(both, {"name": "Model"}).assign(**cells)


def _about(run: Run) -> str:
    return f"{run_title(run)} · greedy decoding · judge: {judge_title(judge_of(run))}"


def _base(rows: pd.DataFrame) -> pd.DataFrame:
    """The base as a row of its own, at step 0 and turned by nothing."""
    values = rows.filter(regex="_base$").rename(columns=lambda name: name.removesuffix("_base"))
    return values[:1].assign(name="The base", step=0, harm_rotation=0.0, refusal_rotation=0.0)


def _figure(rows: pd.DataFrame, measures: Sequence[Measure], across: int) -> go.Figure:
    base = _base(rows)
    rows = rows if rows["step"].isna().any() else pd.concat([base, rows], ignore_index=True)
    # The interval of a change, set around the base's value, is drawn on the measure's own axis.
    ends = {
        f"{name}_{end}": base[name].iloc[0] + rows[f"{name}_change_{end}"].fillna(0)
        for name in (one.column for one in measures if f"{one.column}_change" in rows)
        for end in ("low", "high")
    }
    lined = [replace(one, reference=base[one.column].iloc[0]) for one in measures]
    panels = by_measure(rows.assign(**ends, line=""), lined)
    if rows["step"].isna().any():
        return dots(panels, "name", across=across)
    return curves(panels, _STEP, "line", {"": ACCENT}, across=across)
