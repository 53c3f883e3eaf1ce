"""A folder of immutable DuckDB files, and typed queries over them.

Listing runs needs neither DuckDB nor pandas, so what reads tables loads on first use.
"""

from typing import TYPE_CHECKING

from explorer.lazy import on_first_use

if TYPE_CHECKING:
    from explorer.store.reading import read_arrow as read_arrow
    from explorer.store.reading import read_frame as read_frame

__getattr__ = on_first_use(__name__, dict.fromkeys(("read_arrow", "read_frame"), "reading"))
