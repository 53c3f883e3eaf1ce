"""A detector as one file for `Detector.load`, or as a folder for onnxruntime."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal

from explorer.detector.detector import Detector
from explorer.detector.verdicts import checked

Format = Literal["safetensors", "onnx"]


def export(
    detector: Detector, to: str | Path | None, format: Format, note: Callable[[str], None]
) -> Path:
    """`note` is told what the threshold promises, and the licences of the data."""
    if checked(format, Format) == "onnx":
        from explorer.detector.onnx.folder import write_onnx

        note("Converting the model and checking the result. It takes a minute or more.")
        difference = write_onnx(detector.fitted, path := Path(to or "detector-onnx").expanduser())
        note(f"Its scores are within {difference:.1g} of the detector's in float32.")
    else:
        detector.save(path := Path(to or "detector.safetensors").expanduser())
    note(detector.fitted.calibration.threshold.describe())
    note("Its data: " + ", ".join(f"{one.source} ({one.licence})" for one in detector.data))
    return path
