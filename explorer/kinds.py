"""Every kind of run. It is all that a listing of the store needs, and is quick to import."""

from explorer.detector.runs.kind import TRAINED as TRAINED
from explorer.probes.kind import GEOMETRY as GEOMETRY
from explorer.shield.check.kind import CHECK as CHECK
from explorer.shield.kind import SHIELD as SHIELD
