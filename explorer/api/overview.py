"""The store as a whole: its runs, its figures and its tables."""

from pathlib import Path
from typing import get_args

import pandas as pd
import plotly.graph_objects as go

from explorer.api.arguments import Model, Names, geometry_run, listed
from explorer.charts.drawing import Format, draw
from explorer.charts.export import Style, captioned
from explorer.errors import ExplorerError
from explorer.geometry.strategies import MAIN_STRATEGY
from explorer.models.protocols import MAIN_PROTOCOL
from explorer.probes import queries
from explorer.report.contents import choose_runs, contents, figures_of
from explorer.store import housekeeping, views
from explorer.store.folder import Store
from explorer.writing import writing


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
        Your own copies of the Plotly figures, by their titles in the app.

    Example:
        >>> explorer.figures(model)["ROC curve"].write_html("roc.html")
    """
    found = geometry_run(model, suite, run)
    probe = queries.probe(found, protocol, strategy, layer)
    return {title: captioned(one) for title, one in figures_of(Store(), found, probe).items()}


def save_figure(
    model: Model,
    title: str,
    to: str | Path,
    *,
    paper: bool = True,
    suite: str | None = None,
    protocol: str = MAIN_PROTOCOL,
    strategy: str = MAIN_STRATEGY,
    layer: int | None = None,
    run: str | None = None,
) -> Path:
    """Write one of `figures` as a file, and give its path. It needs Chrome or Chromium.

    Args:
        model, suite, run, protocol, strategy, layer: As for `figures`.
        title: The figure's.
        to: A `.pdf`, `.svg` or `.png` file.
        paper: One column wide and untitled, or else as on a page.

    Example:
        >>> explorer.save_figure(model, "ROC curve", "roc.pdf").read_bytes()[:4]
        b'%PDF'
    """
    path = Path(to).expanduser()
    if (format := path.suffix[1:].lower()) not in get_args(Format):
        raise ExplorerError(f"{path.name} must end in .pdf, .svg or .png.")
    found = geometry_run(model, suite, run)
    exhibits = figures_of(Store(), found, queries.probe(found, protocol, strategy, layer))
    if title not in exhibits:
        raise ExplorerError(f"No figure is called {title!r}. Choose from {list(exhibits)}.")
    (image,) = draw([exhibits[title]], format, Style(paper=paper))
    with writing(path) as partial:
        partial.write_bytes(image)
    return path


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

    Example:
        >>> best = explorer.sql("SELECT model, max(auroc) FROM metrics GROUP BY model")
    """
    return views.query(Store(), query)
