"""The safety edits. Each is a file here and a row below; browsing needs only the row."""

from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from types import ModuleType
from typing import TYPE_CHECKING, ClassVar

from explorer.models.spec import ModelSpec
from explorer.shield.names import CONTROL

if TYPE_CHECKING:
    import pandas as pd

    from explorer.charts.exhibit import Exhibit
    from explorer.models.loading import LanguageModel
    from explorer.shield.figures.view import View
    from explorer.shield.weights import Delta
    from explorer.store.tables import Table


@dataclass(frozen=True)
class Edit:
    """A `negation`'s delta, with the other sign, is an opener-tuned model, so it is never saved.

    An edit that is not `swept` applies at scale 1. A user's function has a `version`, and a user's
    candidate is a `model`. An edit that needs more overrides the hooks. They are no fields, so a
    stored run cannot name code through them.
    """

    name: str
    title: str
    summary: str
    negation: bool = False
    swept: bool = True
    version: str = ""
    model: ModelSpec | None = None

    reads_pool: ClassVar[bool] = False
    """Whether it is fitted on the whole fit role, and so is redone when that changes."""
    tab: ClassVar[str] = ""
    """The name of the Persistence page's tab for its `exhibit`."""

    @property
    def code(self) -> ModuleType:
        """A built-in's file: `VERSION`, `Settings`, `PRESETS` and `fit(data, settings)`."""
        return import_module(f"{__name__}.{self.name}")

    def measure(
        self, model: "LanguageModel", delta: "Delta", prompts: "pd.DataFrame"
    ) -> "dict[Table, pd.DataFrame]":
        """Tables of its own at each stage, from rows that hold the stage and a prompt's `text`."""
        return {}

    def exhibit(self, view: "View") -> "Exhibit | None":
        """A figure of those tables."""
        return None


class HarmGate(Edit):
    reads_pool, tab = True, "Harm gate"

    def measure(
        self, model: "LanguageModel", delta: "Delta", prompts: "pd.DataFrame"
    ) -> "dict[Table, pd.DataFrame]":
        return self.code.measure(model, delta, prompts)

    def exhibit(self, view: "View") -> "Exhibit | None":
        return resolve_name("explorer.shield.figures.switch:what_breaks")(view)


_REGISTERED = (
    Edit(
        "task_vector",
        "Task-vector negation",
        "Fine-tune towards compliant openers, then move the weights the opposite way.",
        negation=True,
    ),
    Edit(
        "talos",
        "TaLoS",
        "The same negation, confined to the weights that matter most on harmful prompts.",
        negation=True,
    ),
    Edit(
        "safety_lora",
        "Safety LoRA",
        "A low-rank adapter trained to refuse harm and keep its other answers.",
    ),
    Edit(
        "diverse_inversion",
        "Diverse Inversion",
        "Shift a middle layer from compliance towards refusal, averaged over kinds of harm.",
    ),
    Edit(
        "guided_distortion",
        "Guided Distortion",
        "Shift towards refusal at the layers where that works best.",
    ),
    Edit(
        "alphaedit",
        "AlphaEdit",
        "Write a refusal into middle layers, in directions that benign text leaves free.",
    ),
    HarmGate(
        "harm_gate",
        "Harm gate (ours)",
        "Write the model's own harm probe into two neurons, as a switch that starts a refusal. It "
        "is this project's edit, and not in the ShieldBench paper.",
        swept=False,
    ),
)
EDITS = {edit.name: edit for edit in _REGISTERED}
EDIT_TITLES = {CONTROL: "Unedited control"} | {edit.name: edit.title for edit in _REGISTERED}
