"""The tables of a trained detector, and of any detector's checks."""

from explorer.detector.runs.kind import TRAINING
from explorer.probes.ensemble.tables import MEMBER
from explorer.probes.queries import DETECTOR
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
    {"source": "VARCHAR", "messages": "VARCHAR", "harmful": "BOOLEAN", "category": "VARCHAR"},
    group="rows",
    private=True,
    upgrades={3: "*, '' AS category"},
)
# `kind` is benchmark, source, form or edit. `before` is the same prompt's score, unchanged.
CHECKS = declare(
    "trained_checks",
    dict.fromkeys(("kind", "condition"), "VARCHAR")
    | {"harmful": "BOOLEAN", "weight": "FLOAT", "score": "FLOAT", "before": "FLOAT"},
)

# Stored ensembles may have these two. Nothing writes them.
REQUEST_CLASSIFIER = declare("detector_finder", MEMBER, group=DETECTOR)
ENSEMBLE_CHECKS = declare(
    "robustness",
    dict.fromkeys(("detector", "kind", "condition"), "VARCHAR")
    | {"positions": "INTEGER[]", "scores": "FLOAT[]", "windows": "INTEGER[]"},
    group="robustness",
)
