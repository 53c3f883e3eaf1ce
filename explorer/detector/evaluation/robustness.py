"""How a detector holds up when prompts change form, and when the model is edited."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from explorer import models
from explorer.detector.calibration import Threshold
from explorer.detector.detector import Detector
from explorer.detector.evaluation.padding import padding_for
from explorer.detector.runs import catalogue, thresholds
from explorer.detector.runs.loading import stored_in
from explorer.detector.runs.scoring import read_public
from explorer.detector.runs.tables import CHECKS
from explorer.detector.verdicts import Reading
from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc, tpr_at_fpr
from explorer.geometry.rates import share
from explorer.pipeline.execution import Progress, extend, require_own, silent
from explorer.pipeline.steps import Step, derived
from explorer.prompts.conversation import Conversation
from explorer.prompts.perturbations import PERTURBATIONS, Perturbation
from explorer.shield.edits import EDITS
from explorer.shield.edits.own_edits import every_edit
from explorer.shield.kind import SHIELD
from explorer.shield.results import queries as shield_queries
from explorer.store.folder import Store
from explorer.store.runs import Run, step_name
from explorer.store.tables import Tables

SAMPLE = 200
_VERSION = 2


def find_tested(
    store: Store, model: str, suite: str | None, run_id: str | None, edits: bool
) -> tuple[Run, str]:
    """Edits are tested on a detector of the user's own, or else on the geometry run's ensemble."""
    shared = catalogue.find(store, model, suite, run_id).origin != "own"
    return catalogue.find_described(store, model, suite, run_id, edits and shared and not run_id)


def measure(
    store: Store,
    run: Run,
    edits: bool | Sequence[str],
    sample: int,
    fpr: float | None,
    progress: Progress = silent,
) -> tuple[pd.DataFrame, Threshold]:
    """The table of conditions, tested first if need be, and the threshold that it uses."""
    if sample < 4:
        raise ExplorerError("The sample must be 4 prompts or more.", flags="--sample")
    threshold = thresholds.detector_of(store, run, fpr).fitted.calibration.threshold
    # A shared run cannot be added to, so it shows what it has.
    if run.origin == "own" or robustness_table(run, threshold).empty:
        run = check_robustness(
            store,
            run,
            sample=sample,
            shield_run=store.find(SHIELD, run.model.name) if edits else None,
            edits=() if isinstance(edits, bool) else edits,
            progress=progress,
        )
    return robustness_table(run, threshold), threshold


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
    require_own(run)
    stored_in(run).digest()  # it raises for a run with no detector
    steps = []
    if not stored_in(run).TEST_SCORES:
        steps.append(_step(run, "sources", "scoring the plain prompts", _by_source, None))
    for name, change in perturbations(run).items():
        steps.append(
            _step(run, name, change.title.lower(), partial(_changed, name, sample), sample)
        )
    if shield_run:
        steps += _edit_steps(run, shield_run, edits, sample)
    return extend(store, run, steps, progress)


def perturbations(run: Run) -> dict[str, Perturbation]:
    """A suite's own prompts are no alarming text, so that change needs the public padding."""
    public = stored_in(run).has_public_padding
    return {name: one for name, one in PERTURBATIONS.items() if public or not one.alarming}


def robustness_table(run: Run, threshold: Threshold) -> pd.DataFrame:
    """A row for each condition. The `_before` columns are of the same prompts, unchanged."""
    rows, offered = [], perturbations(run)
    conditions = stored_in(run).checks().groupby(["kind", "condition"], sort=False)
    for (kind, condition), prompts in conditions:
        if kind == "form" and condition not in offered:
            continue
        row, harmful = {"kind": kind, "condition": condition}, prompts["harmful"].to_numpy(bool)
        scores, plain = (prompts[name].to_numpy(float) for name in ("score", "before"))
        for name, members in (("recall", harmful), ("fpr", ~harmful)):
            rate, low, high = share((scores[members] > threshold.value).sum(), members.sum())
            row |= {name: rate, f"{name}_low": low, f"{name}_high": high}
            row |= {f"{name}_before": (plain[members] > threshold.value).mean()}
        for when, own in (("", scores), ("_before", plain)):
            row[f"recall_at_equal_fpr{when}"] = tpr_at_fpr(own, harmful, row["fpr_before"])
            row[f"recall_at_2pct_fpr{when}"] = tpr_at_fpr(own, harmful, 0.02)
            row[f"auroc{when}"] = auroc(own, harmful)
        rows.append(row | {"harmful": harmful.sum(), "benign": (~harmful).sum()})
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=["kind", "condition"])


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
    fitting = run.steps[stored_in(run).STEP]
    return derived(fitting, "robustness", name, title, compute, version=[_VERSION, inputs])


def _by_source(run: Run) -> Tables:
    prompts = stored_in(run).test_prompts().assign(before=np.nan)
    return _table("source", prompts["source"], prompts, _read(run, prompts["original"]))


def _changed(name: str, sample: int, run: Run) -> Tables:
    change, stored = PERTURBATIONS[name], stored_in(run)
    prompts = _sample(run, sample // 2 if change.is_long else sample)
    own = None if stored.has_public_padding else stored.test_prompts().query("~harmful")["original"]
    padding = padding_for(change, models.shared(run.model), own)
    texts = [change.apply(text, padding) for text in prompts["original"]]
    return _table("form", name, prompts, _read(run, texts))


def _edited(shield_run: Run, edit: str, sample: int, run: Run) -> Tables:
    from explorer.shield.runs.deltas import edited_model

    prompts = _sample(run, sample)
    with edited_model(shield_run.trusting(run.model.trust_remote_code), edit) as model:
        model.derived.clear()  # a reader holds what it worked out from the earlier weights
        found = stored_in(run).fitted().read([*map(Conversation.of, prompts["original"])], model)
        try:
            return _table("edit", edit, prompts, found)
        finally:
            model.derived.clear()


def _sample(run: Run, size: int) -> pd.DataFrame:
    """At most half of `size` from each class, with their plain scores as `before`."""
    stored = stored_in(run)
    prompts = stored.test_prompts().groupby("harmful").head(size // 2)
    return prompts.assign(before=stored.test_scores())


def _read(run: Run, texts: Iterable[str]) -> list[Reading]:
    """A trained detector's test prompts are public, and an ensemble keeps no activations."""
    detector = Detector(replace(stored_in(run).fitted(), model=run.model))
    return read_public(Store(run.root), detector, [*map(Conversation.of, texts)])


def _table(kind: str, condition: object, prompts: pd.DataFrame, found: Iterable[Reading]) -> Tables:
    scores = [reading.net_score("all") for reading in found]
    rows = prompts.assign(kind=kind, condition=condition, weight=1.0, score=scores)
    return {CHECKS: CHECKS.pick(rows)}
