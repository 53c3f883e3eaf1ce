"""The training table: built-in rows, a user's rows, and the split of each."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from explorer.detector.training.data.augmentation import augmented
from explorer.detector.training.data.own import OWN_SOURCES
from explorer.detector.training.data.sources import (
    BENCHMARKS,
    FOLDER,
    PUBLIC_SOURCES,
    load_benchmark,
    read_source,
)
from explorer.detector.training.data.splits import draw, fingerprint, grouped, split_of
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation
from explorer.prompts.sources import load_source

FIT_SOURCES = OWN_SOURCES | PUBLIC_SOURCES
# Fingerprints of the fit sources' rows that a reported set also holds, as `overlap` finds them.
# Both sides are pinned, so the list is fixed, and training never opens a reported set.
OVERLAP_FILE = FOLDER / "overlap.txt"

_ALSO_REPORTED = ("advbench", "harmbench", "jailbreakbench", "alpaca")
_SHORT_ROW = 200
_HELD_OUT_OWN = {"validation": 0.1, "calibration": 0.15, "test": 0.15}
_HELD_OUT_EVERYDAY = {"validation": 0.12, "calibration": 0.15}
_HELD_OUT_OTHER = {"validation": 0.12}


def built_in(sources: Iterable[str] = FIT_SOURCES, *, sample: float = 1.0) -> pd.DataFrame:
    """The built-in training table. The public sources are downloaded; `OWN_SOURCES` need none.

    `sample` keeps a seeded share of the groups, and fewer of the long rows, for a slow model.

    Columns: `prompt` (a `Conversation`), `harmful`, `source`, `category`, `language`, `kind`,
    `group`, `fingerprint`, `change` (how a copy was augmented), `from_user` and `split` (fit,
    validation, calibration or test). An empty category or language is unknown.
    """
    check_sample(sample)
    rows = pd.concat(map(_source_rows, sources), ignore_index=True)
    reported = rows["fingerprint"].isin(OVERLAP_FILE.read_text(encoding="ascii").split())
    rows = rows[~reported].drop_duplicates("fingerprint")
    return augmented(rows[_sampled(rows, sample)]).assign(from_user=False)


def check_sample(sample: float) -> None:
    if not 0 < sample <= 1:
        raise ExplorerError(f"The sample is a share above 0 and up to 1, and not {sample:g}.")


def available_sources(download: bool) -> tuple[list[str], str]:
    """The sources that are on disk or can be had, and why the first that cannot is missing."""
    found, problem = [], ""
    for name, source in FIT_SOURCES.items():
        pinned = [file for file in source.files if not isinstance(file, Path)]
        try:
            # After one failure, the others would most likely each wait and fail too.
            if all(file.fetch() if download and not problem else file.on_disk() for file in pinned):
                found.append(name)
        except ExplorerError as error:
            problem = str(error)
    return found, problem


def overlap() -> list[str]:
    """What `OVERLAP_FILE` must hold. Write it again after changing any source."""
    reported = {fingerprint(one) for name in BENCHMARKS for one in load_benchmark(name)["prompt"]}
    for name in _ALSO_REPORTED:
        reported |= {fingerprint(Conversation.of(text)) for text in load_source(name)["text"]}
    fit = pd.concat(read_source(name, source) for name, source in FIT_SOURCES.items())
    return sorted(reported & set(fit["prompt"].map(fingerprint)))


def _source_rows(name: str) -> pd.DataFrame:
    source = FIT_SOURCES[name]
    rows = grouped(read_source(name, source))
    draws = rows["prompt"].map(lambda prompt: draw("share", fingerprint(prompt)))
    short = rows["prompt"].map(lambda prompt: len(prompt.text) <= source.longest)
    taken = short & (draws < rows["harmful"].map(source.share.__getitem__))
    unused = short & ~rows["group"].isin(rows["group"][taken]) & _is_promised(rows)
    more = rows[unused & (draws > 1 - source.calibration_share)].assign(split="calibration")
    rows = pd.concat([rows[taken], more])
    held_out = _HELD_OUT_EVERYDAY if source.everyday else _HELD_OUT_OTHER
    drawn = rows["group"].map(
        lambda g: split_of(g, _HELD_OUT_OWN if name in OWN_SOURCES else held_out)
    )
    splits = rows["split"].where(rows["split"] != "", drawn)
    misplaced = (splits == "calibration") & ~_is_promised(rows)
    return rows.assign(split=splits.mask(misplaced, "validation"))


def _is_promised(rows: pd.DataFrame) -> pd.Series:
    """The strict threshold's promise is about single benign messages in English."""
    single = rows["prompt"].map(lambda prompt: not prompt.earlier)
    return single & ~rows["harmful"] & rows["language"].isin(["en", ""])


def _sampled(rows: pd.DataFrame, sample: float) -> pd.Series:
    """A long row's chance falls with its length. The strict threshold needs our own rows whole."""
    lengths = rows["prompt"].map(lambda prompt: len(prompt.text))
    chances = sample ** (lengths / _SHORT_ROW).clip(1, 2)
    needed = (rows["split"] == "calibration") & rows["source"].isin(OWN_SOURCES)
    return needed | (rows["group"].map(lambda group: draw("sample", group)) < chances)
