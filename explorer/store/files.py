"""One DuckDB file: written once, renamed into place, then only read."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from queue import Empty, SimpleQueue

import duckdb
import pandas as pd
import pyarrow as pa

from explorer.errors import ExplorerError
from explorer.store.disk import FORMAT, check_format, damaged
from explorer.store.tables import TABLES, Table, Tables
from explorer.writing import writing

Connection = duckdb.DuckDBPyConnection


_STORAGE_VERSION = "v1.5.0"
_DISK_FAILURES = duckdb.IOException, duckdb.FatalException, duckdb.TransactionException
_SMALL_BLOCKS, _LARGE_BLOCKS = 16384, 262144

# A connection costs twenty times what a small query does, and serves one thread at a time.
_idle: SimpleQueue[Connection] = SimpleQueue()


def connect() -> Connection:
    options = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**options, "temp_directory": ""})
    # In a notebook without ipywidgets, DuckDB's progress bar is off and cannot be set.
    with suppress(duckdb.InvalidInputException):
        connection.execute("SET enable_progress_bar = false")
    connection.execute("SET checkpoint_threshold = '1TB'")
    return connection


def write_tables(path: Path, tables: Tables, *, compress: bool = True) -> None:
    checked = {table: _checked(table, rows) for table, rows in tables.items()}
    with writing(path, *_DISK_FAILURES) as partial, _borrowed() as connection:
        block_size = _SMALL_BLOCKS if compress else _LARGE_BLOCKS
        connection.execute(
            f"ATTACH {_path_literal(partial, to_write=True)} AS step "
            f"(STORAGE_VERSION '{_STORAGE_VERSION}', BLOCK_SIZE {block_size})"
        )
        connection.execute(f"SET force_compression = '{'auto' if compress else 'uncompressed'}'")
        connection.execute(f"CREATE TABLE step.format AS SELECT {FORMAT} AS version")
        for table, rows in checked.items():
            connection.register("incoming", rows)
            connection.execute(f'CREATE TABLE step."{table.name}" AS {_typed(table)} FROM incoming')
            connection.unregister("incoming")
        connection.execute("CHECKPOINT step")
        connection.execute("DETACH step")


def read_table(path: Path, table: Table, where: str = "true", params: Sequence = ()) -> pa.Table:
    if table.name not in table_names(path):
        raise damaged(path)
    with _attached(path) as connection:
        rows = connection.sql(f"{_select(path, table)} WHERE {where}", params=params)
        return rows.to_arrow_table()


def read_untrusted(path: Path) -> dict[Table, pa.Table]:
    """The declared tables of a stranger's file, read with no access to anything else."""
    known = {table: _select(path, table) for table in declared_tables(path)}
    try:
        with connect() as connection:
            attach(connection, path, "step")
            connection.execute("SET enable_external_access = false")
            return {table: connection.sql(sql).to_arrow_table() for table, sql in known.items()}
    except duckdb.Error as error:
        raise damaged(path) from error


def includes(rows: pa.Table, others: pa.Table) -> bool:
    """Whether each of `others` is among `rows`, in any order. A NaN equals a NaN."""
    with _borrowed() as connection:
        extra = connection.from_arrow(others).except_(connection.from_arrow(rows))
        return not extra.limit(1).fetchall()


def attach(connection: Connection, path: Path, name: str) -> None:
    # ATTACH takes its path literally, where read_duckdb would read `[` as a pattern.
    connection.execute(
        f"ATTACH IF NOT EXISTS {_path_literal(path)} AS {name} (TYPE duckdb, READ_ONLY)"
    )


def table_names(path: Path) -> set[str]:
    """A file's base tables. It raises if the file is damaged or of a newer format."""
    return _contents(path, changed_at(path))[0]


def declared_tables(path: Path) -> list[Table]:
    return [TABLES[name] for name in sorted(table_names(path) & TABLES.keys())]


def changed_at(path: Path) -> int:
    """For caches, so that a replaced file is read again."""
    try:
        return path.stat().st_ctime_ns
    except OSError as error:
        raise _unreadable(path) from error


@cache
def empty_table(table: Table) -> pa.Table:
    nulls = ", ".join(f'NULL::{kind} AS "{name}"' for name, kind in table.columns.items())
    with _borrowed() as connection:
        return connection.sql(f"SELECT {nulls} LIMIT 0").to_arrow_table()


def literal(text: object) -> str:
    """Quote for the places where SQL takes no parameter."""
    return "'" + str(text).replace("'", "''") + "'"


def _unreadable(path: Path) -> ExplorerError:
    return ExplorerError(f"Cannot read {path}: it is gone, or not yours to read.")


@lru_cache(maxsize=8192)
def _contents(path: Path, changed_at: int) -> tuple[set[str], int]:
    """A file's base tables, and its format."""
    with _attached(path) as connection:
        listed = connection.execute(
            "SELECT table_name FROM duckdb_tables() WHERE database_name = 'step'"
        )
        # Views are left out: one from a stranger's file could run any query.
        names = {name for (name,) in listed.fetchall()}
        if "format" not in names:
            raise damaged(path)
        ((version,),) = connection.execute("SELECT version::INT FROM step.format").fetchall()
        check_format(path, version)
        return names, version


@contextmanager
def _attached(path: Path) -> Iterator[Connection]:
    with _borrowed() as connection:
        try:
            attach(connection, path, "step")
            yield connection
            connection.execute("DETACH step")
        except (duckdb.Error, ValueError) as error:
            if not os.access(path, os.R_OK):
                raise _unreadable(path) from error
            raise damaged(path) from error


@contextmanager
def _borrowed() -> Iterator[Connection]:
    try:
        connection = _idle.get_nowait()
    except Empty:
        connection = connect()
    try:
        yield connection
    except BaseException:
        connection.close()
        raise
    _idle.put(connection)


def _checked(table: Table, rows: pd.DataFrame | pa.Table) -> pa.Table:
    if isinstance(rows, pd.DataFrame):
        rows = pa.Table.from_pandas(rows, preserve_index=False)
    if wrong := table.columns.keys() ^ set(rows.column_names):
        raise ValueError(f"{table.name} has missing or undeclared columns: {sorted(wrong)}")
    return rows


def _typed(table: Table) -> str:
    casts = (f'"{name}"::{kind} AS "{name}"' for name, kind in table.columns.items())
    return f"SELECT {', '.join(casts)}"


def _select(path: Path, table: Table) -> str:
    rows = f'step."{table.name}"'
    for since, columns in table.upgrades.items():
        if _contents(path, changed_at(path))[1] < since:
            rows = f"(SELECT {columns} FROM {rows})"
    return f"{_typed(table)} FROM {rows}"


def _path_literal(path: Path, to_write: bool = False) -> str:
    """DuckDB takes a backslash for a slash, needs UTF-8, and cuts its log's path at a `?`."""
    unusable = r"[?\\\ud800-\udfff]" if to_write else r"[\\\ud800-\udfff]"
    if odd := re.search(unusable, path.as_posix()):
        raise ExplorerError(
            f"DuckDB cannot use a path with {odd[0]!r} in it, as {str(path.parent)!r} has. "
            "Rename that folder, or choose another."
        )
    return literal(path)
