"""The tables of the detector and its robustness checks."""

DETECTOR_TABLES: dict[str, dict[str, str]] = {}
