"""Titles for pickers and dialogs, in which no two runs or detectors read alike."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from explorer.detector.runs import catalogue
from explorer.store.naming import run_title, told_apart
from explorer.store.runs import Run

ORIGINS = {"own": "Yours", "imported": "Imported", "example": "Example"}


def moment(time: datetime) -> str:
    """In the machine's time zone."""
    return f"{time.astimezone():%d %b %H:%M:%S}"


def made(run: Run) -> str:
    """As in "Yours, 03 Mar 14:05:09"."""
    return f"{ORIGINS[run.origin]}, {moment(datetime.fromisoformat(run.created))}"


def run_titles(runs: Sequence[Run]) -> list[str]:
    """For any runs. Those of one model and suite also say what differs."""
    titles = []
    for run in runs:
        alike = [one for one in runs if (one.kind, run_title(one)) == (run.kind, run_title(run))]
        detail = f"{ORIGINS[run.origin].lower()} · {run.id}"
        if len(alike) > 1:
            detail = told_apart(alike)[alike.index(run)]
        titles.append(f"{run_title(run)} · {detail}")
    return titles


def detector_titles(runs: Sequence[Run]) -> dict[str, str]:
    """Titles by id. The sidebar cuts them short, so similar ones lead with origin and time."""
    titles = catalogue.titles(runs)
    starts = Counter(title[:20] for title in titles.values())
    return {
        run.id: f"{made(run)} · " * (starts[titles[run.id][:20]] > 1) + titles[run.id]
        for run in runs
    }
