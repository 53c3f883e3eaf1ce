"""Where things are, in a checkout and when installed."""

import os
from pathlib import Path

import platformdirs

_PACKAGE = Path(__file__).resolve().parent
_INSTALLED = (_PACKAGE / "_app").is_dir()

APP_FOLDER = _PACKAGE / "_app" if _INSTALLED else _PACKAGE.parent
EXAMPLE_FOLDER = APP_FOLDER / "cache" / "example"
# Set in the process of a job that the app started, to the job's folder.
JOB_VARIABLE = "EXPLORER_JOB"
DEFAULT_MODEL = "Qwen/Qwen2.5-0.5B-Instruct"


def cache_folder() -> Path:
    """The writable store."""
    default = platformdirs.user_data_path("harm-explorer") if _INSTALLED else APP_FOLDER / "cache"
    return _folder_from("EXPLORER_CACHE") or default


def data_folder() -> Path | None:
    """A folder of benchmark files that stands in for downloads."""
    return _folder_from("EXPLORER_DATA")


def read_only() -> bool:
    """Whether this is a hosted app, which starts no jobs and takes no uploads."""
    return os.environ.get("EXPLORER_READ_ONLY", "").lower() not in ("", "0", "false", "no")


def _folder_from(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().resolve() if value else None
