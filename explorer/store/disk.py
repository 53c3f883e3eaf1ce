"""The format of the store's files, and the refusal of one that cannot be read."""

from pathlib import Path

from explorer.errors import ExplorerError

FORMAT = 3


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise ExplorerError(
            f"{path} has format {version}, and this version reads up to {FORMAT}. "
            "Upgrade harm-explorer to open it."
        )


def damaged(path: Path) -> ExplorerError:
    return ExplorerError(
        f"{path} is damaged, and was left as it is. Move it away, then compute or import it again."
    )
