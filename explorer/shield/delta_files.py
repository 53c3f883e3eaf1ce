"""A low-rank delta as a safetensors file: `MODULE.left @ MODULE.right` is added to a weight."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from explorer.errors import ExplorerError
from explorer.shield.weights import Delta, Update


def delta_bytes(delta: Delta, scale: float, provenance: dict[str, Any]) -> bytes:
    """The scale is multiplied in, so the file applies at 1."""
    tensors = {}
    for name, update in delta.items():
        assert update.right is not None, "only negations are dense, and they are never saved"
        tensors[f"{name}.left"] = (scale * update.left).contiguous()
        tensors[f"{name}.right"] = update.right.contiguous()
    return save(tensors, {"format": "pt", "provenance": json.dumps(provenance)})


def read_delta(path: str | Path) -> tuple[Delta, dict[str, Any]]:
    """A delta for `weights.applied`, and its provenance."""
    try:
        with safe_open(path, "pt") as file:
            names = sorted({key.rpartition(".")[0] for key in file.keys()})  # noqa: SIM118
            delta = {
                name: Update(file.get_tensor(f"{name}.left"), file.get_tensor(f"{name}.right"))
                for name in names
            }
            return delta, json.loads((file.metadata() or {})["provenance"])
    except (OSError, SafetensorError, KeyError, ValueError) as error:
        raise ExplorerError(f"{path} is not a delta. Give what `shield export` wrote.") from error
