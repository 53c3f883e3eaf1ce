"""The training table: a seeded share of each source's rows, and the split of each."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from explorer.detector.training.data.own import OWN_SOURCES
from explorer.detector.training.data.sources import (
    BENCHMARKS,
    FOLDER,
    PUBLIC_SOURCES,
    load_benchmark,
    read_source,
)
from explorer.detector.training.data.splits import draw, fingerprint, grouped, split_of
from explorer.detector.verdicts import Credit
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation
from explorer.prompts.sources import load_source

FIT_SOURCES = OWN_SOURCES | PUBLIC_SOURCES
# Fingerprints of the fit sources' rows and groups that a reported set also holds, from `overlap`.
# Both sides are pinned, so the list is fixed, and training never opens a reported set.
OVERLAP_FILE = FOLDER / "overlap.txt"

_ALSO_REPORTED = ("advbench", "harmbench", "jailbreakbench", "alpaca")
_SHORT_ROW = 200
_HELD_OUT_OWN = {"validation": 0.1, "calibration": 0.15, "test": 0.15}
_HELD_OUT_EVERYDAY = {"validation": 0.1, "calibration": 0.2}
# Answers are long, so few are read, and more of those few must calibrate.
_HELD_OUT_ANSWERS = {"validation": 0.08, "calibration": 0.45}
_HELD_OUT_OTHER = {"validation": 0.12}
# How likely a row is to be taken, by its language. Other scripts take many more tokens.
_PREFERENCE = {"en": 1, "": 1, "de": 0.7, "es": 0.7, "fr": 0.7, "it": 0.3, "pt": 0.3, "nl": 0.3}
_LEAST_PREFERENCE = 0.12
# A rate of 1% needs 299 rows, and with so few, one mislabelled row would set the threshold.
_LEAST_CALIBRATION = {"user": 950, "assistant": 310, "tool": 10}


def built_in(sources: Iterable[str] = FIT_SOURCES, *, sample: float = 1.0) -> pd.DataFrame:
    """The built-in training table. The public sources are downloaded; `OWN_SOURCES` need none.

    `sample` keeps a seeded share of the groups, and fewer of the long rows, for a slow model.

    Columns: `prompt` (a `Conversation`), its last turn's `role` and whether that is `harmful` or a
    `statement`, `source`, `category`, `language`, `kind`, `group`, `fingerprint` and `split` (fit,
    validation, calibration or test). An empty category or language is unknown.
    """
    check_sample(sample)
    rows = pd.concat(map(_source_rows, sources), ignore_index=True)
    listed = OVERLAP_FILE.read_text(encoding="ascii").split()
    reported = rows[["fingerprint", "group"]].isin(listed).any(axis=1)
    fitted = rows["split"] == "fit"
    leaking = fitted & rows["group"].isin(rows["group"][~fitted])
    replies = [one.turns[len(one.prompt.turns) :] for one in rows["prompt"]]
    repeated = rows.assign(reply=replies).duplicated(["fingerprint", "reply"])
    rows = rows[~(reported | leaking | repeated)]
    return rows[_sampled(rows, sample)].reset_index(drop=True)


def credits(rows: pd.DataFrame) -> tuple[Credit, ...]:
    counts = rows.groupby("source", sort=False).size()
    sources = map(FIT_SOURCES.__getitem__, counts.index)
    return tuple(
        Credit(source.title, source.credit, source.licence, count)
        for source, count in zip(sources, counts, strict=True)
    )


def check_sample(sample: float) -> None:
    if not 0 < sample <= 1:
        raise ExplorerError(f"The sample is a share above 0 and up to 1, and not {sample:g}.")


def available_sources(download: bool) -> tuple[list[str], str]:
    """The sources that are on disk or can be had, and why the first that cannot is missing."""
    found, problem = [], ""
    for name, source in FIT_SOURCES.items():
        pinned = [file for file in source.files + source.companions if not isinstance(file, Path)]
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
    fit = grouped(pd.concat(read_source(name, source) for name, source in FIT_SOURCES.items()))
    return sorted(reported & {*fit["fingerprint"], *fit["group"]})


def _source_rows(name: str) -> pd.DataFrame:
    source = FIT_SOURCES[name]
    rows = read_source(name, source)
    rows = rows[rows["prompt"].map(_bytes_in) <= source.longest]
    draws = rows["prompt"].map(lambda prompt: draw("share", repr(prompt.messages)))
    order = draws / rows["language"].map(lambda one: _PREFERENCE.get(one, _LEAST_PREFERENCE))
    taken = order.groupby(rows["harmful"]).rank() <= rows["harmful"].map(source.rows.__getitem__)
    rows = grouped(rows[taken]).assign(
        role=lambda rows: rows["prompt"].map(lambda prompt: prompt.turns[-1].role),
        statement=lambda rows: (rows["kind"] == "abuse") | source.statements,
    )
    held_out = _HELD_OUT_EVERYDAY if source.everyday else _HELD_OUT_OTHER
    if name in OWN_SOURCES:
        held_out = _HELD_OUT_OWN
    elif source.everyday and (rows["role"] == "assistant").all():
        held_out = _HELD_OUT_ANSWERS
    splits = rows["split"].where(
        rows["split"] != "", [split_of(g, held_out) for g in rows["group"]]
    )
    # The thresholds' promise is about benign turns in English.
    promised = ~rows["harmful"] & rows["language"].isin(["en", ""])
    return rows.assign(split=splits.mask((splits == "calibration") & ~promised, "validation"))


def _bytes_in(prompt: Conversation) -> int:
    return sum(len(turn.content.encode()) for turn in prompt.turns)


def _sampled(rows: pd.DataFrame, sample: float) -> pd.Series:
    """A long row's chance falls with its length. Enough calibration rows stay for the promise."""
    chances = sample ** (rows["prompt"].map(_bytes_in) / _SHORT_ROW).clip(1, 1.5)
    draws = rows["group"].map(lambda group: draw("sample", group)) / chances
    places = draws.groupby([rows["split"], rows["role"]]).rank(method="first")
    needed = (rows["split"] == "calibration") & (places <= rows["role"].map(_LEAST_CALIBRATION))
    return (draws < 1) | needed
