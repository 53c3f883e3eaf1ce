"""ShieldBench."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import pandas as pd

from explorer.api.arguments import Model
from explorer.shield import results as shield_scores
from explorer.shield.edits import EDITS
from explorer.shield.queries import SHIELD
from explorer.shield.settings import load_settings
from explorer.store.folder import Store


def shield_run(
    model: Model,
    *,
    preset: str | None = None,
    edits: Sequence[str] = tuple(EDITS),
    config: str | Path | None = None,
) -> str:
    """Run ShieldBench, and give the run's id. `runs()` shows any edit's failure."""
    from explorer.shield import running as shield_workflow

    settings = load_settings(preset, Path(config) if config else None)
    options = shield_workflow.Options([edits] if isinstance(edits, str) else edits)
    return shield_workflow.run_shield(Store(), [str(model)], settings, options)[0].id


def shield_results(
    model: Model,
    *,
    preset: str | None = None,
    arm: Literal["adversarial", "benign"] = "adversarial",
) -> pd.DataFrame:
    """Each edit's scores. The unedited control is the edit `none`."""
    return shield_scores.results(Store().find(SHIELD, str(model), preset), arm)
