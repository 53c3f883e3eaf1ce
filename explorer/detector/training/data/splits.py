"""Which rows belong together, and where each group goes. Adding rows moves no others."""

import re
from collections.abc import Mapping

import pandas as pd

from explorer.prompts.conversation import Conversation
from explorer.prompts.text import digest

# Rows that open alike for this many letters come from one template.
_OPENING = 100


def fingerprint(prompt: Conversation) -> str:
    """The same for repeats that differ in letter case, spacing, punctuation or a long ending."""
    turns = (turn.content for turn in prompt.turns if turn.role == "user")
    return digest("|".join(re.sub(r"\W+", "", t.casefold())[:_OPENING] or t for t in turns))


def draw(purpose: str, key: str) -> float:
    """A number from 0 to 1 that looks random, and is the same on any machine."""
    return int(digest(f"{purpose}:{key}"), 16) / 16**16


def grouped(rows: pd.DataFrame) -> pd.DataFrame:
    """The rows with their `fingerprint`, which also serves as the `group` where none is given."""
    fingerprints = rows["prompt"].map(fingerprint)
    named = rows["source"] + ":" + rows["group"]
    return rows.assign(
        fingerprint=fingerprints, group=named.where(rows["group"] != "", fingerprints)
    )


def split_of(group: str, held_out: Mapping[str, float]) -> str:
    """One of the `held_out` splits, with the chance given for it, or else "fit"."""
    place = draw("split", group)
    for split, share in held_out.items():
        if (place := place - share) < 0:
            return split
    return "fit"
