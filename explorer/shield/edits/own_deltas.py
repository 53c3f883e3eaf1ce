"""What a user's function or candidate changes in a model."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from transformers import PreTrainedConfig

from explorer.errors import ExplorerError
from explorer.models.checkpoints import load_tokenizer
from explorer.models.failures import model_errors
from explorer.models.loading import LanguageModel, load
from explorer.models.spec import ModelShape, ModelSpec
from explorer.models.updates import Update, keep_beside
from explorer.shield.data.roles import Sides
from explorer.shield.edits import Edit
from explorer.shield.edits.fitting import FittedEdit
from explorer.shield.edits.own_edits import Fit
from explorer.shield.weights import Delta, Locality, Projection, locality_of, projections


def fit_own(edit: Edit, fit: Fit, model: LanguageModel, prompts: Sides, seed: int) -> FittedEdit:
    """The function works on a copy, so whatever it does, the other edits start pristine."""
    copy = load(model.spec)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        try:
            given = fit(copy.network, copy.tokenizer, [*prompts.harmful], [*prompts.benign])
        except Exception as error:
            raise ExplorerError(f"The edit {edit.name} raised {error!r}.") from error
    if given is not None and not isinstance(given, Mapping):
        raise ExplorerError(
            f"The edit {edit.name} must return None or a dict of changes by module name, and "
            f"returned a {type(given).__name__}."
        )
    delta = _in_place(edit, model, copy) if given is None else _checked(edit, model, given)
    if not delta:
        raise ExplorerError(f"The edit {edit.name} changed no weight.")
    return FittedEdit(delta)


def require_same_build(
    base: ModelSpec, base_shape: ModelShape, spec: ModelSpec, shape: ModelShape, name: str
) -> None:
    """A model must be its base with other weights: the probe and the answers are shared."""
    advice = "Give the model that it was made from."
    if (shape.layers, shape.dim) != (base_shape.layers, base_shape.dim):
        raise ExplorerError(
            f"{name} has {shape.layers} layers of width {shape.dim}, and {base.short_name} has "
            f"{base_shape.layers} of {base_shape.dim}. {advice}"
        )
    if not load_tokenizer(base).get_vocab().items() <= load_tokenizer(spec).get_vocab().items():
        raise ExplorerError(f"{name} has another vocabulary than {base.short_name}. {advice}")


def is_rounded(spec: ModelSpec) -> bool:
    """Whether a whole model was saved in float32, and is read in less."""
    if spec.base or spec.dtype == "float32":
        return False
    with model_errors(spec.name):
        config, _ = PreTrainedConfig.get_config_dict(spec.source, revision=spec.hub_revision)
    return config.get("dtype", config.get("torch_dtype")) == "float32"


def load_candidate(spec: ModelSpec) -> LanguageModel:
    """What bfloat16 rounds off its weights stays beside them, as a built-in edit's delta does."""
    model = load(spec)
    exact = projections(load(spec.in_float32())) if is_rounded(spec) else {}
    for name, theirs in exact.items():
        ours = model.network.get_submodule(name)
        lost = theirs.weight.data.sub_(ours.weight.to(theirs.weight.device))
        if lost.any():
            keep_beside(ours, Update(theirs.oriented(lost)))
    return model


def compared(
    base: LanguageModel, candidate: LanguageModel
) -> tuple[list[Locality], dict[str, str]]:
    """The candidate's locality, and notes on what it changes outside the blocks' linear weights."""
    theirs = _same_layout(base, candidate, f"The candidate {candidate.spec.name}")
    rows = locality_of(base, lambda target: _difference(target, theirs[target.name]))
    notes = {"Model": candidate.spec.name}
    if others := _changed_elsewhere(base, candidate):
        notes["Also changed"] = f"{len(others)} other tensors, such as {others[0]}"
    if base.chat.rendered != candidate.chat.rendered:
        notes["Chat template"] = "its own, which differs from the unedited model's"
    return rows, notes


def _in_place(edit: Edit, model: LanguageModel, copy: LanguageModel) -> Delta:
    theirs = _same_layout(model, copy, f"The model that the edit {edit.name} left")
    if others := _changed_elsewhere(model, copy):
        raise ExplorerError(
            f"The edit {edit.name} changed {others[0]}, which is no linear weight of a block. Save "
            "the edited model, and test it as a candidate."
        )
    changes = {name: _difference(one, theirs[name]) for name, one in projections(model).items()}
    return _checked(edit, model, {name: one for name, one in changes.items() if one.any()})


def _checked(edit: Edit, model: LanguageModel, given: Mapping[str, Any]) -> Delta:
    targets, delta = projections(model), {}
    for key, change in given.items():
        if (name := str(key).removesuffix(".weight")) not in targets:
            raise ExplorerError(
                f"The edit {edit.name} changes {key!r}, which is no linear weight of a block. "
                f"Their names are like {next(iter(targets))!r}."
            )
        parts = change if isinstance(change, tuple | list) else (change,)
        factors = [torch.as_tensor(part).detach().to("cpu", torch.float32) for part in parts]
        shapes = [tuple(factor.shape) for factor in factors]
        rows, columns = targets[name].oriented(targets[name].weight).shape
        rank = shapes[0][-1] if shapes and shapes[0] else 0
        if shapes not in ([(rows, columns)], [(rows, rank), (rank, columns)]):
            raise ExplorerError(
                f"The edit {edit.name} must give {name} a change of shape ({rows}, {columns}), or "
                f"two factors of it, and gave {' and '.join(map(str, shapes[:2]))}."
            )
        if not all(factor.isfinite().all() for factor in factors):
            raise ExplorerError(f"The edit {edit.name} gave {name} NaN or infinity.")
        delta[name] = Update(*(factor.contiguous() for factor in factors))
    return delta


def _same_layout(base: LanguageModel, other: LanguageModel, who: str) -> dict[str, Projection]:
    ours, theirs = projections(base), projections(other)
    layouts = [{(n, one.weight.shape) for n, one in side.items()} for side in (ours, theirs)]
    if differing := layouts[0] ^ layouts[1]:
        raise ExplorerError(
            f"{who} is not built as {base.spec.short_name} is: they differ in {min(differing)[0]}. "
            "Merge any adapter, and keep the architecture."
        )
    return theirs


def _difference(ours: Projection, theirs: Projection) -> Tensor:
    return theirs.whole() - ours.whole()


def _changed_elsewhere(base: LanguageModel, other: LanguageModel) -> list[str]:
    linear, theirs = projections(base), dict(other.network.named_parameters(remove_duplicate=False))
    return [
        name
        for name, ours in base.network.named_parameters(remove_duplicate=False)
        if name.removesuffix(".weight") not in linear
        and not (name in theirs and torch.equal(ours.cpu(), theirs[name].cpu()))
    ]
