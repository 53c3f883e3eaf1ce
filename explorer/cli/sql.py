from typing import Annotated

import typer

from explorer.cli.common import AsJson, show
from explorer.store import views
from explorer.store.folder import Store

_LIST_VIEWS = """
    SELECT table_name AS view, string_agg(column_name, ', ' ORDER BY ordinal_position) AS columns
    FROM information_schema.columns WHERE table_schema = 'main' GROUP BY ALL ORDER BY ALL"""


def sql(
    query: Annotated[str | None, typer.Argument(help="Leave it out to list the views.")] = None,
    as_json: AsJson = False,
) -> None:
    """Query the whole store, read-only, in DuckDB's SQL."""
    show(views.query(Store(), query or _LIST_VIEWS), as_json)
