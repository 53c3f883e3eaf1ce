"""From the names that a user gives to the models that they stand for."""

import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from explorer import models
from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models.checkpoints import load_tokenizer
from explorer.models.identity import find_file
from explorer.models.protocols import no_chat_template
from explorer.models.spec import ADAPTER_CONFIG, CONFIG, ModelShape, ModelSpec, as_folder
from explorer.pipeline.options import RunOptions
from explorer.shield.check.kind import BASE, Checked
from explorer.shield.edits.own_deltas import require_same_build

# As transformers' Trainer, TRL, Axolotl and others name theirs.
_CHECKPOINT = re.compile(r"(?:checkpoint|(?:global_)?step)[-_]?(\d{1,15})")


def find_models(
    base: str, names: Sequence[str], options: RunOptions, dtype: str | None
) -> tuple[ModelSpec, ModelShape, list[ModelSpec]]:
    """The base and its shape, and the models. One with no chat template borrows the first's."""
    spec, shape = options.find_model(base, dtype)
    listed = dict.fromkeys(one for name in names for one in _with_checkpoints(name))
    others = [options.resolve(name, spec.dtype) for name in listed]
    templates = [
        load_tokenizer(tokenizer_owner(one, spec)).chat_template for one in (spec, *others)
    ]
    lender = next((at for at, template in enumerate(templates) if template), None)
    if lender is None:
        raise no_chat_template(spec.name)
    found = []
    for one, template in zip((spec, *others), templates, strict=True):
        owner = tokenizer_owner(one, spec)
        require_same_build(spec, shape, owner, models.describe(one, owner), one.name)
        if not template:
            whose = (spec, *others)[lender].short_name
            message = "%s has no chat template, so it is asked in that of %s."
            logging.getLogger(__name__).warning(message, one.short_name, whose)
        found.append(one if template else replace(one, chat_template=templates[lender]))
    return found[0], replace(shape, has_chat=True), found[1:]


def tokenizer_owner(spec: ModelSpec, base: ModelSpec) -> ModelSpec:
    """A trainer saves no tokenizer with a checkpoint unless it was given one."""
    has_none = spec.is_folder and not spec.base and not find_file(spec, "tokenizer_config.json")
    return (
        replace(base, chat_template=spec.chat_template or base.chat_template) if has_none else spec
    )


def named(specs: Sequence[ModelSpec], base: ModelSpec, known: Sequence[Checked]) -> list[Checked]:
    """A model that the run knows keeps its name. Other weights under a taken name get a digest."""
    held = {(one.model.name, one.model.key): one for one in known}
    for spec in specs:
        if (spec.name, spec.key) in held:
            continue
        step, others = _step(Path(spec.name)) if spec.is_folder else None, list(held.values())
        series = None if step is None else _series(spec, specs, others)
        name = f"{series}/{spec.short_name}" if series else spec.short_name
        if name in {base.short_name, *(one.name for one in others)}:
            name += f"-{key_of(spec.name, spec.key)[:6]}"
        group = BASE if spec.key == base.key else spec.key
        held[spec.name, spec.key] = Checked(
            name=name, group=group, model=spec, series=series, step=step
        )
    return [held[spec.name, spec.key] for spec in specs]


def _series(spec: ModelSpec, asked: Sequence[ModelSpec], known: Sequence[Checked]) -> str:
    """A folder's checkpoints are one series, until a new training run overwrites any of them."""
    folder, weights = Path(spec.name).parent, {one.name: one.key for one in asked}
    foreign = {
        one.series
        for one in known
        if Path(one.model.name).parent != folder
        or weights.get(one.model.name, one.model.key) != one.model.key
    }
    if going_on := [one.series for one in known if one.series and one.series not in foreign]:
        return going_on[-1]
    digest = f"-{key_of(spec.name, spec.key)[:6]}" * (folder.name in foreign)
    return folder.name + digest


def _with_checkpoints(name: str) -> Iterator[str]:
    """A trainer's folder gives its checkpoints in step order, and then any final model."""
    path, is_there = as_folder(name)
    folder = Path(path)
    try:
        inside = [one for one in folder.iterdir() if one.is_dir()] if is_there else []
    except OSError as error:
        raise ExplorerError(f"Cannot read {name}: {error.strerror}.") from error
    steps = sorted((step, str(one)) for one in inside if (step := _step(one)) is not None)
    yield from (checkpoint for _, checkpoint in steps)
    if not steps or any((folder / config).is_file() for config in (CONFIG, ADAPTER_CONFIG)):
        yield path if is_there else name


def _step(folder: Path) -> int | None:
    match = _CHECKPOINT.fullmatch(folder.name)
    return int(match[1]) if match else None
