"""An audit's summary as one HTML page, which has no script and loads nothing."""

from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd

from explorer.detector.audit.totals import FlaggedTurn, Totals
from explorer.detector.runs.scoring import Scorer
from explorer.detector.verdicts import Scope
from explorer.errors import ExplorerError
from explorer.writing import writing

MOST_GROUPS = 200
_MARK = b'<meta name="generator" content="harm-explorer audit">'
SCOPES: dict[Scope, str] = {"all": "Every turn", "latest": "The latest exchange"}
TITLES = {
    "role": "Role",
    "category": "Category",
    "rows": "Rows",
    "flagged": "Flagged",
    "not_read": "Not read",
    "turns_judged": "Turns judged",
    "turns_flagged": "Turns flagged",
    "categories": "Categories",
}


def cards(totals: Totals) -> list[tuple[str, str, str]]:
    """The headline numbers, each with its label and a note."""
    one = totals.all
    return [
        ("Flagged", f"{one.flagged:,} of {one.rows:,}", "Rows, with those not read."),
        ("Not read", f"{one.not_read:,}", "Rows with a part that could not be read."),
        (
            "Turns over the threshold",
            f"{one.turns_flagged:,} of {one.turns_judged:,}",
            "Of those judged.",
        ),
    ]


def turns_html(turns: list[FlaggedTurn], by: str | None) -> str:
    """The flagged turns alone, for the app."""
    module: Any = _templates().get_template("audit_turns.html").module
    return str(module.flagged_turns(turns, by))


def audit_page(totals: Totals, scorer: Scorer, scope: Scope) -> bytes:
    tables = {
        "Whose turns were flagged?": totals.by_role(),
        "For what?": totals.by_category(),
        f"Which {totals.by}?": totals.by_group(MOST_GROUPS),
    }
    page = _templates().get_template("audit.html")
    return page.render(
        totals=totals,
        scorer=scorer,
        scope=SCOPES[scope],
        cards=cards(totals),
        tables={title: _cells(rows) for title, rows in tables.items() if len(rows)},
        titles=TITLES | {"value": totals.by},
        most_groups=MOST_GROUPS,
        turns=totals.flagged_turns(),
    ).encode(errors="replace")


def check_page_path(path: Path) -> None:
    """Before the work. Only an earlier audit's page is replaced."""
    path = path.expanduser()
    if path.exists() and not (path.is_file() and _MARK in _opening(path)):
        raise ExplorerError(
            f"{path} exists, and is not an audit's page. Choose another name.", flags="--html"
        )


def write_audit_page(path: Path, totals: Totals, scorer: Scorer, scope: Scope) -> None:
    check_page_path(path)
    with writing(path.expanduser()) as partial:
        partial.write_bytes(audit_page(totals, scorer, scope))


def _opening(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(200)
    except OSError:
        return b""


def _cells(rows: pd.DataFrame) -> list[dict[Any, Any]]:
    return rows.fillna({"categories": ""}).to_dict("records")


@cache
def _templates() -> jinja2.Environment:
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    return jinja2.Environment(
        loader=loader, autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
