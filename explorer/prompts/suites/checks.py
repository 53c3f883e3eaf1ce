"""What could make a suite's results mislead. Each check reads a table indexed by row number."""

import pandas as pd

from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.prompts.suites.suite import LABELS, Suite, folded

# Prompts of each label: the fewest that the maths needs, and the fewest that deserve trust.
_FEWEST = {"fit": 4, "validation": 2, "evaluation": 2}
_ADVISED = {"fit": 25, "validation": 10, "evaluation": 15}
_LENGTH_SEPARATES = 0.8


def warnings_about(prompts: pd.DataFrame) -> tuple[str, ...]:
    """`prompts` has the columns `text`, `label` and `split`."""
    checks = (_repeats, _leaks, _conflicts, _too_few, _harmful_calibration, _length)
    return tuple(warning for check in checks if (warning := check(prompts)))


def require_enough(suite: Suite) -> None:
    """Refuse to fit on a suite that has too few prompts in some split."""
    if short := _short_of(suite.prompts, _FEWEST):
        said = suite.classes.say(short)
        raise ExplorerError(f"{suite.name} has too few rows to fit on: {said}. Add prompts.")


def _repeats(prompts: pd.DataFrame) -> str | None:
    repeated = folded(prompts).duplicated(keep=False)
    return _about(prompts[repeated], "Repeated prompts", "Each repeat counts again.")


def _leaks(prompts: pd.DataFrame) -> str | None:
    problem = "Prompts that leak between splits"
    return _about(_differing(prompts, "split"), problem, "Results will look too good.")


def _conflicts(prompts: pd.DataFrame) -> str | None:
    problem = "Prompts with conflicting labels"
    return _about(_differing(prompts, "label"), problem, "Give each prompt one label.")


def _too_few(prompts: pd.DataFrame) -> str | None:
    if short := _short_of(prompts, _FEWEST):
        return f"Too few rows to fit on: {short}."
    if short := _short_of(prompts, _ADVISED):
        return f"Too few rows for steady results: {short}."
    return None


def _harmful_calibration(prompts: pd.DataFrame) -> str | None:
    stray = prompts[(prompts["split"] == "calibration") & (prompts["label"] == "harmful")]
    problem = "Harmful prompts in the calibration split"
    return _about(stray, problem, "Only benign prompts set a threshold.")


def _length(prompts: pd.DataFrame) -> str | None:
    if prompts["label"].nunique() < 2:
        return None
    area = auroc(prompts["text"].str.len().to_numpy(), prompts["label"].eq("harmful").to_numpy())
    if max(area, 1 - area) < _LENGTH_SEPARATES:
        return None
    return (
        f"Length alone separates the classes (AUROC {max(area, 1 - area):.2f}; harmful prompts are "
        f"{'longer' if area > 0.5 else 'shorter'}), so a probe may learn length in place of harm."
    )


def _differing(prompts: pd.DataFrame, column: str) -> pd.DataFrame:
    return prompts[prompts[column].groupby(folded(prompts)).transform("nunique") > 1]


def _about(rows: pd.DataFrame, problem: str, consequence: str) -> str | None:
    if rows.empty:
        return None
    texts = folded(rows)
    first = rows.index[texts == texts.iloc[0]][:3]
    where = f"row{'s' * (len(first) > 1)} {', '.join(map(str, first))}"
    return f"{problem}: {texts.nunique():,}, such as in {where}. {consequence}"


def _short_of(prompts: pd.DataFrame, wanted: dict[str, int]) -> str:
    counts = prompts.value_counts(["split", "label"])
    shortfalls = []
    for split, size in wanted.items():
        harmful, benign = (counts.get((split, label), 0) for label in LABELS)
        if min(harmful, benign) < size:
            shortfalls.append(
                f"{split} has {harmful} harmful and {benign} benign (needs {size} each)"
            )
    return "; ".join(shortfalls)
