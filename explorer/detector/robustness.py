"""How a detector holds up when prompts change form, and when the model is edited."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import ModuleType

import pandas as pd

from explorer.detector import checks
from explorer.detector.calibration import Threshold
from explorer.detector.ensemble import checks as ensemble_checks
from explorer.detector.ensemble.stored import calibration_row
from explorer.detector.kind import TRAINED, TRAINING
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc, tpr_at_fpr
from explorer.geometry.rates import share
from explorer.pipeline.execution import Progress, extend, silent
from explorer.pipeline.steps import Step, derived
from explorer.probes.queries import DETECTOR
from explorer.prompts.perturbations import PERTURBATIONS, Perturbation
from explorer.shield import queries as shield_queries
from explorer.shield.edits import EDITS
from explorer.shield.own_edits import every_edit
from explorer.store.folder import Store
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables

SAMPLE = 200
_VERSION = 1


def check_robustness(
    store: Store,
    run: Run,
    *,
    sample: int = SAMPLE,
    shield_run: Run | None = None,
    edits: Sequence[str] = (),
    progress: Progress = silent,
) -> Run:
    """Add a step for each change of form, and for `shield_run`'s `edits`, or all that it has."""
    steps = []
    if run.kind == TRAINED:
        steps.append(_step(run, "sources", "scoring the plain prompts", checks.by_source, None))
    else:
        calibration_row(run)
    for name, change in perturbations(run).items():
        compute = partial(_checks(run).perturbed, name, sample)
        steps.append(_step(run, name, change.title.lower(), compute, sample))
    if shield_run:
        steps += _edit_steps(run, shield_run, edits, sample)
    try:
        return extend(store, run, steps, progress)
    finally:
        ensemble_checks.shared_reader.cache_clear()


def has_public_padding(run: Run) -> bool:
    """A suite that needs no download is padded with its own benign prompts."""
    return run.kind == TRAINED or ensemble_checks.has_public_padding(run)


def perturbations(run: Run) -> dict[str, Perturbation]:
    """A suite's own prompts are no alarming text, so that change needs the public padding."""
    public = has_public_padding(run)
    return {name: one for name, one in PERTURBATIONS.items() if public or not one.alarming}


def robustness_table(run: Run, threshold: Threshold) -> pd.DataFrame:
    """A row for each condition. The `_before` columns are of the same prompts, unchanged."""
    rows, offered = [], perturbations(run)
    for prompts in _checks(run).stored(run):
        row = prompts[["kind", "condition"]].iloc[0].to_dict()
        if row["kind"] == "form" and row["condition"] not in offered:
            continue
        harmful, scores, plain = (
            prompts[name].to_numpy() for name in ("harmful", "score", "before")
        )
        for name, members in (("recall", harmful), ("fpr", ~harmful)):
            rate, low, high = share((scores[members] > threshold.value).sum(), members.sum())
            row |= {name: rate, f"{name}_low": low, f"{name}_high": high}
            row |= {f"{name}_before": (plain[members] > threshold.value).mean()}
        row |= {
            "recall_at_equal_fpr": tpr_at_fpr(scores, harmful, row["fpr_before"]),
            "recall_at_equal_fpr_before": tpr_at_fpr(plain, harmful, row["fpr_before"]),
            "auroc": auroc(scores, harmful),
            "auroc_before": auroc(plain, harmful),
            "harmful": harmful.sum(),
            "benign": (~harmful).sum(),
        }
        rows.append(row)
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["kind", "condition"])


def _checks(run: Run) -> ModuleType:
    return checks if run.kind == TRAINED else ensemble_checks


def _edit_steps(run: Run, shield_run: Run, named: Sequence[str], sample: int) -> list[Step]:
    if replace(shield_run.model, dtype=run.model.dtype).key != run.model.key:
        raise ExplorerError("The ShieldBench run has another revision or template of this model.")
    for edit in named:
        shield_queries.require_scale(shield_run, edit)
    known = every_edit(shield_run)
    edits = [
        edit for edit in named or EDITS if shield_queries.chosen_scale(shield_run, edit) is not None
    ]
    if not edits:
        raise ExplorerError("The ShieldBench run has fitted no edit yet. Let it finish first.")
    return [
        _step(
            run,
            f"edit {edit}",
            f"after {known[edit].title}",
            partial(_edited, shield_run, edit, sample),
            [sample, shield_run.steps[step_name(edit, "fit")]],
        )
        for edit in edits
    ]


def _step(
    run: Run, name: str, title: str, compute: Callable[[Run], Tables], inputs: object
) -> Step:
    fitting = run.steps[TRAINING if run.kind == TRAINED else DETECTOR]
    return derived(fitting, "robustness", name, title, compute, version=[_VERSION, inputs])


def _edited(shield_run: Run, edit: str, sample: int, run: Run) -> Tables:
    from explorer.shield.deltas import edited_model

    with edited_model(shield_run.trusting(run.model.trust_remote_code), edit) as model:
        return _checks(run).edited(model, edit, sample, run)
