"""The whole store as SQL views: each table, over all runs, with the run's own columns first."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import duckdb
import pandas as pd
import pyarrow as pa

from explorer.errors import ExplorerError
from explorer.models.protocols import PROTOCOLS
from explorer.prompts.classes import Classes
from explorer.store import files
from explorer.store.activations import Activations
from explorer.store.folder import Store
from explorer.store.housekeeping import run_table
from explorer.store.runs import Run
from explorer.store.tables import TABLES

_RUN_COLUMNS = ("run", "model", "suite")
_NO_ACTIVATIONS = "SELECT '', '', 0, '', []::FLOAT[] WHERE false"


def query(store: Store, sql: str) -> pd.DataFrame:
    """Run a query that can read the views and nothing else. Damaged runs are left out."""
    listing = store.listing()
    # Only the tables that the query names are loaded, with those that their views name.
    named = set(re.findall(r"\w+", sql.lower()))
    named |= {word for name in named & TABLES.keys() for word in re.findall(r"\w+", _view(name))}
    wanted = [table for table in TABLES.values() if table.name in named]
    # Rows join on the id, which an unfinished run can share with an import or the example.
    runs = {run.id: run for run in (*listing.runs, *store.runs())}
    stored = {
        table: [_labelled(files.empty_table(table), ("", "", ""))] for table in TABLES.values()
    }
    for run in runs.values():
        with _skipping(run):
            for table, rows in [(table, run.read_arrow(table)) for table in wanted]:
                named_rows = _with_class_names(rows, run.classes)
                stored[table].append(_labelled(named_rows, (run.id, run.model.name, run.suite)))
    with files.connect() as connection:
        connection.execute("CREATE SCHEMA stored")
        connection.from_df(run_table(listing.runs)).create("runs")
        for table, parts in stored.items():
            connection.from_arrow(pa.concat_tables(parts)).create(f"stored.{table.name}")
        for name in TABLES:
            connection.execute(f"CREATE VIEW {name} AS {_view(name)}")
        _add_activations(connection, listing.runs if "activations" in named else [])
        connection.execute("SET enable_external_access = false; SET lock_configuration = true")
        try:
            found = connection.sql(sql)
            return pd.DataFrame() if found is None else _frame(found)
        except duckdb.Error as error:
            raise ExplorerError(" ".join(str(error).partition("\n\n")[0].split())) from error


def _frame(found: duckdb.DuckDBPyRelation) -> pd.DataFrame:
    """Sums and `count_if` give 128-bit integers, which DuckDB would hand over as floats."""
    rows = found.df()
    wide = [name for name, kind in zip(rows, found.types, strict=True) if kind.id == "hugeint"]
    return rows.astype({name: "Int64" for name in wide if rows[name].abs().max() < 2**53})


def _view(name: str) -> str:
    return TABLES[name].view or f"FROM stored.{name}"


@contextmanager
def _skipping(run: Run) -> Iterator[None]:
    try:
        yield
    except ExplorerError as error:
        logging.getLogger(__name__).warning("The run %s is left out: %s", run.id, error)


def _with_class_names(rows: pa.Table, classes: Classes) -> pa.Table:
    if not classes.are_own or "label" not in rows.column_names:
        return rows
    labels = pa.array(map(classes.name, rows["label"].to_pylist()), rows["label"].type)
    return rows.set_column(rows.column_names.index("label"), "label", labels)


def _labelled(rows: pa.Table, values: tuple[str, ...]) -> pa.Table:
    for place, (name, value) in enumerate(zip(_RUN_COLUMNS, values, strict=True)):
        rows = rows.add_column(place, name, pa.repeat(value, len(rows)))
    return rows


def _add_activations(connection: files.Connection, runs: list[Run]) -> None:
    """Activations are too large to load, so their view reads the shards in place."""
    selects = [_NO_ACTIVATIONS]
    for run in {run.model.key: run for run in runs if run.origin == "own"}.values():
        with _skipping(run):
            for protocol in PROTOCOLS:
                for shard in Activations.of(run).shards(protocol):
                    name, model = f"shard_{shard.stem}", files.literal(run.model.name)
                    files.attach(connection, shard, name)
                    selects.append(
                        f"SELECT {model}, '{protocol}', layer, digest, vector "
                        f'FROM {name}."{protocol}" JOIN {name}.slots USING (slot)'
                    )
    union = " UNION ALL ".join(selects)
    connection.execute(
        f"CREATE VIEW activations (model, protocol, layer, digest, vector) AS {union}"
    )
