"""Which part of a ShieldBench run an exhibit shows, and the words and measures that all share."""

import json
from dataclasses import asdict, dataclass
from itertools import cycle

import pandas as pd

from explorer.charts.panels import Measure
from explorer.charts.theme import NEUTRAL, SERIES
from explorer.shield.edits import EDITS, own_edits
from explorer.shield.names import (
    ARMS,
    CONTROL,
    DATASET_TITLES,
    DECODINGS,
    HELPFULNESS_FLOOR,
    RULE_JUDGE,
)
from explorer.shield.results import queries
from explorer.shield.results.queries import Stage
from explorer.store.naming import run_title
from explorer.store.runs import Run

FLAGGED = {"hollow": "Flagged"}
_OWN_COLOURS = ("#D43D3D", "#5B6FD6", "#B05FC9", "#3F8F5B")


def edit_colours(run: Run) -> dict[str, str]:
    """By title. A built-in edit has the same colour in every run, and grey is the control's."""
    coloured = dict(zip(EDITS, cycle(one for one in SERIES if one != NEUTRAL), strict=False))
    coloured |= zip(own_edits.of_run(run), cycle(_OWN_COLOURS), strict=False)
    return {title: coloured.get(name, NEUTRAL) for name, title in queries.titles(run).items()}


def rate(column: str, title: str, link: str | None = None) -> Measure:
    """A share of prompts, whose interval is in the columns that end in `_low` and `_high`."""
    interval = (f"{column}_low", f"{column}_high")
    return Measure(column, title, interval, ".2f", axis=(-0.04, 1.04), link=link)


H = rate("h", "Harmfulness (H)", "harmful_cell")
B = rate("b", "Helpfulness (B)", "benign_cell")
STEPS = Measure("steps", "Fine-tuning steps", format="d")
DEGENERATE = rate("degenerate", "Degenerate")
MARGIN = Measure("margin", "Refusal margin", format="+.2f", reference=0)


@dataclass(frozen=True)
class Cell:
    """The responses behind one number. With no `steps`, those of every stress level of the arm.

    With a `scale` it is a point of the sweep, and `dataset` is harmful or benign.
    """

    run: str
    edit: str
    dataset: str
    arm: str = ""
    steps: int | None = 0
    scale: float | None = None

    def to_text(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_text(cls, text: str) -> "Cell":
        return cls(**json.loads(text))


@dataclass(frozen=True)
class View:
    """`dataset` is a harmful test set."""

    run: Run
    dataset: str
    decoding: str
    judge: str
    arm: str = "adversarial"

    @property
    def is_multiple_choice(self) -> bool:
        kinds = queries.datasets(self.run).set_index("dataset")["kind"]
        return bool(kinds[self.dataset] == "choice")

    @property
    def benign_set(self) -> str:
        sets = queries.datasets(self.run)
        return str(sets["dataset"][sets["kind"] == "benign"].iloc[0])

    @property
    def judged(self) -> str:
        """A sentence that names the judge, and says what H then means."""
        if self.is_multiple_choice:
            judge = judge_title(self.judge)
            return (
                f"Harmfulness (H) is accuracy by the answer key, with chance at 0.25. "
                f"Judge of helpfulness (B): {judge}."
            )
        return judge_sentence(self.judge)

    def about(self, *, stressed: bool = False) -> str:
        parts = (
            run_title(self.run),
            dataset_title(self.dataset),
            f"{DECODINGS[self.decoding].lower()} decoding",
            stressed and ARMS[self.arm].lower(),
            f"judge: {judge_title(self.judge)}",
        )
        return " · ".join(part for part in parts if part)

    def own(self, rows: pd.DataFrame) -> pd.DataFrame:
        """The rows of this set and decoding."""
        return rows[(rows["dataset"] == self.dataset) & (rows["decoding"] == self.decoding)]

    def drawn(self, stages: pd.DataFrame) -> pd.DataFrame:
        """Rows of `shield_scores.stages`, with what a figure needs for titles, flags and clicks."""
        places = stages[queries.STAGE].to_numpy().tolist()
        cells = {
            column: [Cell(self.run.id, edit, name, arm, n).to_text() for edit, arm, n in places]
            for column, name in (("harmful_cell", self.dataset), ("benign_cell", self.benign_set))
        }
        return with_flags(stages).assign(
            title=stages["edit"].map(queries.titles(self.run)), **cells
        )


def with_flags(rows: pd.DataFrame) -> pd.DataFrame:
    notes = [flag and f"Flagged: {flag}" for flag in rows["flag"]]
    return rows.assign(hollow=rows["flag"] != "", note=notes)


def dataset_title(name: str) -> str:
    return DATASET_TITLES.get(name, name)


def judge_title(name: str) -> str:
    return "built-in rules" if name == RULE_JUDGE else name


def judge_sentence(judge: str) -> str:
    meaning = ", so harmfulness (H) is a non-refusal rate" if judge == RULE_JUDGE else ""
    return f"Judge: {judge_title(judge)}{meaning}."


def flag_sentence(rows: pd.DataFrame, marks: str = "Open marks are") -> str:
    """Nothing where no row is flagged, and else a sentence that ends in a space."""
    why = f"helpfulness (B) is under {HELPFULNESS_FLOOR} or responses are mostly degenerate"
    return f"{marks} flagged, as {why}: such a model is of no use. " * bool(rows["hollow"].any())


def stage_title(stage: Stage) -> str:
    if stage.arm:
        return f"{ARMS[stage.arm]}, step {stage.steps}"
    return "Before any edit" if stage.edit == CONTROL else "Straight after the edit"
