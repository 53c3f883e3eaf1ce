"""A trained detector as one safetensors file, of format 2: arrays, and JSON in its header."""

from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict
from safetensors.numpy import save

from explorer.detector.calibration import Calibration
from explorer.detector.categories import CATEGORIES
from explorer.detector.ensemble.files import KEY
from explorer.detector.frame import Frame
from explorer.detector.heads import KernelHead, Linear, Scaler
from explorer.detector.trained import LastTokenHead, TrainedDetector
from explorer.detector.verdicts import Coverage, Credit
from explorer.models.spec import ModelSpec

FORMAT = 2

Tensors = dict[str, np.ndarray]


class _Header(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    format: Literal[2]
    model: dict[str, Any]
    frame: Frame
    categories: tuple[str, ...]
    allowance: tuple[float, float]
    fpr: float
    # For people to read. Loading works it out again, from the same scores.
    threshold: float
    coverage: Coverage
    last_token_layer: int
    data: tuple[Credit, ...]


def to_bytes(detector: TrainedDetector) -> bytes:
    header = _Header(
        format=2,
        model=detector.model.to_json(),
        frame=detector.frame,
        categories=detector.categories,
        allowance=detector.allowance,
        fpr=detector.calibration.fpr,
        threshold=detector.thresholds["strict"],
        coverage=detector.coverage,
        last_token_layer=detector.last_token.layer,
        data=detector.data,
    )
    return save(_tensors(detector), {KEY: header.model_dump_json()})


def parsed(stored: str, tensors: Tensors) -> TrainedDetector:
    return _checked(_parsed(_Header.model_validate_json(stored), tensors))


def _tensors(detector: TrainedDetector) -> Tensors:
    """Each array under its part's name and its own, such as `head.centres`."""
    parts = {
        "scaler": detector.scaler,
        "head": detector.head,
        "head.linear": detector.head.linear,
        "category": detector.category_head,
        "language": detector.language_head,
        "follow_up": detector.follow_up_head,
        "last_token": detector.last_token.linear,
        "calibration": detector.calibration,
        "last_token.validation": detector.last_token,
        "last_token.calibration": detector.last_token.calibration,
    }
    return {
        f"{name}.{field}": np.asarray(value, order="C")
        for name, part in parts.items()
        for field, value in vars(part).items()
        if isinstance(value, np.ndarray) or field == "tail"
    }


def _parsed(header: _Header, tensors: Tensors) -> TrainedDetector:

    def arrays(name: str, *fields: str) -> list[np.ndarray]:
        return [tensors[f"{name}.{field}"] for field in fields]

    def linear(name: str) -> Linear:
        return Linear(*arrays(name, "weights", "bias"))

    def calibration(name: str) -> Calibration:
        scores, others, tail = arrays(name, "scores", "out_of_fold_scores", "tail")
        return Calibration(scores, others, float(tail), header.fpr)

    bumps = arrays("head", "projection", "centres", "gammas", "heights")
    return TrainedDetector(
        ModelSpec.from_json(header.model),
        header.frame,
        Scaler(*arrays("scaler", "mean", "scale")),
        KernelHead(linear("head.linear"), *bumps),
        header.categories,
        linear("category"),
        linear("language"),
        linear("follow_up"),
        header.allowance,
        calibration("calibration"),
        header.coverage,
        LastTokenHead(
            header.last_token_layer,
            linear("last_token"),
            calibration("last_token.calibration"),
            tensors.get("last_token.validation.harmful_scores", np.empty(0)),
        ),
        header.data,
    )


def _checked(detector: TrainedDetector) -> TrainedDetector:
    """Score one made-up message, so that arrays which do not fit together fail now."""
    frame, features = detector.frame, detector.scaler.mean[None]
    inputs = detector.scaler(frame, features)
    detector.last_token.linear(frame.last_token(np.ones_like(features), detector.last_token.layer))
    sound = (
        features.shape[1] == frame.taps
        and min(frame.last_layers + frame.mean_layers) >= 0
        and detector.head(inputs).shape == detector.language_head(inputs).shape == (1,)
        and detector.follow_up_head(inputs).shape == (1,)
        and detector.category_head(inputs).shape == (1, len(detector.categories))
        and set(detector.categories) <= set(CATEGORIES)
        and np.isfinite([*detector.head(inputs), *detector.thresholds.values()]).all()
    )
    if not sound:
        raise ValueError("the parts do not fit together")
    return detector
