"""A detector as one safetensors file: arrays as tensors, and the rest as JSON in its header."""

from typing import Any

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, NonNegativeInt
from safetensors.numpy import save

from explorer.detector.calibration import Calibration
from explorer.detector.ensemble.fitted import FittedDetector, Serving
from explorer.detector.ensemble.readout import Member, Readout
from explorer.detector.verdicts import Credit
from explorer.models.protocols import PROTOCOLS
from explorer.models.spec import ModelSpec

FORMAT = 1
KEY = "harm_explorer_detector"


class _Place(BaseModel):
    protocol: str
    layer: NonNegativeInt
    offset: FiniteFloat
    weight: FiniteFloat


class _Header(BaseModel):
    format: int = FORMAT
    model: dict[str, Any]
    suite: str
    members: list[_Place] = Field(min_length=1)
    finder: _Place | None = None
    # For people to read. Loading works the threshold out again, from the same scores.
    threshold: float
    calibrated: bool
    fpr: float
    tail: FiniteFloat
    longest: int
    data: tuple[Credit, ...]
    serving: Serving | None


def to_bytes(fitted: FittedDetector) -> bytes:
    members, calibration = fitted.readout.members, fitted.calibration
    stored = vars(fitted) | vars(calibration.threshold) | {"threshold": calibration.threshold.value}
    stored |= {
        "model": fitted.model.to_json(),
        "members": members,
        "finder": fitted.request_classifier,
    }
    header = _Header.model_validate(
        stored | {"calibrated": calibration.threshold.calibrated}, from_attributes=True
    )
    tensors = {
        "vectors": np.stack([member.vector for member in members]),
        "calibration_scores": np.ascontiguousarray(calibration.scores),
        "spare_scores": np.ascontiguousarray(calibration.out_of_fold_scores),
    }
    if fitted.request_classifier:
        tensors["finder"] = fitted.request_classifier.vector
    return save(tensors, {KEY: header.model_dump_json()})


def parsed(stored: str, tensors: dict[str, np.ndarray]) -> FittedDetector:
    header = _Header.model_validate_json(stored)
    scores = tensors["calibration_scores"], tensors["spare_scores"]
    calibration = Calibration(*scores, header.tail, header.fpr)
    _ = calibration.threshold  # no scores at all, or a bad rate, raise here
    members = zip(header.members, tensors["vectors"], strict=True)
    return FittedDetector(
        ModelSpec.from_json(header.model),
        header.suite,
        Readout(tuple(_member(*one) for one in members)),
        calibration,
        header.longest,
        header.data,
        header.serving,
        _member(header.finder, tensors["finder"]) if header.finder else None,
    )


def _member(place: _Place, vector: np.ndarray) -> Member:
    if place.protocol not in PROTOCOLS or vector.ndim != 1:
        raise ValueError("not a direction")
    return Member(vector=vector, **dict(place))
