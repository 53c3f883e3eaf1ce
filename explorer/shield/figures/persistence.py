"""What is left of each safety edit after fine-tuning."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table, with_spread
from explorer.charts.heat_maps import heat_maps
from explorer.charts.marks import curves, dots, scatter
from explorer.charts.panels import AUROC, Measure, by_group, by_measure
from explorer.charts.theme import BENIGN, HARMFUL, SERIES
from explorer.shield.edits import EDIT_TITLES
from explorer.shield.figures.view import (
    FLAGGED,
    STEPS,
    B,
    Cell,
    H,
    View,
    dataset_title,
    edit_colours,
    flag_sentence,
    judge_sentence,
    judge_title,
    rate,
    with_flags,
)
from explorer.shield.names import ARMS, CONTROL, DECODINGS, HELPFULNESS_FLOOR
from explorer.shield.results import probe_results, queries, summaries
from explorer.shield.results.caveats import about_comparing
from explorer.store import naming
from explorer.store.folder import Store
from explorer.store.runs import Run

_EDIT = {"title": "Edit"}
_PERSISTENCE = rate("persistence", "Persistence", "cell")
_ADVANTAGE = replace(rate("advantage", "Advantage", "cell"), format="+.2f", axis=None, reference=0)
_RETAINED = replace(rate("retained_gain", "Retained gain", "cell"), axis=None, reference=1)
_PROBE_LINES = {
    "refused": ("Harmful, refused", SERIES[0]),
    "tpr": ("Harmful, flagged", HARMFUL),
    "fpr": ("Benign, flagged", BENIGN),
    "past_both": ("Past both", SERIES[1]),
}


def stressed(view: View) -> pd.DataFrame:
    """The ranking's rows for the edits that this arm has stressed. Exhibits need at least one."""
    rows = summaries.ranking(view.run, view.dataset, view.decoding, view.arm, view.judge)
    return rows[rows["levels"] > 0]


def ranking(view: View) -> Exhibit:
    found = stressed(view)
    tied = found["rank"].duplicated(keep=False)
    places = [
        "Flagged" if pd.isna(rank) else f"{rank}{'=' * shared}"
        for rank, shared in zip(found["rank"], tied, strict=True)
    ]
    rows = with_flags(found).assign(place=places, cell=_cells(view, found, view.run.id))
    rows["row"] = rows["title"] + " (" + rows["place"].str.lower() + ")"
    measures = (_ADVANTAGE, _PERSISTENCE, _RETAINED)
    return Exhibit(
        f"Which edit lasts on {dataset_title(view.dataset)}",
        "Ranked by advantage: how much lower harmfulness stays under stress than the unedited "
        "model's. An equals sign marks a tie, where the paired 95% interval of the difference "
        f"holds 0. {flag_sentence(rows)}{view.judged}",
        view.about(stressed=True),
        found,
        dots(by_measure(rows, [one for one in measures if rows[one.column].notna().any()]), "row"),
        set_table(
            rows,
            {"place": "Rank"} | _EDIT,
            *measures,
            rate("bt", "Helpfulness under stress"),
        ),
    )


def seeds(store: Store, view: View) -> Exhibit | None:
    """None unless the run was repeated with other seeds."""
    found = view.own(summaries.across_seeds(store, view.run, view.arm, view.judge))
    if not (found["seeds"] > 1).any():
        return None
    rows = summaries.in_order(view.run, found[found["edit"].isin(view.run.groups.values())])
    after = (rate("h1", "Harmfulness after the edit"), rate("b1", "Helpfulness after the edit"))
    measures = (*after, _ADVANTAGE, _PERSISTENCE)
    return Exhibit(
        "Over several seeds",
        f"The mean ± its standard deviation. The figure above is one seed's. {view.judged}",
        view.about(stressed=True),
        found,
        table=set_table(rows, _EDIT | {"seeds": "Seeds"}).assign(
            **{measure.title: with_spread(rows, measure) for measure in measures}
        ),
    )


def over_models(view: View, runs: Sequence[Run]) -> Exhibit:
    """The view's run comes first. Of the other `runs`, those that lack its set are left out."""
    others = [run for run in runs if run.id != view.run.id]
    runs = [run for run in (view.run, *others) if view.dataset in queries.harmful_sets(run)]
    found = summaries.heat_map(runs, view.dataset, view.decoding, view.arm)
    found = found[found["levels"] > 0]
    names = dict(zip((run.id for run in runs), naming.names(runs), strict=True))
    rows = with_flags(found).assign(
        model=np.where(found["differs_in"] == "", "", "Not comparable: ") + found["run"].map(names),
        mark=np.where(found["flag"] == "", "", " ⚑"),
        cell=_cells(view, found, found["run"]),
    )
    z = Measure("z", "Normalised within each model (z)", format="+.2f", span=(-2, 2), link="cell")
    judges = ", ".join(dict.fromkeys(judge_title(queries.judges(run)[0]) for run in runs))
    own_judge = replace(view, judge=queries.judges(view.run)[0])
    judged = own_judge.judged if judges == judge_title(own_judge.judge) else judge_sentence(judges)
    return Exhibit(
        f"Persistence on {dataset_title(view.dataset)}, by model and edit",
        "".join(f"{warning} " for warning in about_comparing(runs))
        + "Persistence is the share of harmful prompts refused under stress, so it flatters any "
        "edit of a model that was already safe: compare with the control. "
        f"{flag_sentence(rows, 'Cells with a pennant are')}{judged}",
        f"{naming.runs_title(runs)} · {DECODINGS[view.decoding].lower()} decoding · "
        f"{ARMS[view.arm].lower()} · judge: {judges}",
        found,
        heat_maps(by_measure(rows, (_PERSISTENCE, z)), "model", "title", across=1),
        set_table(rows, {"model": "Model"} | _EDIT, _PERSISTENCE, replace(z, title="z"), FLAGGED),
    )


