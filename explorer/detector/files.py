"""A detector's file: format 1 holds an ensemble, and format 2 a trained detector."""

import json
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load

from explorer.detector import trained_file
from explorer.detector.assessing import AnyDetector
from explorer.detector.ensemble import files as ensemble_file
from explorer.detector.trained import TrainedDetector
from explorer.errors import ExplorerError

MAX_MEGABYTES = 500


def to_bytes(detector: AnyDetector) -> bytes:
    if isinstance(detector, TrainedDetector):
        return trained_file.to_bytes(detector)
    return ensemble_file.to_bytes(detector)


def read(path: Path) -> AnyDetector:
    if not path.is_file():
        raise ExplorerError(f"There is no file {path}.")
    try:
        # Anything larger is not a detector, and is perhaps a model's weights.
        small = path.stat().st_size <= MAX_MEGABYTES * 1e6
        return from_bytes(path.read_bytes() if small else b"", str(path))
    except OSError as error:
        raise ExplorerError(f"Cannot read {path}: {error.strerror}.") from error


def from_bytes(content: bytes, name: str) -> AnyDetector:
    try:
        tensors = load(content)
        # safetensors gives the header of a file alone. It follows its own length, in eight bytes.
        header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        stored = header["__metadata__"][ensemble_file.KEY]
        if (format := json.loads(stored)["format"]) > trained_file.FORMAT:
            raise ExplorerError(
                f"{name} has format {format}, and this version reads up to "
                f"{trained_file.FORMAT}. Upgrade harm-explorer to open it."
            )
        # A NaN would compare as below any threshold, and so pass every prompt.
        if not all(np.isfinite(values).all() for values in tensors.values()):
            raise ValueError("an array is not finite")
        if format == ensemble_file.FORMAT:
            return ensemble_file.parsed(stored, tensors)
        return trained_file.parsed(stored, tensors)
    except (SafetensorError, ValueError, KeyError, TypeError, IndexError) as error:
        raise ExplorerError(
            f"{name} is damaged, or is not a detector. `harm-explorer detector export` makes one."
        ) from error
