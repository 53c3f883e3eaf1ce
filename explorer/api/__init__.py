"""The Python API: what the commands do, with pandas tables for results."""

from typing import Any

import explorer.features


def __getattr__(name: str) -> Any:
    """So that `from explorer.api import score` works as `from explorer import score` does."""
    if name not in explorer.__all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(explorer, name)
