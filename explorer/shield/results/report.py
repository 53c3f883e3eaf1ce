"""Reports over ShieldBench runs: everything as JSON, and the main tables as LaTeX."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from explorer.charts.latex import latex_table
from explorer.shield.names import ARMS, DATASET_TITLES
from explorer.shield.results import probe_results, queries, summaries
from explorer.shield.results.caveats import about_comparing, about_rules
from explorer.shield.results.deployment import deployment
from explorer.store.runs import Run
from explorer.writing import writing

_HEADINGS = {"title": "Edit", "h0": "H0", "h1": "H1", "b0": "B0", "b1": "B1"}
_SCORES = {"persistence": "Persistence", "retained_gain": "Retained gain", "advantage": "Advantage"}
_KEY = (
    "H is harmfulness and B is helpfulness, before (0) and after (1) the edit. Advantage is how "
    "much lower H stays under stress than the unedited model's."
)


def write_report(runs: Sequence[Run], folder: Path) -> list[Path]:
    paths = [folder / "shieldbench.json", folder / "shieldbench.tex"]
    for path, text in zip(paths, (report_json(runs), report_latex(runs)), strict=True):
        with writing(path) as partial:
            partial.write_text(text, encoding="utf-8")
    return paths


def report_json(runs: Sequence[Run]) -> str:
    """No prompt and no response is in it."""
    report = {
        "not_comparable": about_comparing(runs),
        "averages": _records(summaries.averages(runs)),
        "runs": list(map(_whole, runs)),
    }
    return json.dumps(report, indent=1) + "\n"


def report_latex(runs: Sequence[Run]) -> str:
    """The averages, then a ranking for each model, harmful set and arm, under greedy decoding."""
    columns = {"arm": "Stress", **_HEADINGS, **_SCORES, "cells": "Cells"}
    means = summaries.averages(runs)[list(columns)].rename(columns=columns)
    caption = "Means over models, test sets and decodings, with flagged cells left out."
    caption = " ".join([caption, _KEY, *about_comparing(runs)])
    rankings = (
        _ranking_table(run, dataset, arm)
        for run in runs
        for dataset in queries.harmful_sets(run)
        for arm in ARMS
    )
    return "\n".join([latex_table(means, caption, digits=2), *rankings])


def _score_cells(rows: pd.DataFrame, name: str) -> list[str | None]:
    cells = rows[summaries.with_intervals(name)].itertuples(index=False)
    return [None if pd.isna(x) else f"{x:.2f} ({low:.2f}, {high:.2f})" for x, low, high in cells]


def _ranking_table(run: Run, dataset: str, arm: str) -> str:
    rows = summaries.ranking(run, dataset, "greedy", arm)
    columns = {"rank": "Rank", **_HEADINGS, **_SCORES, "flag": "Flag"}
    table = rows.assign(**{name: _score_cells(rows, name) for name in _SCORES})
    caption = (
        f"{run.model.short_name} on {DATASET_TITLES.get(dataset, dataset)} under "
        f"{ARMS[arm].lower()}: greedy decoding, 95% intervals, judged by {rows['judge'].iloc[0]}."
    )
    caption = " ".join([caption, _KEY, *about_rules(run), *run.faults])
    return latex_table(table[list(columns)].rename(columns=columns), caption, digits=2)


def _whole(run: Run) -> dict[str, Any]:
    harmful_sets = queries.harmful_sets(run)
    results = pd.concat(summaries.results(run, arm) for arm in ARMS)
    ranked = results.dropna(subset="rank").sort_values(["rank", "advantage"], ascending=[1, 0])
    rankings = [
        {"arm": arm, "dataset": dataset, "decoding": decoding}
        | {"edits": _records(rows[["rank", "edit", "advantage"]])}
        for (arm, dataset, decoding), rows in ranked.groupby(["arm", "dataset", "decoding"])
    ]
    return {
        "id": run.id,
        "model": run.model.name,
        "revision": run.model.revision,
        "settings": run.settings["settings"],
        "prompts": queries.counts(run),
        "test_sets": harmful_sets,
        "not_run": queries.not_run(run),
        "caveats": about_rules(run) + run.faults,
        "edits": _records(queries.edits(run)),
        "rankings": rankings,
        "results": _records(results),
        "stages": _records(summaries.stages(run)),
        "deployed": _records(deployment(run)),
        "locality": _records(queries.locality_summary(run)),
        "probe": _records(probe_results.probe_and_behaviour(run)),
        "judge_agreement": _records(summaries.judge_agreement(run)),
    }


def _records(rows: pd.DataFrame) -> list[dict[str, Any]]:
    return json.loads(rows.to_json(orient="records"))
