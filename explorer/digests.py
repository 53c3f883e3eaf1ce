"""Short, stable names for things, made from what they hold."""

import hashlib
import json
from pathlib import Path


def key_of(*parts: object) -> str:
    """A digest of any JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
