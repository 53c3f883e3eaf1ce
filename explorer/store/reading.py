"""A table's rows from several files, kept while those files stay the same."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from explorer.store import files
from explorer.store.summary import size_of
from explorer.store.tables import Table

_SMALL_BYTES = 2 * 2**20


def read_frame(paths: Sequence[Path], table: Table, equals: Mapping[str, object]) -> pd.DataFrame:
    return _read_frame(_holding(paths, table), table, *equals.items()).copy(deep=False)


def read_arrow(paths: Sequence[Path], table: Table) -> pa.Table:
    return _read(_holding(paths, table), table)


def _holding(paths: Sequence[Path], table: Table) -> tuple[tuple[Path, int], ...]:
    held = (path for path in paths if table.name in files.table_names(path))
    return tuple((path, files.changed_at(path)) for path in held)


@lru_cache(maxsize=512)
def _read_frame(held: tuple, table: Table, *equals: tuple[str, object]) -> pd.DataFrame:
    return _read(held, table, *equals).to_pandas()


def _read(held: tuple, table: Table, *equals: tuple[str, object]) -> pa.Table:
    wanted = {name: one.item() if isinstance(one, np.generic) else one for name, one in equals}
    parts = [_rows(path, changed_at, table, wanted) for path, changed_at in held]
    return pa.concat_tables(parts or [files.empty_table(table)])


def _rows(path: Path, changed_at: int, table: Table, wanted: dict[str, object]) -> pa.Table:
    if (rows := _whole_if_small(path, changed_at, table)) is None:
        where = " AND ".join(f'"{name}" IS NOT DISTINCT FROM ?' for name in wanted) or "true"
        return files.read_table(path, table, where, list(wanted.values()))
    for name, value in wanted.items():
        rows = rows.filter(rows[name].is_null() if value is None else pc.equal(rows[name], value))
    return rows


@lru_cache(maxsize=256)
def _whole_if_small(path: Path, changed_at: int, table: Table) -> pa.Table | None:
    """Opening a file costs far more than picking rows from a table that is already read."""
    return files.read_table(path, table) if size_of([path]) <= _SMALL_BYTES else None
