"""A trained detector in the store: a run whose steps are its training and its checks."""

from explorer.detector import files
from explorer.detector.kind import TRAINING
from explorer.detector.trained import TrainedDetector
from explorer.errors import ExplorerError
from explorer.store.caching import cached
from explorer.store.runs import Run
from explorer.store.tables import declare

_ROW = dict.fromkeys(("source", "kind", "language", "split"), "VARCHAR") | {"harmful": "BOOLEAN"}

# `starters` is JSON. `seen` has the digests of the prompts that it was fitted or validated on.
FILE = declare(
    "trained_detector",
    {"digest": "VARCHAR", "file": "BLOB", "starters": "VARCHAR", "seen": "VARCHAR[]"},
    group=TRAINING,
)
HELD_OUT = declare("trained_held_out", _ROW | {"score": "FLOAT", "before": "FLOAT"}, group=TRAINING)
OWN_ROWS = declare(
    "trained_rows",
    {"source": "VARCHAR", "messages": "VARCHAR", "harmful": "BOOLEAN"},
    group="rows",
    private=True,
)
# `kind` is benchmark, source, form or edit. `before` is the same prompt's score, unchanged.
CHECKS = declare(
    "trained_checks",
    dict.fromkeys(("kind", "condition"), "VARCHAR")
    | {"harmful": "BOOLEAN", "weight": "FLOAT", "score": "FLOAT", "before": "FLOAT"},
)


@cached
def trained_detector(run: Run) -> TrainedDetector:
    """As it was trained, without the user's own threshold."""
    return trained_from(run.read(FILE)["file"].item(), f"The detector of the run {run.id}")


def trained_from(content: bytes, name: str) -> TrainedDetector:
    detector = files.from_bytes(content, name)
    if not isinstance(detector, TrainedDetector):
        raise ExplorerError(f"{name} is damaged. Delete it, and train again.")
    return detector
