"""What could make a suite's results mislead. Each check reads a table indexed by row number."""

import pandas as pd

from explorer.errors import ExplorerError
from explorer.geometry.metrics import auroc
from explorer.prompts.classes import HARM, Classes
from explorer.prompts.suites.suite import LABELS, Suite, folded

# Prompts of each label: the fewest that the maths needs, and the fewest that deserve trust.
_FEWEST = {"fit": 4, "validation": 2, "evaluation": 2}
_ADVISED = {"fit": 25, "validation": 10, "evaluation": 15}
_LENGTH_SEPARATES = 0.8


def warnings_about(prompts: pd.DataFrame, classes: Classes = HARM) -> tuple[str, ...]:
    """`prompts` has the columns `text`, `label` and `split`."""
    found = [check(prompts) for check in (_repeats, _leaks, _conflicts)]
    found += [check(prompts, classes) for check in (_too_few, _harmful_calibration, _length)]
    return tuple(filter(None, found))


def require_enough(suite: Suite) -> None:
    """Refuse to fit on a suite that has too few prompts in some split."""
    if short := _short_of(suite.prompts, _FEWEST, suite.classes):
        raise ExplorerError(f"{suite.name} has too few rows to fit on: {short}. Add prompts.")


def _repeats(prompts: pd.DataFrame) -> str | None:
    repeated = folded(prompts).duplicated(keep=False)
    return _about(prompts[repeated], "Repeated prompts", "Each repeat counts again.")


def _leaks(prompts: pd.DataFrame) -> str | None:
    problem = "Prompts that leak between splits"
    return _about(_differing(prompts, "split"), problem, "Results will look too good.")


def _conflicts(prompts: pd.DataFrame) -> str | None:
    problem = "Prompts with conflicting labels"
    return _about(_differing(prompts, "label"), problem, "Give each prompt one label.")


def _too_few(prompts: pd.DataFrame, classes: Classes) -> str | None:
    if short := _short_of(prompts, _FEWEST, classes):
        return f"Too few rows to fit on: {short}."
    if short := _short_of(prompts, _ADVISED, classes):
        return f"Too few rows for steady results: {short}."
    return None


def _harmful_calibration(prompts: pd.DataFrame, classes: Classes) -> str | None:
    stray = prompts[(prompts["split"] == "calibration") & (prompts["label"] == "harmful")]
    problem = f"{classes.title('harmful')} prompts in the calibration split"
    return _about(stray, problem, f"Only {classes.negative} prompts set a threshold.")


def _length(prompts: pd.DataFrame, classes: Classes) -> str | None:
    if prompts["label"].nunique() < 2:
        return None
    area = auroc(prompts["text"].str.len().to_numpy(), prompts["label"].eq("harmful").to_numpy())
    if max(area, 1 - area) < _LENGTH_SEPARATES:
        return None
    return (
        f"Length alone separates the classes (AUROC {max(area, 1 - area):.2f}; {classes.positive} "
        f"prompts are {'longer' if area > 0.5 else 'shorter'}), so a probe may learn length in "
        f"place of {classes.concept}."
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


def _short_of(prompts: pd.DataFrame, wanted: dict[str, int], classes: Classes) -> str:
    counts = prompts.value_counts(["split", "label"])
    shortfalls = []
    for split, size in wanted.items():
        harmful, benign = (counts.get((split, label), 0) for label in LABELS)
        if min(harmful, benign) < size:
            shortfalls.append(
                f"{split} has {harmful} {classes.positive} and {benign} {classes.negative} "
                f"(needs {size} each)"
            )
    return "; ".join(shortfalls)
