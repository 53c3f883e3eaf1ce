"""What both older formats ask of a file, and of a text."""

import math
from collections.abc import Iterable

import numpy as np

from explorer.detector.calibration import Calibration


def require_intact(calibration: Calibration, written: float, arrays: Iterable[np.ndarray]) -> None:
    """These files may have no checksum, but plain damage shows in the threshold or as zeros.

    A copy that was cut short ends in zeros, so `arrays` include the file's last values.
    """
    threshold = calibration.threshold
    same = math.isclose(threshold.value, written, abs_tol=1e-5)
    # An uncalibrated threshold may have been written below the highest calibration score.
    if not (same or (not threshold.calibrated and threshold.value > written)):
        raise ValueError("the threshold differs")
    if any(values.size > 1 and not values.any() for values in arrays):
        raise ValueError("an array is all zeros")


def is_latin(text: str) -> bool:
    """Whether nine letters in ten are unaccented Latin ones."""
    letters = [character for character in text if character.isalpha()]
    return sum(map(str.isascii, letters)) >= 0.9 * len(letters)
