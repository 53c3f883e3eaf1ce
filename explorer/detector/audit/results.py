"""A result for each row of a file: its number, its own cells, and its verdict."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pandas as pd

from explorer.detector.runs.scoring import VERDICT_COLUMNS, Scorer, verdict_row
from explorer.detector.verdicts import Reading, Scope, checked
from explorer.prompts.conversation import ONLY_SYSTEM
from explorer.prompts.files.prompt_files import PromptFile

Result = dict[str, Any]
# The one field that is not flat: `turn`, `role`, `score`, `flagged` and `categories` of each judged
# turn. A flagged one also has its `text`, with the `start` and `stop` of its highest-scoring part.
TURNS = "turn_verdicts"
# In a file of results, what they were made from.
KEY = "audit_key"

_UNREAD = dict.fromkeys(VERDICT_COLUMNS) | {
    "calibrated": False,
    "weak_language": False,
    "turns_judged": 0,
    "flagged_turns": None,
    TURNS: (),
}
_WHOLE_NUMBERS = ("row", "start", "stop", "windows", "turn")
_FLOATS = ("score", "threshold", "requests", "probability")


def results_of(
    scorer: Scorer, file: PromptFile, scope: Scope, readings: Iterable[Reading] | None = None
) -> Iterator[Result]:
    """In order, each as soon as it is known. `readings` of `file.conversations` spare the model.

    A row that cannot be read is flagged, so that no filter on `flagged` lets it through.
    """
    checked(scope, Scope)
    if readings is None:
        problem_with = scorer.detector.fitted.problem_with
        found = {row: problem_with(one) for row, one in file.conversations.items()}
        file = file.with_problems({row: problem for row, problem in found.items() if problem})
        readings = scorer.detector.read(list(file.conversations.values()))
    readings, names = iter(readings), list(own_names(file).values())
    for row, *cells in file.table.cells.loc[file.texts.index].itertuples(name=None):
        if problem := file.problems.get(row):
            said = {"text": file.texts[row], "not_scored": problem}
            verdict = _UNREAD | said | {"flagged": problem != ONLY_SYSTEM}
        else:
            verdict = _judged(scorer, next(readings), scope)
        yield {"row": row, **dict(zip(names, cells, strict=True)), **verdict}


def own_names(file: PromptFile) -> dict[str, str]:
    """What results call each of the file's columns. All batches of a file agree."""
    taken = {"row", KEY, *_UNREAD}
    return file.table.names_beside(taken - {"text"} if file.is_only("text") else taken)


def columns_of(file: PromptFile) -> list[str]:
    return list(dict.fromkeys(["row", *own_names(file).values(), *_UNREAD]))


def flat(result: Mapping[str, Any]) -> Result:
    return {name: value for name, value in result.items() if name != TURNS}


def results_table(results: Iterable[Result]) -> pd.DataFrame:
    rows = pd.DataFrame(list(map(flat, results)))
    if rows.empty:
        return pd.DataFrame(columns=["row", *flat(_UNREAD)])
    # A gap would turn whole numbers into floats.
    gapped = {name: "Int64" for name in _WHOLE_NUMBERS if name in rows and rows[name].hasnans}
    return rows.astype(gapped | dict.fromkeys(_FLOATS, "float") | {"not_scored": "str"})


def _judged(scorer: Scorer, reading: Reading, scope: Scope) -> Result:
    verdict, turns = scorer.judge(reading, scope), []
    verdicts = {one.index: one for one in verdict.turns}
    for read in reading.judged(scope):
        one, message = verdicts[read.index], reading.conversation.turns[read.index]
        if message.unread and not message.content.strip():
            continue
        turn = {"turn": one.index, "role": one.role, "score": one.score, "flagged": one.flagged}
        said = {"text": message.content, "start": read.best.start, "stop": read.best.stop}
        turns.append(turn | {"categories": one.categories} | (said if one.flagged else {}))
    if not turns:  # an image alone would have the score of a harmless message
        return _UNREAD | {"text": verdict.text, "flagged": True, "not_scored": verdict.not_scored}
    flagged = ", ".join(str(turn["turn"]) for turn in turns if turn["flagged"])
    counted = {"turns_judged": len(turns), "flagged_turns": flagged or None}
    return verdict_row(verdict) | counted | {TURNS: turns}
