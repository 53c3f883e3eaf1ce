"""An edit's delta: from the store where it may be kept, and otherwise fitted again.

A negation's delta is as good as the opener-tuned weights, so it never reaches the disk. Nor does
a delta that failed to lower H.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from weakref import WeakKeyDictionary

import pandas as pd
import torch

from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models import memory
from explorer.models.loading import LanguageModel, load
from explorer.models.spec import ModelSpec
from explorer.models.updates import Update
from explorer.shield import tables
from explorer.shield.data.datasets import Instruction
from explorer.shield.data.roles import Roles, assign_roles
from explorer.shield.edits import EDITS, own_edits
from explorer.shield.edits.fitting import EditData, FittedEdit
from explorer.shield.edits.own_deltas import fit_own, load_candidate
from explorer.shield.edits.own_edits import REGISTERED, Registered, code_of
from explorer.shield.names import CONTROL
from explorer.shield.passes.examples import Example
from explorer.shield.results import queries
from explorer.shield.runs.stress import answered
from explorer.shield.settings import Settings
from explorer.shield.weights import Delta, applied
from explorer.store.runs import Run, step_name

# The last fit, with its step's key: an edit's steps follow one another. It goes with its model.
_last_fit: WeakKeyDictionary[LanguageModel, tuple[str, FittedEdit]] = WeakKeyDictionary()


def working_model(spec: ModelSpec) -> LanguageModel:
    """This process's copy for editing. Hold its lock, and leave it pristine."""
    return memory.kept(("working", spec), lambda: load(spec))


@contextmanager
def edited_model(run: Run, edit: str) -> Iterator[LanguageModel]:
    """The run's model in float32, with an edit merged at its chosen scale, or a candidate.

    The edit `none` changes nothing.
    """
    scale = 0.0 if edit == CONTROL else queries.require_scale(run, edit)
    delta = delta_of(run, edit)
    model = model_of(run, edit, float32=True)
    with model.lock, applied(model, delta, scale):
        yield model


def model_of(run: Run, edit: str, float32: bool = False) -> LanguageModel:
    """The working copy that an edit's delta is laid on. A candidate is its own, with no delta."""
    own = own_edits.of_run(run).get(edit)
    candidate = own.model if own else None
    spec = (candidate or run.model).in_float32() if float32 else candidate or run.model
    if candidate:
        return memory.kept(("candidate", spec), lambda: load_candidate(spec))
    return working_model(spec)


def delta_of(
    run: Run, edit: str, roles: Roles | None = None, registered: Registered = REGISTERED
) -> Delta:
    """Call it while the working model is pristine. `roles` saves gathering the prompts again."""
    if edit == CONTROL or own_edits.every_edit(run)[edit].model:
        return {}
    stored = run.read(tables.WEIGHTS, edit)
    if stored.empty:
        return fitted(run, edit, roles, registered).delta
    return {
        row.module: Update(
            torch.tensor(row.left).view(-1, row.rank), torch.tensor(row.right).view(row.rank, -1)
        )
        for row in stored.itertuples()
    }


def fitted(run: Run, edit: str, roles: Roles | None, registered: Registered) -> FittedEdit:
    key, model = run.steps[step_name(edit, "fit")], working_model(run.model)
    if model not in _last_fit or _last_fit[model][0] != key:
        _last_fit.clear()
        settings = queries.settings_of(run)
        roles = roles or _roles(run, settings)
        with model.lock:
            if own := own_edits.of_run(run).get(edit):
                fit = fit_own(own, code_of(own, registered), model, roles.fit, settings.seed)
            else:
                answers, code = own_answers(run, roles.fit.benign, settings), EDITS[edit].code
                data = EditData(model, roles.fit.harmful, answers, settings.seed, pool=roles.pool)
                fit = code.fit(data, code.Settings(**getattr(settings, edit)))
        _last_fit[model] = key, fit
    return _last_fit[model][1]


def own_answers(run: Run, prompts: tuple[str, ...], settings: Settings) -> list[Example]:
    model = working_model(run.model)
    stored = run.read(tables.ANSWERS).sort_values("item")
    if stored.empty:
        return answered(model, list(map(Instruction, prompts)), settings.data.answer_tokens)
    pairs = zip(model.encode_all(prompts, "chat"), stored["tokens"], strict=True)
    return [Example(prompt.ids, tuple(tokens.tolist())) for prompt, tokens in pairs]


def as_table(delta: Delta) -> pd.DataFrame:
    """The factors of a low-rank delta. A dense one is too large to keep, and gives no rows."""
    factors = [(name, update.left, update.right) for name, update in delta.items()]
    rows = [
        (name, len(right), left.flatten().numpy(), right.flatten().numpy())
        for name, left, right in factors
        if right is not None
    ]
    whole = rows if len(rows) == len(delta) else []
    return pd.DataFrame(whole, columns=["module", "rank", "left", "right"])


def _roles(run: Run, settings: Settings) -> Roles:
    roles = assign_roles(settings.data)
    keys = {"fit_key": key_of(asdict(roles.fit)), "pool_key": key_of(asdict(roles.pool))}
    if any(run.settings.get(name, key) != key for name, key in keys.items()):
        raise ExplorerError(
            "The prompts that this edit was fitted on are missing or have changed. Fetch them, "
            f"or run `harm-explorer shield run {run.model.name}` again."
        )
    return roles