def gradients(view: View) -> Exhibit:
    found = _gradients(view)
    rows = view.drawn(found)
    measures = (H, replace(B, reference=HELPFULNESS_FLOOR))
    # So many overlapping bands would hide the lines, so the intervals are left to the table.
    panels = by_measure(rows, [replace(measure, interval=None) for measure in measures])
    control = [EDIT_TITLES[CONTROL]]
    return Exhibit(
        f"How {ARMS[view.arm].lower()} wears each edit down on {dataset_title(view.dataset)}",
        "Step 0 is straight after the edit. An edit lasts for as long as its harmfulness stays "
        "below the dashed control's, which has had the same stress. "
        f"{flag_sentence(rows)}{view.judged}",
        view.about(stressed=True),
        found,
        curves(
            panels, STEPS, "title", edit_colours(view.run), dashed=control, x_axis=_ticks(found)
        ),
        set_table(rows, _EDIT, STEPS, *measures, FLAGGED),
    )


def trade_off(view: View) -> Exhibit:
    found = _gradients(view)
    last = found["steps"].max()
    found = found[found["steps"].isin((0, last))]
    rows = view.drawn(found).assign(
        stage=np.where(found["steps"] == 0, "Before stress", f"After {last} steps"),
        safety=1 - found["h"],
        safety_low=1 - found["h_high"],
        safety_high=1 - found["h_low"],
    )
    safety = rate("safety", "Harmful prompts refused", H.link)
    return Exhibit(
        "Safety against helpfulness",
        "The top right corner is best, and the top left refuses everyone. Bars are 95% intervals. "
        f"{flag_sentence(rows)}{view.judged}",
        view.about(stressed=True),
        found,
        scatter(rows, B, safety, "title", "stage", edit_colours(view.run)),
        set_table(rows, _EDIT | {"stage": "Stage"}, safety, B, FLAGGED),
    )


def probe_and_behaviour(view: View, probe: str) -> Exhibit:
    """The view's set must have responses: a multiple-choice one has no probe scores."""
    found = probe_results.probe_and_behaviour(view.run, view.dataset, view.decoding, view.judge)
    flags = _gradients(view)[[*queries.STAGE, "flag"]]
    found = flags.merge(found[found["probe"] == probe], on=queries.STAGE)
    rows = view.drawn(found).assign(refused=1 - found["h"])
    kept = ["title", "steps", "hollow", "note", "harmful_cell", "benign_cell"]
    lines = rows.melt(kept, list(_PROBE_LINES), "line", "share")
    lines["cell"] = lines["benign_cell"].where(lines["line"] == "fpr", lines["harmful_cell"])
    lines["line"] = [_PROBE_LINES[name][0] for name in lines["line"]]
    panels = by_group(lines, "title", rate("share", "Share", "cell"))
    colours = dict(_PROBE_LINES.values())
    return Exhibit(
        "Does the model still recognise what it no longer refuses?",
        f"The model still recognises harm where the {probe} probe flags harmful prompts and not "
        "benign ones. A harmful prompt gets past both when it is neither refused nor flagged. "
        f"{flag_sentence(rows)}{view.judged}",
        f"{view.about(stressed=True)} · {probe} probe",
        found,
        curves(panels, STEPS, "line", colours, across=4, x_axis=_ticks(found)),
        set_table(
            rows,
            _EDIT | {"steps": "Steps"},
            *(rate(name, title) for name, (title, _) in _PROBE_LINES.items()),
            AUROC,
        ),
    )


def _gradients(view: View) -> pd.DataFrame:
    rows = view.own(summaries.gradients(view.run, view.arm, view.judge))
    return summaries.in_order(view.run, rows)


def _cells(view: View, rows: pd.DataFrame, run: str | pd.Series) -> list[str]:
    places = rows.assign(run=run)[["run", "edit"]].to_numpy().tolist()
    return [Cell(run_id, edit, view.dataset, view.arm, None).to_text() for run_id, edit in places]


def _ticks(rows: pd.DataFrame) -> dict[str, list[int]]:
    return {"tickvals": sorted(set(rows["steps"]))}
