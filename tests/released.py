"""What 865e2ed stored and scored, on a tiny model and the package's own prompts. Never remake it.

The store has a geometry run, a trained detector, a corrected one, an imported one, and a
ShieldBench run with two candidates. All detectors but the trained one have an own threshold.
"""

import json
import shutil
from pathlib import Path

from explorer import settings
from explorer.models import kernels
from explorer.store.folder import Store

FOLDER = Path(__file__).parent / "fixtures" / "865e2ed"
WRITTEN = json.loads((FOLDER / "written.json").read_text())
MODEL = "tiny-chat"


def released_store(folder, monkeypatch):
    """It becomes the user's store. Its runs name their models by paths relative to `folder`."""
    shutil.unpack_archive(FOLDER / "models.zip", folder)
    shutil.unpack_archive(FOLDER / "store.zip", folder / "store")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("EXPLORER_CACHE", str(folder / "store"))
    monkeypatch.setattr(settings, "EXAMPLE_FOLDER", None)
    # The numbers were written with float32 products, which every processor has.
    monkeypatch.setattr(kernels, "has_bfloat16", lambda: False)
    return Store()
