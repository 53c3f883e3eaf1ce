"""The tables of the detector and its robustness checks."""

DETECTOR_TABLES: dict[str, dict[str, str]] = {
    "detector_members": {
        "protocol": "VARCHAR",
        "layer": "INTEGER",
        "weight": "DOUBLE",
        "offset": "DOUBLE",
        "vector": "FLOAT[]",
        "benign_band": "FLOAT[]",
        "harmful_band": "FLOAT[]",
        "showcase": "FLOAT[]",
    },
    "detector_calibration": {
        "detector": "VARCHAR",
        "file": "VARCHAR",
        "longest": "INTEGER",
        "fpr": "DOUBLE",
        "tail": "DOUBLE",
        "scores": "FLOAT[]",
        "spare": "FLOAT[]",
    },
    "robustness": {
        "detector": "VARCHAR",
        "kind": "VARCHAR",
        "condition": "VARCHAR",
        "positions": "INTEGER[]",
        "scores": "FLOAT[]",
        "windows": "INTEGER[]",
    },
}
