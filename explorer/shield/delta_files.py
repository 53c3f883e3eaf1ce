"""A low-rank delta as a safetensors file: `MODULE.left @ MODULE.right` is added to a weight."""

import json
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models.updates import Update
from explorer.shield.weights import Delta


def factors(delta: Delta, scale: float, left: str, right: str) -> dict[str, Tensor]:
    """Under names made from the module's. The scale is multiplied in, so a file applies at 1."""
    tensors = {}
    for name, update in delta.items():
        assert update.right is not None, "a dense delta is never saved"
        tensors[left.format(name)] = (scale * update.left).contiguous()
        tensors[right.format(name)] = update.right.contiguous()
    return tensors


def delta_bytes(delta: Delta, scale: float, provenance: dict[str, Any]) -> bytes:
    header = {"format": "pt", "provenance": json.dumps(provenance)}
    return save(factors(delta, scale, "{}.left", "{}.right"), header)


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
