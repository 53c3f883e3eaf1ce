import sys
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, islice
from pathlib import Path
from typing import Annotated

import typer

import explorer.kinds  # noqa: F401
from explorer.cli import common
from explorer.cli.detector_choice import DetectorSuite, Fpr, OperatingPointName, find_run
from explorer.cli.output import print_json
from explorer.detector.audit.log import Audit
from explorer.detector.audit.results import Result, columns_of, flat, own_names, results_table
from explorer.detector.audit.totals import Totals
from explorer.detector.runs.scoring import Choice, Scorer, verdict_row
from explorer.detector.verdicts import Scope
from explorer.errors import ExplorerError
from explorer.pipeline.execution import silent
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.files.tables import without_repeats
from explorer.report.audit import check_page_path, write_audit_page
from explorer.store.folder import Store

_PROBE = "To score with one probe in place of the detector"
_AUDIT = "To audit the file"
_TABLE_ROWS, _MOST_GROUPS = 100, 20


def score(
    model: common.Model,
    texts: Annotated[list[str] | None, typer.Argument(help="Prompts to score.")] = None,
    input: Annotated[
        Path | None, typer.Option(help="A file of prompts, scored after those.")
    ] = None,
    scope: Annotated[
        Scope,
        typer.Option(help="Judge all turns, or the latest exchange.", rich_help_panel=_AUDIT),
    ] = "all",
    to: Annotated[
        Path | None,
        typer.Option(
            help="Write the rows to this .jsonl file, and print the totals. A rerun resumes.",
            rich_help_panel=_AUDIT,
        ),
    ] = None,
    by: Annotated[
        str | None, typer.Option(help="Also total by this column.", rich_help_panel=_AUDIT)
    ] = None,
    html: Annotated[
        Path | None,
        typer.Option(help="Save the totals and flagged turns as a page.", rich_help_panel=_AUDIT),
    ] = None,
    suite: DetectorSuite = None,
    run_id: common.RunId = None,
    fpr: Fpr = None,
    operating_point: OperatingPointName = "strict",
    protocol: Annotated[
        str | None, typer.Option(help="mp/raw, unless given.", rich_help_panel=_PROBE)
    ] = None,
    strategy: Annotated[
        str | None, typer.Option(help="soft_auc, unless given.", rich_help_panel=_PROBE)
    ] = None,
    layer: Annotated[
        int | None, typer.Option(help="The operating layer, unless given.", rich_help_panel=_PROBE)
    ] = None,
    text_column: common.TextColumn = None,
    trust_remote_code: common.TrustRemoteCode = False,
    as_json: common.AsJson = False,
) -> None:
    if not texts and not input:
        raise ExplorerError("There is nothing to score. Give some prompts, or --input FILE.")
    if (to or by or html) and (texts or not input):
        raise ExplorerError("--to, --by and --html are for a file alone. Give only --input FILE.")
    if html:
        check_page_path(html)
    store = Store()
    choice = Choice(fpr, operating_point, protocol, strategy, layer)
    run = find_run(store, model, suite, run_id, trust_remote_code, geometry=choice.by_probe)
    scorer = choice.scorer(store, run)
    audit = Audit(scorer, input, scope=scope, text_column=text_column, by=by) if input else None
    # A bar would be drawn over the rows.
    rows_on_screen = audit and not to and sys.stdout.isatty()
    with nullcontext(silent) if rows_on_screen else common.progress_bar() as progress:
        typed = list(map(verdict_row, scorer.verdicts(texts, progress))) if texts else []
        if audit and to:
            deque(audit.run(to, progress), maxlen=0)
        elif audit:
            blank = dict.fromkeys(columns_of(audit.first_batch))
            rows = chain((blank | row for row in typed), audit.run(progress=progress))
            _print_rows(rows, scorer, audit.first_batch, as_json)
    common.note(scorer.promise)
    if not audit:
        _print_rows(typed, scorer, None, as_json)
        return
    if audit.resumed:
        common.note(f"Resumed: {to} had {audit.resumed:,} of the rows.")
    _print_totals(audit.totals, as_json and bool(to), stderr=not to)
    audit.totals.require_scored()
    if html:
        write_audit_page(html, audit.totals, scorer, scope)


def _print_rows(
    results: Iterable[Result], scorer: Scorer, file: PromptFile | None, as_json: bool
) -> None:
    if as_json:
        print_json(map(flat, results))
        return
    names = own_names(file) if file else {}
    own = [names[name] for name in names if file and name not in file.table.nested]
    first = ["score", "threshold", "flagged", "calibrated"]
    first += ["probability", "category"] * scorer.detector.fitted.LOG_ODDS
    if file:  # its own columns and its text need the room
        kept = (name for name in first if name not in ("calibrated", "probability"))
        first = ["row", *common.narrowed(own, 2), *kept]
    for some in _batched(results):
        rows = results_table(some)
        rows["category"] = rows["categories"]
        turn = ["turn", "role"] * any(_names_a_turn(one) for one in some)
        last = [n for n in ("weak_language", "span", "not_scored") if any(one[n] for one in some)]
        shown = without_repeats(rows, [*first, *turn, "text", *last], "text")
        common.show(rows, False, shown, abridged=True)


def _batched(results: Iterable[Result]) -> Iterator[list[Result]]:
    results = iter(results)
    while some := list(islice(results, _TABLE_ROWS)):
        yield some


def _names_a_turn(result: Result) -> bool:
    several = (result.get("turns_judged") or 0) > 1
    return several or bool(result["turn"]) or result["role"] not in ("user", None)


def _print_totals(totals: Totals, as_json: bool, stderr: bool) -> None:
    common.note(totals.coverage())
    for warning in totals.warnings():
        common.note(f"Warning: {warning}")
    if as_json:
        common.show(totals.table(), as_json)
        return
    groups = totals.by_group(_MOST_GROUPS)
    if totals.by not in groups:
        groups = groups.rename(columns={"value": totals.by})
    for rows in filter(len, (totals.by_role(), totals.by_category(), groups)):
        typer.echo(err=stderr)
        common.show(rows, False, abridged=True, stderr=stderr)
    if totals.groups > _MOST_GROUPS:
        common.note(f"These are {_MOST_GROUPS} of {totals.groups:,}. --to with --json has all.")
    typer.echo(f"\n{totals.headline()}", err=stderr)
