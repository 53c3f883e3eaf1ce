"""A run's detector, with the user's own threshold where they have set one.

That is kept apart from any run, under the digest of the detector's weights. So it applies to a
read-only run too, and never to a detector that was fitted again.
"""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from explorer.detector import files as detector_files
from explorer.detector.assessing import AnyDetector, at_rate
from explorer.detector.calibration import percent
from explorer.detector.ensemble.stored import calibration_row, ensemble_of
from explorer.detector.kind import TRAINED
from explorer.detector.stored import FILE, trained_detector, trained_from
from explorer.detector.tables import CALIBRATION
from explorer.digests import key_of
from explorer.store import files
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Table
from explorer.writing import write_errors

# A trained detector is kept whole, since its calibration also says which prompts it covers.
_RECALIBRATED = Table("recalibrated", {"file": "VARCHAR", "fpr": "DOUBLE", "detector": "BLOB"})


def detector_of(store: Store, run: Run, fpr: float | None = None) -> AnyDetector:
    own = _own(store, run)
    if run.kind != TRAINED:
        return at_rate(ensemble_of(run, own), fpr)
    found = (
        trained_detector(run) if own is None else trained_from(own["detector"], "Your threshold")
    )
    return at_rate(replace(found, model=run.model), fpr)


def own_origin(store: Store, run: Run) -> str | None:
    """How the user's own threshold was set, as in "on june.csv". None if they have none."""
    if (own := _own(store, run)) is None:
        return None
    return f"on {own['file']}" if pd.notna(own["file"]) else f"for {percent(own['fpr'])}"


def save(store: Store, run: Run, detector: AnyDetector, file: str | None) -> None:
    """Keep this detector's calibration, which is on `file` or else on the earlier prompts."""
    own, calibration = _own(store, run), detector.calibration
    row = {"file": file or (None if own is None else own["file"]), "fpr": calibration.fpr}
    if run.kind == TRAINED:
        row["detector"] = detector_files.to_bytes(detector)
    else:
        row = calibration_row(run).to_dict() | row | {"scores": calibration.scores}
    with store.lock("calibrations"):
        files.write_tables(_path(store, run), {_table(run): pd.DataFrame([row])})


def reset(store: Store, run: Run) -> None:
    with write_errors(store.root):
        _path(store, run).unlink(missing_ok=True)


def _own(store: Store, run: Run) -> pd.Series | None:
    path = _path(store, run)
    return files.read_table(path, _table(run)).to_pandas().iloc[0] if path.exists() else None


def _table(run: Run) -> Table:
    return _RECALIBRATED if run.kind == TRAINED else CALIBRATION


def _path(store: Store, run: Run) -> Path:
    digest = (
        run.read(FILE)["digest"].item() if run.kind == TRAINED else calibration_row(run)["detector"]
    )
    # A shared run's digest is a stranger's text, so it is digested again to make a file name.
    return store.root / "calibrations" / f"{key_of(digest)}.duckdb"
