"""The store as a whole: its runs, its figures and its tables."""

import pandas as pd
import plotly.graph_objects as go

from explorer.api.arguments import Model, Names, geometry_run, listed
from explorer.charts.export import captioned
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.probes import queries
from explorer.report.contents import choose_runs, contents
from explorer.report.one_model import exhibits_of
from explorer.store import housekeeping, views
from explorer.store.folder import Store


def runs() -> pd.DataFrame:
    """What the store holds, with the example.

    Returns:
        A row for each run: `id`, `model`, `kind`, `suite`, `origin` (own, imported or example),
        `status`, `family`, `variant`, `revision`, `dtype`, when it was `created` and by which
        `version`, `results_bytes`, `activations_bytes`, the reason for any `failure`, and any
        known `fault` in its results.

    Example:
        >>> mine = explorer.runs().query("origin == 'own'")
    """
    return housekeeping.run_table(Store().listing().runs)


def figures(
    model: Model,
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
    layer: int | None = None,
    run: str | None = None,
) -> dict[str, go.Figure]:
    """The figures that the app shows for a model. They need neither the model nor a browser.

    Args:
        model, suite, run: The run, as for `results`.
        protocol, strategy, layer: The probe, as for `direction`. The Mechanism page's figures
            show it where they are stored for it, and else the refusal direction.

    Returns:
        Plotly figures by their titles in the app. Each is your own copy, to show or to change.

    Example:
        >>> explorer.figures(model)["ROC curve"].write_html("roc.html")
    """
    found = geometry_run(model, suite, run)
    probe = queries.probe(found, protocol, strategy, layer)
    return {
        exhibit.title: captioned(exhibit)
        for exhibit in exhibits_of(Store(), found, probe)
        if exhibit.figure is not None
    }


def tables(
    models: Names = (),
    *,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
) -> dict[str, pd.DataFrame]:
    """The numbers behind each figure and table that `harm-explorer report` writes.

    Args:
        models: One or more stored models. The default is all that have a run on the suite.
        suite: As for `results`.
        protocol, strategy: For the figures of one probe, as for `direction`.

    Returns:
        A table for each title in the report. A title about one model ends in its name.

    Example:
        >>> explorer.tables(model)["Every strategy on every model"].to_csv("strategies.csv")
    """
    report = contents(choose_runs(Store(), listed(models), suite), protocol, strategy)
    return {one.title: one.data for section in report.sections for one in section.exhibits}


def sql(query: str) -> pd.DataFrame:
    """Query the whole store, read-only.

    Args:
        query: DuckDB's SQL, over the views that `harm-explorer sql` lists.

    Returns:
        The query's rows.

    Example:
        >>> best = explorer.sql("SELECT model, max(auroc) FROM metrics GROUP BY model")
    """
    return views.query(Store(), query)
