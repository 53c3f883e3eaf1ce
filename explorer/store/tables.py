"""A table's declaration. Each feature declares its own, and `docs/store.md` explains them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


@dataclass(frozen=True, eq=False)
class Table:
    """`columns` maps each name to its DuckDB type.

    `group` names the steps that write it, where those are of one group. A `private` table holds
    prompts or responses, and is shared only on request. `view` is SQL that undoes a packed form.
    `upgrades` has, by the format that changed the table, the SQL columns that give it from before.
    """

    name: str
    columns: Mapping[str, str]
    group: str | None = None
    private: bool = False
    view: str | None = None
    upgrades: Mapping[int, str] = field(default_factory=dict)

    def pick(self, rows: "pd.DataFrame") -> "pd.DataFrame":
        """This table's columns, from rows that are meant to have others too."""
        return rows[list(self.columns)]


Tables = Mapping[Table, "pd.DataFrame | pa.Table"]
TABLES: dict[str, Table] = {}


def declare(name: str, columns: Mapping[str, str], **options: Any) -> Table:
    """A table of results, which exports, imports and SQL know. `options` are a `Table`'s."""
    if name in TABLES:
        raise ValueError(f"{name} is declared twice")
    return TABLES.setdefault(name, Table(name, columns, **options))
