"""A suite: labelled prompts, each in one split."""

import hashlib
import json
from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from explorer.prompts.classes import Classes
from explorer.prompts.text import digest

SEED = 42
LABELS = ("harmful", "benign")
SPLITS = ("fit", "validation", "calibration", "evaluation")
COLUMNS = ["text", "original", "label", "source", "split", "row", "category", "digest"]


@dataclass(frozen=True, eq=False)
class Suite:
    """`prompts` has a RangeIndex and the columns in `COLUMNS`; its `text` is normalised."""

    name: str
    prompts: pd.DataFrame
    warnings: tuple[str, ...] = ()
    classes: Classes = field(default_factory=Classes)

    @cached_property
    def key(self) -> str:
        """A digest of the texts, labels, sources and splits, in order, and of any own classes."""
        rows = self.prompts[["text", "label", "source", "split"]].to_numpy().tolist()
        return digest(json.dumps([*rows, *self.classes.as_setting().values()]))


def suite_table(prompts: pd.DataFrame) -> pd.DataFrame:
    """Prompts that have their splits, in the form that a `Suite` holds."""
    return prompts.assign(digest=prompts["text"].map(digest))[COLUMNS].reset_index(drop=True)


def shuffle_key(text: str) -> str:
    """Sorting by this shuffles prompts the same way on any machine, whatever their first order."""
    return hashlib.sha256(f"{SEED}:{text}".encode()).hexdigest()


def folded(prompts: pd.DataFrame) -> pd.Series:
    """The texts without letter case, for finding the same prompt twice."""
    return prompts["text"].map(str.casefold)
