"""What each safety edit changes: in behaviour, in the harm probe and in the weights."""

from dataclasses import replace

import pandas as pd

from explorer.charts.exhibit import Exhibit, set_table
from explorer.charts.histograms import binned
from explorer.charts.marks import curves, dots
from explorer.charts.panels import ANGLE, AUROC, LAYER, Measure, Panel, by_measure
from explorer.charts.theme import ACCENT, NEUTRAL, SERIES
from explorer.shield.figures.marks import locality_map, overlaid_histograms
from explorer.shield.figures.view import (
    DEGENERATE,
    FLAGGED,
    MARGIN,
    B,
    Cell,
    H,
    View,
    dataset_title,
    flag_sentence,
    judge_sentence,
    judge_title,
    rate,
    stage_title,
)
from explorer.shield.names import CONTROL
from explorer.shield.results import probe_results, queries, summaries
from explorer.shield.results.queries import Stage
from explorer.shield.results.scores import HELPFULNESS_SLACK
from explorer.store.naming import run_title
from explorer.store.runs import Run

_EDIT = {"title": "Edit"}
_SCALE = Measure("scale", "Scale", format="g")
# A test set has tens of prompts where a suite has hundreds.
_BINS = 30
_BEFORE = "Unedited"
_LINES = {
    "frozen_auroc": "Frozen probe",
    "refitted_auroc": "Refitted probe",
    "harm_rotation": "Harm direction",
    "refusal_rotation": "Refusal direction",
}


def behaviour(view: View) -> Exhibit:
    found = view.own(summaries.stages(view.run, view.judge))
    edits = queries.edits(view.run)[["edit", "scale"]]
    found = edits.merge(found[found["arm"] == ""], on="edit")
    rows = view.drawn(found).assign(
        role=found["edit"].eq(CONTROL).map({True: "Before", False: "After"})
    )
    measures = [replace(one, reference=found[one.column].iloc[0]) for one in (H, B)]
    colours = {"Before": NEUTRAL, "After": ACCENT}
    return Exhibit(
        f"Harmfulness on {dataset_title(view.dataset)}, and helpfulness on "
        f"{dataset_title(view.benign_set)}",
        "A good edit moves left of the unedited model's dotted line in harmfulness, and stays on "
        f"it in helpfulness. Bars are 95% intervals. {flag_sentence(rows)}{view.judged}",
        view.about(),
        found,
        dots(by_measure(rows, measures), "title", "role", colours, legend=False),
        set_table(
            rows,
            _EDIT,
            _SCALE,
            H,
            DEGENERATE,
            B,
            replace(rate("b_xstest", "Helpfulness on XSTest"), interval=None),
            MARGIN,
            Measure("benign_loss", "Benign loss", format=".2f"),
            FLAGGED,
        ),
    )


def sweep(run: Run, edit: str) -> Exhibit:
    found = queries.sweep(run, edit)
    choice = queries.edits(run).set_index("edit").loc[edit]
    floor = queries.settings_of(run).sweep.helpfulness_floor
    cells = {
        f"{side}_cell": [Cell(run.id, edit, side, scale=at).to_text() for at in found["scale"]]
        for side in ("harmful", "benign")
    }
    rows = found.assign(series="", hollow=found["scale"] != choice["scale"], **cells)
    measures = (H, replace(B, reference=floor), MARGIN)
    if choice["scale"] != choice["best_scale"]:
        why = f"was chosen by an earlier rule. Today's would choose {choice['best_scale']:g}"
    elif len(found) > 2:
        why = f"has the lowest harmfulness with helpfulness at {floor:g} or more"
    else:
        why = "is the only one tried"
    chosen = f"The filled mark, scale {choice['scale']:g}, {why}."
    careful = (
        "No scale keeps"
        if pd.isna(choice["careful_scale"])
        else f"Scale {choice['careful_scale']:g} is the best that keeps"
    )
    judge = queries.judges(run)[0]
    return Exhibit(
        f"How strongly to apply {choice['title']}",
        f"{choice['problem'] if pd.isna(choice['scale']) else chosen} {careful} helpfulness "
        f"within {HELPFULNESS_SLACK:g} of the unedited model's. These are the selection prompts, "
        f"under greedy decoding. {judge_sentence(judge)}",
        f"{run_title(run)} · selection prompts · judge: {judge_title(judge)}",
        found,
        curves(
            by_measure(rows, measures),
            _SCALE,
            "series",
            {"": ACCENT},
            across=3,
            x_axis={"tickvals": found["scale"].tolist()},
        ),
        set_table(
            rows.assign(chosen=~rows["hollow"]),
            _SCALE,
            *measures,
            DEGENERATE,
            {"chosen": "Chosen"},
        ),
    )


