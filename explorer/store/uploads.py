"""Files that users send through the app, kept so that a job can read them."""

import hashlib
import re
from pathlib import Path, PurePosixPath

from explorer import settings
from explorer.errors import ExplorerError
from explorer.store import disk
from explorer.store.folder import Store

_LONGEST_STEM = 50


def keep(store: Store, name: str, content: bytes) -> Path:
    """Each content has a folder, so the file keeps its name and replaces no other."""
    if settings.read_only():
        raise ExplorerError("This app is read-only, so it takes no uploads.")
    given = PurePosixPath(re.sub(r"[^\w ./()-]", "_", name.replace("\\", "/")))
    stem = given.stem.strip(". -")[:_LONGEST_STEM] or "prompts"
    folder = store.root / "uploads" / hashlib.sha256(content).hexdigest()[:16]
    path = folder / f"{stem}{given.suffix[:10]}"
    with store.lock("uploads"):
        if not path.exists():
            with disk.writing(path) as partial:
                partial.write_bytes(content)
    return path
