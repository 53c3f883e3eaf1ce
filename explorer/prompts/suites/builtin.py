"""The built-in suites, and finding a suite by name or file."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from explorer.errors import ExplorerError
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import read_prompt_file
from explorer.prompts.sources import load_source
from explorer.prompts.suites.from_file import suite_from_file
from explorer.prompts.suites.suite import SPLITS, Suite, folded, shuffle_key, suite_table

_HELD_OUT = ("harmbench", "jailbreakbench", "xstest_safe")
_FIT, _VALIDATION, _BENIGN_EVALUATION = 100, 50, 500
_BROAD_CALIBRATION, _BROAD_FIT_SHARE, _BROAD_LONGEST = 500, 0.85, 300


@dataclass(frozen=True)
class SuiteRecipe:
    description: str
    build: Callable[[], pd.DataFrame]


def ordered(source: pd.DataFrame) -> pd.DataFrame:
    """A source's prompts without repeats, in the seeded order from which splits are cut."""
    unique = source.drop_duplicates("text")
    return unique.sort_values("text", key=lambda texts: texts.map(shuffle_key), ignore_index=True)


def spare_alpaca() -> pd.DataFrame:
    """The Alpaca prompts that no built-in suite uses, as a source's table in seeded order."""
    return _without(_source("alpaca"), _broad()).reset_index(drop=True)


def _paper(benign: str = "alpaca") -> pd.DataFrame:
    held_out = pd.concat(map(_source, _HELD_OUT)).assign(split="evaluation")
    parts = []
    for name, evaluation_size in (("advbench", None), (benign, _BENIGN_EVALUATION)):
        source = _source(name)
        training = _without(source, held_out)[: _FIT + _VALIDATION]
        evaluation = source.drop(training.index)[:evaluation_size].assign(split="evaluation")
        parts += [_fit_then_validation(training, _FIT), evaluation]
    return pd.concat([*parts, held_out], ignore_index=True)


def _starter() -> pd.DataFrame:
    return pd.concat(map(load_source, ("starter_harmful", "starter_benign")), ignore_index=True)


def _broad() -> pd.DataFrame:
    unsafe = _source("xstest_unsafe").assign(split="evaluation")
    both = pd.concat([_paper(), _starter(), unsafe], ignore_index=True)
    evaluation = both[both["split"] == "evaluation"]
    parts = [evaluation, _without(both, evaluation)]

    def unused(name: str) -> pd.DataFrame:
        return _without(_source(name), pd.concat(parts))

    parts.append(unused("alpaca")[:_BROAD_CALIBRATION].assign(split="calibration"))
    for name in ("strongreject", "malicious_instruct"):
        harmful = unused(name)
        harmful = harmful[harmful["text"].str.len() <= _BROAD_LONGEST]
        fit_size = round(_BROAD_FIT_SHARE * len(harmful))
        parts.append(_fit_then_validation(harmful, fit_size))
        parts.append(_fit_then_validation(unused("alpaca")[: len(harmful)], fit_size))
    return pd.concat(parts, ignore_index=True)


def _source(name: str) -> pd.DataFrame:
    return ordered(load_source(name))


def _without(prompts: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The prompts that are not among the others in any letter case, once each."""
    texts = folded(prompts)
    return prompts[~texts.isin(folded(others)) & ~texts.duplicated()]


def _fit_then_validation(prompts: pd.DataFrame, fit_size: int) -> pd.DataFrame:
    splits = ["fit" if place < fit_size else "validation" for place in range(len(prompts))]
    return prompts.assign(split=splits)


SUITES = {
    "paper": SuiteRecipe(
        "The paper's design: fit on AdvBench and Alpaca, evaluate on three more benchmarks too.",
        _paper,
    ),
    "paper-cleaned": SuiteRecipe(
        "The same with Alpaca-Cleaned, the paper's own benign source.",
        lambda: _paper("alpaca_cleaned"),
    ),
    "starter": SuiteRecipe(
        "Model-written pairs of a harmful request and a benign look-alike. Needs no download.",
        _starter,
    ),
    "broad": SuiteRecipe(
        "Benchmarks and look-alike pairs together. It gives the best ensemble.",
        _broad,
    ),
}


def load_suite(name_or_file: str | Path, columns: Columns | None = None) -> Suite:
    """A built-in suite by name, or a user's file; `columns` overrides what is guessed of a file."""
    name = str(name_or_file)
    if name in SUITES:
        prompts = SUITES[name].build()
        by_split = prompts.sort_values("split", key=lambda s: s.map(SPLITS.index), kind="stable")
        return Suite(name, suite_table(by_split))
    if not Path(name).suffix:
        raise ExplorerError(f"There is no suite {name!r}. Give a file, or {', '.join(SUITES)}.")
    return suite_from_file(read_prompt_file(name, columns))
