"""Arguments that several functions take."""

import logging
from collections.abc import Sequence
from pathlib import Path

from explorer.probes.kind import GEOMETRY
from explorer.store.folder import Store
from explorer.store.runs import Run

LOG = logging.getLogger("explorer.api")
Model = str | Path
Names = str | Path | Sequence[str | Path]


def listed(names: Names) -> list[str]:
    return [str(names)] if isinstance(names, str | Path) else [*map(str, names)]


def geometry_run(
    model: Model, suite: str | Path | None, run: str | None, trust_remote_code: bool = False
) -> Run:
    found = Store().find(GEOMETRY, str(model), str(suite) if suite else None, run)
    return found.trusting(trust_remote_code)
