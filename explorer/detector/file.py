"""A detector as one safetensors file: arrays, and JSON in its header."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, save

from explorer.detector.fitted import Arrays, Fitted
from explorer.detector.older.ensemble import Ensemble
from explorer.detector.older.moderator import Moderator
from explorer.detector.token_detector import TokenDetector
from explorer.errors import ExplorerError
from explorer.writing import writing

MAX_MEGABYTES = 500
_HEADER, _CHECKSUM = "harm_explorer_detector", "sha256"
_FORMATS: dict[int, type[Fitted]] = {
    kind.FORMAT: kind for kind in (Ensemble, Moderator, TokenDetector)
}


def to_bytes(detector: Fitted) -> bytes:
    header, arrays = detector.stored()
    arrays = {name: np.asarray(values, order="C") for name, values in arrays.items()}
    header = {"format": detector.FORMAT} | header
    return save(arrays, {_HEADER: json.dumps(header | {_CHECKSUM: _checksum(header, arrays)})})


def write(detector: Fitted, path: Path) -> None:
    if path.exists():
        raise ExplorerError(f"{path} exists. Choose another name, or delete it first.")
    with writing(path) as partial:
        partial.write_bytes(to_bytes(detector))


def read(path: Path) -> Fitted:
    if not path.is_file():
        raise ExplorerError(f"There is no file {path}.")
    try:
        # Anything larger is not a detector, and is perhaps a model's weights.
        small = path.stat().st_size <= MAX_MEGABYTES * 1e6
        return from_bytes(path.read_bytes() if small else b"", str(path))
    except OSError as error:
        raise ExplorerError(f"Cannot read {path}: {error.strerror}.") from error


def from_bytes(content: bytes, name: str) -> Fitted:
    try:
        arrays = load(content)
        # safetensors gives the header of a file alone. It follows its own length, in eight bytes.
        outer = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
        header = json.loads(outer["__metadata__"][_HEADER])
        if (format := header["format"]) > TokenDetector.FORMAT:
            raise ExplorerError(
                f"{name} has format {format}, and this version reads up to "
                f"{TokenDetector.FORMAT}. Upgrade harm-explorer to open it."
            )
        checksum = header.pop(_CHECKSUM, None)
        if (checksum or format == TokenDetector.FORMAT) and checksum != _checksum(header, arrays):
            raise ValueError("the checksum differs")
        # A NaN would compare as below any threshold, and so pass every prompt.
        if not all(np.isfinite(values).all() for values in arrays.values()):
            raise ValueError("an array is not finite")
        return _FORMATS[format].parsed(header, arrays)
    except (SafetensorError, ValueError, KeyError, TypeError, IndexError) as error:
        raise ExplorerError(
            f"{name} is damaged, or is not a detector. `harm-explorer detector export` makes one."
        ) from error


def _checksum(header: dict[str, Any], arrays: Arrays) -> str:
    """Of the header and the arrays. It catches damage, and is no signature."""
    layout = {name: (one.shape, one.dtype.str) for name, one in arrays.items()}
    digest = hashlib.sha256(json.dumps([header, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
