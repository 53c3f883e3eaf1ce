"""A run's detector, with the user's own threshold where they have set one.

That is kept apart from any run, under the digest of the detector's weights, so it applies to a
read-only run too. The traffic that it was set on lies in the same file, which is never exported.
"""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from explorer.detector import file
from explorer.detector.calibration import percent
from explorer.detector.detector import Detector
from explorer.detector.fitted import Fitted
from explorer.detector.runs.loading import RECALIBRATED, recalibrated, stored_in, threshold_path
from explorer.prompts.conversation import Conversation, Turn
from explorer.store import files
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Table
from explorer.writing import write_errors

_TRAFFIC = Table("traffic", {"messages": "VARCHAR"})


@dataclass(frozen=True)
class Traffic:
    """The user's benign prompts, and their file's name. An older threshold has the name alone."""

    name: str
    conversations: Sequence[Conversation]


def detector_of(store: Store, run: Run, fpr: float | None = None) -> Detector:
    path = _path(store, run)
    fitted = recalibrated(path, run)[0] if path.exists() else stored_in(run).fitted()
    return Detector(replace(fitted, model=run.model)).at_rate(fpr)


def own_origin(store: Store, run: Run) -> str | None:
    """How the user's own threshold was set, as in "on june.csv". None if they have none."""
    if not (path := _path(store, run)).exists():
        return None
    fitted, name = recalibrated(path, run)
    return f"on {name}" if name else f"for {percent(fitted.calibration.fpr)}"


def traffic_of(store: Store, run: Run) -> Traffic | None:
    """What the user's own threshold was set on, if that was their own traffic."""
    if not (path := _path(store, run)).exists() or not (name := recalibrated(path, run)[1]):
        return None
    if _TRAFFIC.name not in files.table_names(path):
        return Traffic(name, ())
    stored = map(json.loads, files.read_table(path, _TRAFFIC)["messages"].to_pylist())
    return Traffic(name, [Conversation(tuple(Turn(**turn) for turn in one)) for one in stored])


def changing(store: Store, run: Run) -> AbstractContextManager[None]:
    """Hold this from reading a threshold until `save`, so that two writers lose nothing."""
    return store.lock(f"calibration-{_path(store, run).stem}")


def save(store: Store, run: Run, fitted: Fitted, traffic: Traffic | None) -> None:
    row = {"file": traffic and traffic.name, "fpr": fitted.calibration.fpr}
    tables = {RECALIBRATED: pd.DataFrame([row | {"detector": file.to_bytes(fitted)}])}
    if traffic and traffic.conversations:
        messages = [json.dumps(one.messages) for one in traffic.conversations]
        tables[_TRAFFIC] = pd.DataFrame({"messages": messages})
    files.write_tables(_path(store, run), tables)


def reset(store: Store, run: Run) -> None:
    with changing(store, run), write_errors(store.root):
        _path(store, run).unlink(missing_ok=True)


def _path(store: Store, run: Run) -> Path:
    return threshold_path(store.root, stored_in(run).digest())
