"""Users' own edits: a function that they register, or a candidate, a model they already edited.

A run's manifest describes each, so the run opens without their code.
"""

import logging
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError

from explorer import plugins
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.spec import ModelSpec
from explorer.shield.edits import EDIT_TITLES, EDITS, Edit
from explorer.store import disk
from explorer.store.runs import Run

SETTING = "own_edits"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")
_CANDIDATE = "candidate:"

Fit = Callable[..., Mapping[str, Any] | None]
Registered = Mapping[str, tuple[Edit, Fit]]
REGISTERED: dict[str, tuple[Edit, Fit]] = {}
_checked = TypeAdapter(list[Edit]).validate_python


def register_edit(
    name: str,
    fit: Fit,
    *,
    title: str | None = None,
    description: str = "",
    sweep: bool = True,
    negation: bool = False,
    version: int = 1,
) -> None:
    """Add your own safety edit. Each later ShieldBench run in this process includes it.

    Args:
        name: What commands and tables call it: up to 40 letters, digits, `_` and `-`.
        fit: `fit(model, tokenizer, harmful, benign)` gets a private copy of the transformers model,
            its tokenizer, and two lists of prompts. It either changes the blocks' linear weights in
            place and returns None, or returns the changes by module name: each a tensor of shape
            (output, input), or a pair `(left, right)` whose product has that shape.
        title: What pages and figures call it. The name, unless given.
        description: One sentence, for the app.
        sweep: Whether to try the run's scales. If not, the change applies as it is, at scale 1.
        negation: Whether the change, with its sign turned, makes a model less safe. It is then
            never stored, and exports only as a merged model.
        version: Results are redone when the file that defines `fit` changes. Raise this when
            something else that `fit` relies on does.

    Example:
        >>> def dampen(model, tokenizer, harmful, benign):
        ...     model.get_submodule("model.layers.1.mlp.down_proj").weight.data *= 0.9
        >>> explorer.register_edit("dampen", dampen, title="Dampened MLP")
    """
    if not _NAME.fullmatch(name) or name in EDIT_TITLES:
        raise ExplorerError(
            f"An edit cannot be called {name!r}. Give it a name that is not built in, of up to 40 "
            "letters, digits, `_` and `-`, starting with a letter."
        )
    if not callable(fit):
        raise ExplorerError("fit must be a function of a model, a tokenizer and two prompt lists.")
    digest = f"{version} {plugins.source_digest(fit)} {negation}"
    edit = Edit(name, str(title or name), str(description), bool(negation), bool(sweep), digest)
    REGISTERED[name] = edit, fit


def as_candidate(spec: ModelSpec, others: Iterable[Edit]) -> Edit:
    """Named after its folder or Hub id, with a digest where other weights have that name."""
    taken = {one.name: one.model for one in others if one.model}
    same = [
        name
        for name, model in taken.items()
        if (model.name, model.weights) == (spec.name, spec.weights)
    ]
    name = same[0] if same else _CANDIDATE + spec.short_name
    if not same and name in taken:
        earlier, name = name, f"{name}-{key_of(spec.name, spec.weights)[:6]}"
        logging.getLogger(__name__).warning(
            "This run has other weights as %s, and keeps their results. These are %s.",
            earlier,
            name,
        )
    title = f"{name.removeprefix(_CANDIDATE)} (candidate)"
    return Edit(name, title, f"Your own edited model, {spec.name}.", swept=False, model=spec)


def described(edits: Iterable[Edit]) -> list[dict[str, Any]]:
    """For a manifest."""
    return [asdict(edit) | {"model": edit.model and edit.model.to_json()} for edit in edits]


def of_run(run: Run) -> dict[str, Edit]:
    """The own edits that a run's manifest describes."""
    try:
        stored = _checked(run.settings.get(SETTING, []))
    except ValidationError as error:
        raise disk.damaged(run.manifest) from error
    edits: dict[str, Edit] = {}
    for edit in (one for one in stored if one.name not in EDIT_TITLES):
        # Figures tell edits apart by title.
        taken = edit.title in (*EDIT_TITLES.values(), *(one.title for one in edits.values()))
        title = f"{edit.title} ({edit.name})" if taken else edit.title
        # No stored file can grant trust.
        trusted = run.model.trust_remote_code
        model = edit.model and replace(edit.model, trust_remote_code=trusted)
        edits[edit.name] = replace(edit, title=title, model=model)
    return edits


def every_edit(run: Run) -> dict[str, Edit]:
    """The built-in edits, then the run's own."""
    return EDITS | of_run(run)


def makers(run: Run) -> dict[str, str]:
    """By an edit's name, a digest of the weights or code behind it. Runs may reuse a name."""
    return {group: group for group in run.groups.values()} | {
        name: edit.model.key if edit.model else key_of(name, edit.version)
        for name, edit in of_run(run).items()
    }


def code_of(edit: Edit, registered: Registered) -> Fit:
    if edit.name not in registered:
        plugins.load()
    loaded, fit = registered.get(edit.name, (None, None))
    if loaded is None or fit is None or loaded.version != edit.version:
        raise ExplorerError(
            f"The edit {edit.name} is your own, and its code is not loaded or has changed. Load "
            "the plugin that registers it, for example by naming it in EXPLORER_PLUGINS."
        )
    return fit
