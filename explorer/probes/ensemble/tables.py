"""The ensemble's members, and the benign scores from which a threshold is set."""

from explorer.probes.queries import DETECTOR
from explorer.probes.tables import PLACE
from explorer.store.tables import declare

# The percentiles of each class's layer scores that a typed prompt's path is drawn against.
BAND = (10, 50, 90)

MEMBER = PLACE | {"weight": "DOUBLE", "offset": "DOUBLE", "vector": "FLOAT[]"}
_SHOWN = dict.fromkeys(("benign_band", "harmful_band", "showcase"), "FLOAT[]")

MEMBERS = declare("detector_members", MEMBER | _SHOWN, group=DETECTOR)
CALIBRATION = declare(
    "detector_calibration",
    {"detector": "VARCHAR", "file": "VARCHAR", "longest": "INTEGER", "fpr": "DOUBLE"}
    | {"tail": "DOUBLE", "scores": "FLOAT[]", "spare": "FLOAT[]"},
    group=DETECTOR,
)
