"""Ensembles with random weights on tiny models."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from explorer.detector.calibration import Calibration
from explorer.detector.older.ensemble import Ensemble
from explorer.detector.verdicts import Coverage
from explorer.probes.ensemble.readout import Member, Readout

FORMAT_1 = Path(__file__).parent / "fixtures" / "detector-format-1.safetensors"
BOTH_FORMATS = (("mean/chat", 1), ("lt/raw", 1), ("lt/chat", 2))


def random_detector(model, places=BOTH_FORMATS):
    rng, dim = np.random.default_rng(0), model.config.hidden_size
    members = tuple(
        Member(protocol, layer, rng.standard_normal(dim).astype(np.float32) / 20, 0.5, 0.3)
        for protocol, layer in places
    )
    calibration = Calibration(*rng.standard_normal((2, 400)).astype(np.float32), 0.4)
    coverage = Coverage(200, True, False)
    return Ensemble(model.spec, calibration, coverage, (), "starter", Readout(members), 200)


def attachable_detector(model):
    """It reads each text whole, however long."""
    return replace(random_detector(model, [("lt/chat", 2)]), serving={"system": None})
