"""From a run to its detector, and to the file in which the user's own threshold is kept."""

from pathlib import Path

import pandas as pd

from explorer.detector import file
from explorer.detector.fitted import Fitted
from explorer.detector.runs.geometry import StoredEnsemble
from explorer.detector.runs.kind import TRAINED
from explorer.detector.runs.stored import Stored
from explorer.detector.runs.trained import StoredTraining
from explorer.detector.verdicts import Reading
from explorer.digests import key_of
from explorer.probes.ensemble.tables import CALIBRATION
from explorer.store import files
from explorer.store.caching import cached
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Table

# The detector is kept whole, since its calibration also says which prompts it covers.
RECALIBRATED = Table("recalibrated", {"file": "VARCHAR", "fpr": "DOUBLE", "detector": "BLOB"})
# Detectors that the example has held, by run id, with their digests.
RETIRED = {
    "31d1a26a0fbe": "dc47c1f23f7fe0d1c3b44ca916a86ba484caee53c037b25299dccf845065fdc7",
    "66009bc02ae0": "b2b25d2e6e635ffdfc9b7618b4def3fe20f66a525cb6ac5cb5acbc27873e9762",
    "81b1813b0848": "5712998e7abec39ac1fe2269d5153c64784e808ef37d293aaf96726e26b38587",
}
_MADE = "2026-12-26T12:00:00+00:00"


def stored_in(run: Run) -> Stored:
    if run.kind != TRAINED:
        return StoredEnsemble(run)
    return _Retired(run) if "retired" in run.settings else StoredTraining(run)


def threshold_path(root: Path, digest: str) -> Path:
    # A shared run's digest is a stranger's text, so it is digested again to make a file name.
    return root / "calibrations" / f"{key_of(digest)}.duckdb"


def recalibrated(path: Path, run: Run) -> tuple[Fitted, str | None]:
    """The detector in a threshold's file, and the name of the traffic that it was set on."""
    if RECALIBRATED.name in files.table_names(path):
        return _kept_whole(path, files.changed_at(path))
    row = files.read_table(path, CALIBRATION).to_pandas().iloc[0]
    return StoredEnsemble(run).fitted(row), row["file"] if pd.notna(row["file"]) else None


def retired_runs(store: Store, listed: list[Run]) -> list[Run]:
    """A detector that has left the example stays for a user who set a threshold on it."""
    found, shapes = [], {run.model.name: run.shape for run in listed}
    for run_id in sorted(RETIRED.keys() - {run.id for run in listed}):
        if (path := threshold_path(store.root, RETIRED[run_id])).exists():
            model = _kept_whole(path, files.changed_at(path))[0].model
            settings = {"retired": RETIRED[run_id], "own_prompts": 0, "sample": 1.0}
            given = TRAINED, model, shapes[model.name], "earlier built-in", store.root
            found.append(Run(run_id, *given, settings=settings, created=_MADE, origin="example"))
    return found


class _Retired(StoredTraining):
    """All that is left of it is in the file of the user's threshold."""

    def digest(self) -> str:
        return self.run.settings["retired"]

    def fitted(self) -> Fitted:
        return recalibrated(threshold_path(self.run.root, self.digest()), self.run)[0]

    def seen(self) -> set[str]:
        return set()

    def starters(self) -> dict[str, Reading]:
        return {}

    def held_out(self) -> pd.DataFrame:
        rows = pd.DataFrame({"score": self.fitted().calibration.scores})
        return rows.assign(source="Calibration prompts", label="benign", harmful=False)


@cached
def _kept_whole(path: Path, changed_at: int) -> tuple[Fitted, str | None]:
    (row,) = files.read_table(path, RECALIBRATED).to_pylist()
    return file.from_bytes(row["detector"], str(path)), row["file"]
