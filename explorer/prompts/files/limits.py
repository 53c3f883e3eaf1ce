"""How large a user's file may be."""

from explorer.errors import ExplorerError

# Of a file that is read whole.
MAX_MEGABYTES, MAX_UNPACKED_MEGABYTES, MAX_ROWS, MAX_LINES = 50, 200, 250_000, 2_000_000
# Of any file.
MAX_COLUMNS, MAX_LINE_CHARACTERS = 200, 50_000_000


def require_within(amount: float, limit: int, unit: str) -> None:
    if amount > limit:
        raise ExplorerError(f"it is over the limit of {limit:,} {unit}. Split it into parts.")
