"""How much memory an edit's steps need, so that a run that cannot fit is refused at once."""

from collections.abc import Iterable

import psutil
import torch

from explorer.errors import ExplorerError
from explorer.models.devices import device
from explorer.shield.edits import Edit
from explorer.shield.edits.own_deltas import is_rounded
from explorer.store.naming import bytes_title
from explorer.store.runs import Run

_FLOAT32 = 4
# Python and its libraries, and the least that generation's cache takes.
_FIXED_BYTES = 1.2e9
_ACTIVATIONS_A_WEIGHT = 0.6


def needed_bytes(run: Run, edit: Edit | None) -> float:
    """An estimate of the peak. `None` is the unedited control."""
    size = getattr(torch, run.model.dtype).itemsize
    if edit is None:
        extra = 0
    elif edit.model:
        extra = size + _FLOAT32 * is_rounded(edit.model)
    elif edit.version:
        extra = size + _FLOAT32  # the function's copy, and a delta that may be dense
    elif edit.negation:
        extra = 4 * _FLOAT32 + 1  # weights, gradients, Adam's two moments, and a mask
    else:
        extra = size if size == _FLOAT32 else 0  # merged into a copy, or left unmerged
    return _FIXED_BYTES + run.shape.parameters * (size * (1 + _ACTIVATIONS_A_WEIGHT) + extra)


def available_bytes() -> float:
    """What is free, with what this process already holds."""
    if device() == "cuda":
        cards = range(torch.cuda.device_count())
        return sum(torch.cuda.mem_get_info(i)[0] + torch.cuda.memory_reserved(i) for i in cards)
    return psutil.virtual_memory().available + psutil.Process().memory_info().rss


def require_room(run: Run, edits: Iterable[Edit]) -> None:
    available = available_bytes()
    too_large = [edit for edit in edits if needed_bytes(run, edit) > available]
    if needed_bytes(run, None) > available:
        what, need, advice = "ShieldBench", needed_bytes(run, None), "Choose a smaller model"
    elif too_large:
        what = " and ".join(f"{edit.title} ({edit.name})" for edit in too_large)
        need, advice = max(needed_bytes(run, e) for e in too_large), "Choose the other edits"
    else:
        return
    lighter = ", or bfloat16 as the dtype" if run.model.dtype == "float32" else ""
    raise ExplorerError(
        f"{what} would need about {bytes_title(need)} of memory on {run.model.short_name}, and "
        f"{bytes_title(available)} is free. {advice}{lighter}."
    )