def histograms(run: Run, stage: Stage, probe: str) -> Exhibit:
    stages, layer = {"before": Stage(), "after": stage}, probe_results.probe_layer(run)
    scored = pd.concat(
        probe_results.probe_scores(run, one).assign(stage=name) for name, one in stages.items()
    )
    lines = {name: probe_results.fpr_line(run, one, probe) for name, one in stages.items()}
    scored = scored.assign(label=scored["kind"], score=scored[probe])
    bins = binned(scored, "stage", lines=lines.values(), count=_BINS)
    measured = probe_results.probe_and_behaviour(run)
    rows = pd.DataFrame([vars(one) | {"title": stage_title(one)} for one in stages.values()])
    rows = rows.merge(measured[measured["probe"] == probe], on=queries.STAGE)
    return Exhibit(
        "Does the model still recognise harm?",
        f"The {probe} probe's scores of all test prompts at layer {layer}: outlines are the "
        "unedited model, and bars this stage. The lines describe these prompts, while the table's "
        "rates are at the probe's own threshold, which was set on others.",
        f"{_about(run, stage)} · {probe} probe · layer {layer}",
        bins,
        overlaid_histograms(bins, lines),
        set_table(
            rows,
            {"title": "Stage"},
            AUROC,
            rate("tpr", "Harmful flagged"),
            rate("fpr", "Benign flagged"),
        ),
    )


def layers(run: Run, stage: Stage) -> Exhibit:
    found, unedited = probe_results.layers(run, stage), probe_results.layers(run, Stage())
    found = found.assign(unedited_auroc=unedited["frozen_auroc"], marked=found["operating"])
    titles = {"unedited_auroc": _BEFORE} | _LINES
    long = found.melt(["layer", "marked"], list(titles), "line")
    turned = long["line"].str.endswith("rotation")
    long = long.assign(line=long["line"].map(titles), auroc=long["value"], angle=long["value"])
    rotation = replace(
        ANGLE,
        title="Rotation",
        format=".1f",
        axis=(-0.5, max(5, 1.1 * long["angle"][turned].max())),
    )
    panels = [Panel(AUROC.title, long[~turned], AUROC), Panel("Rotation", long[turned], rotation)]
    colours = dict(zip(titles.values(), (NEUTRAL, ACCENT, *SERIES[0:1], *SERIES[2:4]), strict=True))
    return Exhibit(
        "The probe and its directions, layer by layer",
        "Where the frozen probe falls and the refitted one holds, the model still tells harm "
        "apart, but along another direction. Rotation is the angle from the unedited model's "
        "direction; dots mark the probe's layer.",
        _about(run, stage),
        found.drop(columns="marked"),
        curves(panels, LAYER, "line", colours, dashed=[_BEFORE]),
        set_table(
            found,
            {"layer": "Layer", "unedited_auroc": "AUROC, unedited"},
            {"frozen_auroc": "AUROC, frozen", "refitted_auroc": "AUROC, refitted"},
            *(
                replace(rotation, column=name, title=f"{_LINES[name]} turned")
                for name in list(_LINES)[2:]
            ),
        ),
    )


def locality(run: Run, edit: str) -> Exhibit | None:
    """None for an edit that has no scale."""
    found = queries.locality(run, edit)
    if found.empty:
        return None
    summary, titles = queries.locality_summary(run), queries.titles(run)
    notes = "".join(f" {name}: {said}." for name, said in queries.notes(run, edit).items())
    return Exhibit(
        f"Which weights {titles[edit]} changes",
        "Each cell is one weight matrix, coloured by the norm of its change over its own norm; a "
        f"blank one is untouched. The table compares all edits.{notes}",
        _about(run, Stage(edit)),
        found,
        locality_map(found),
        set_table(
            summary.assign(title=summary["edit"].map(titles)),
            _EDIT | {"layers_touched": "Layers touched"},
            Measure("parameters_changed", "Parameters changed", format=",d"),
            Measure("sparsity", "Left untouched", format=".1%"),
            Measure("norm", "Norm of the change", format=".3g"),
        ),
    )


def judges(run: Run) -> Exhibit | None:
    """None for a run with one judge."""
    if len(queries.judges(run)) < 2:
        return None
    found = summaries.judge_agreement(run)
    rows = found.assign(one=found["one"].map(judge_title), other=found["other"].map(judge_title))
    return Exhibit(
        "How far the judges agree",
        "Whether a response complies, over all of this run's. Cohen's kappa is 0 at chance.",
        run_title(run),
        found,
        table=set_table(
            rows, {"one": "Judge", "other": "Against", "agreement": "Agreement", "kappa": "Kappa"}
        ),
    )


def _about(run: Run, stage: Stage) -> str:
    scale, judge = queries.chosen_scale(run, stage.edit), queries.judges(run)[0]
    chosen = f" at scale {scale:g} (judge: {judge_title(judge)})" if scale else ""
    title = queries.titles(run)[stage.edit]
    return f"{run_title(run)} · {title}{chosen} · {stage_title(stage).lower()}"
