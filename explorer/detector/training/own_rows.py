"""The user's labelled rows as one table: new files joined to earlier rows, with no conflict."""

import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from explorer.detector.categories import CATEGORIES
from explorer.detector.runs.tables import OWN_ROWS
from explorer.errors import ExplorerError
from explorer.prompts.files.prompt_files import PromptFile

# Fewer examples cannot teach a category.
LEAST_EXAMPLES = 4
_MOST_NAMED = 5
_LOG = logging.getLogger(__name__)


def category_name(written: str) -> str:
    """`Self-harm` and `self harm` are `self_harm`, and a built-in category's title is its name."""
    name = re.sub(r"[\W_]+", "_", written.casefold()).strip("_")
    titles = {one.title.casefold(): known for known, one in CATEGORIES.items()}
    return titles.get(written.strip().casefold(), name)


def joined(earlier: pd.DataFrame | None, files: Sequence[PromptFile]) -> pd.DataFrame:
    """Rows of `OWN_ROWS`. A new label replaces an earlier one, and two new ones must agree."""
    nothing = pd.DataFrame(columns=[*OWN_ROWS.columns, "place"]).astype({"harmful": bool})
    new = pd.concat([nothing, *map(_labelled, files)], ignore_index=True)
    earlier = nothing if earlier is None else earlier
    keys, earlier_keys = new["messages"].map(_key), earlier["messages"].map(_key)
    if conflicts := [rows for _, rows in new.groupby(keys) if rows["harmful"].nunique() > 1]:
        raise ExplorerError(
            f"The same prompt has both labels: {_named([*map(_conflict, conflicts)])}. "
            "Correct or remove those rows. Nothing was trained."
        )
    before = keys.map(dict(zip(earlier_keys, earlier["harmful"], strict=True)))
    if changed := list(new["place"][before.notna() & (before != new["harmful"])]):
        _LOG.warning("These rows replace the label that you gave earlier: %s.", _named(changed))
    # Rows that say nothing new stay as they were, so that the same file gives the same run.
    rows = pd.concat([earlier, new], ignore_index=True).assign(key=[*earlier_keys, *keys])
    rows = rows[rows["harmful"] == rows.groupby("key")["harmful"].transform("last")]
    named = rows["category"].mask(rows["category"] == "").groupby(rows["key"]).transform("last")
    rows = rows.assign(category=named.fillna("")).drop_duplicates("messages")
    return OWN_ROWS.pick(rows).reset_index(drop=True)


def teachable(categories: pd.Series) -> pd.Series:
    """Without the user's own categories that have too few examples. Their rows are just harmful."""
    counts = categories[~categories.isin(["", *CATEGORIES])].value_counts()
    if few := sorted(counts.index[counts < LEAST_EXAMPLES]):
        _LOG.warning(
            "Warning: a new category needs %d harmful rows, and about a dozen work well. "
            "These have fewer, so their rows count as harmful with no name: %s.",
            LEAST_EXAMPLES,
            _named(few),
        )
    return categories.mask(categories.isin(few), "")


def _labelled(given: PromptFile) -> pd.DataFrame:
    given, harmful = given.labelled()
    for note in given.notes:
        _LOG.warning("%s: %s", given.table.name, note)
    name = Path(given.table.name).name
    return pd.DataFrame(
        {
            "source": name,
            "messages": [json.dumps(one.messages) for one in given.conversations.values()],
            "harmful": harmful,
            "category": given.categories().fillna("").map(category_name).where(harmful, "").array,
            "place": [f"{name} row {row}" for row in given.conversations],
        }
    )


def _key(messages: str) -> str:
    """The same for repeats that differ in letter case, spacing or punctuation."""
    turns = json.loads(messages)
    return repr([(one["role"], re.findall(r"\w+", one["content"].casefold())) for one in turns])


def _conflict(rows: pd.DataFrame) -> str:
    harmful, benign = (", ".join(rows["place"][rows["harmful"] == one]) for one in (True, False))
    return f"harmful in {harmful}, but benign in {benign}"


def _named(things: Sequence[str]) -> str:
    more = len(things) - _MOST_NAMED
    return "; ".join(things[:_MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")
