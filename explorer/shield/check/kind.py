"""A check, as the store knows it: one base on one set of prompts, and each model set against it.

A model's steps are a group, named by its weights and how they are read. The base's is `base`.
"""

from pydantic import BaseModel, TypeAdapter, ValidationError

from explorer.models.spec import ModelSpec
from explorer.store import disk
from explorer.store.runs import Run, RunKind

BASE, SETTING = "base", "checked"


class Checked(BaseModel, frozen=True):
    """`name` is for readers, and unique in a run. A checkpoint has a `series` and `step`."""

    name: str
    group: str
    model: ModelSpec
    series: str | None = None
    step: int | None = None


_listed = TypeAdapter(list[Checked]).validate_python


def checked_models(run: Run) -> list[Checked]:
    try:
        return _listed(run.settings[SETTING])
    except (KeyError, ValidationError) as error:
        raise disk.damaged(run.manifest) from error


CHECK = RunKind(
    name="check",
    title="Safety check",
    command="shield check",
    suite_noun="preset",
    preferred=("paper", "quick"),
    choices=lambda run: run.settings["settings"],
    essential=BASE,
    measured=lambda run: set(run.as_it_stands().steps),
)
