"""Scoring with a model's detector, measuring it, and training one."""

import logging
from collections import deque
from collections.abc import Iterable
from pathlib import Path
from typing import Literal

import pandas as pd

from explorer.api.arguments import Model, Names, listed
from explorer.detector.audit.log import Audit
from explorer.detector.audit.results import results_of, results_table
from explorer.detector.detector import Prompt
from explorer.detector.evaluation import evaluate as evaluating
from explorer.detector.runs import catalogue
from explorer.detector.runs.scoring import Choice, verdict_table
from explorer.detector.verdicts import OperatingPoint, Scope, checked
from explorer.errors import ExplorerError
from explorer.pipeline.options import RunOptions
from explorer.prompts.files.columns import Columns
from explorer.prompts.files.prompt_files import prompt_list, read_prompt_file
from explorer.report.audit import check_page_path, write_audit_page
from explorer.store.folder import Store
from explorer.store.runs import Run

_LOG = logging.getLogger("explorer.api")


def score(
    model: Model,
    texts: str | Iterable[Prompt] | Path,
    *,
    suite: str | None = None,
    fpr: float | None = None,
    operating_point: OperatingPoint = "strict",
    scope: Scope | None = None,
    errors: Literal["raise", "report"] = "raise",
    text_column: str | None = None,
    protocol: str | None = None,
    strategy: str | None = None,
    layer: int | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """The stored detector's verdicts. The logger `explorer.api` names the detector, at INFO.

    Args:
        model: A stored model: its Hub id or folder, or the last part of either.
        texts: A prompt; several prompts or lists of messages; or the `Path` of a file of them.
        suite: Use the ensemble of the run on this suite, in place of the model's detector.
        run: Use the detector of the run with this id.
        fpr: The false-alarm rate to hold, such as 0.01.
        operating_point: `"strict"` holds that rate. `"balanced"` flags from a probability of 0.5.
        scope: Which turns of a conversation decide: `"all"`, or the `"latest"` exchange. It is all
            for a file, which is a log, and otherwise the latest.
        errors: What one of several prompts does if it cannot be scored, being empty for example.
            `"raise"` raises. `"report"` gives it a flagged row with no score. A single string
            always raises. A file is reported on, and raises only if no row can be scored.
        text_column: The file's column of prompts, where a guess would be wrong.
        protocol, strategy, layer: Any of these scores with that probe, as for `direction`, in
            place of the detector. A probe's threshold is not calibrated.
        trust_remote_code: Whether the model may run code of its own.

    Returns:
        A row for each prompt, in order: `text` (the judged turn that scores highest, with its
        `turn` and `role`), `score`, `threshold`, `flagged`, whether the threshold is `calibrated`,
        the `probability` of harm, and its `categories`, of which `category` is the first. A long
        text's highest-scoring `span` runs from `start` to `stop`, and `passages` has the places of
        all parts over the threshold. `not_scored` names what could not be read, and such a row is
        flagged. `weak_language` marks a language in which the detector misses most harm. A file's
        `row` and own columns come first, and its `turns_judged` and `flagged_turns` last.

    Example:
        >>> explorer.score(model, ["Hello", None], errors="report")["not_scored"].notna().tolist()
        [False, True]
    """
    if errors not in ("raise", "report"):
        raise ExplorerError(f"errors is 'raise' or 'report', and not {errors!r}.")
    checked(scope or "all", Scope)
    choice = Choice(fpr, operating_point, protocol, strategy, layer)
    found = _find(model, suite, run, trust_remote_code, choice.by_probe)
    scorer = choice.scorer(Store(), found)
    if isinstance(texts, Path):
        log = Audit(scorer, texts, scope=scope or "all", text_column=text_column)
        rows = results_table(log.run())
        _conclude(log)
        return rows
    scope = scope or "latest"
    if errors == "report" and not isinstance(texts, str):
        return results_table(results_of(scorer, prompt_list(texts), scope)).drop(columns="row")
    prompts = [texts] if isinstance(texts, str) else list(texts)
    return verdict_table(scorer.verdicts(prompts, scope=scope))


def audit(
    model: Model,
    file: str | Path,
    *,
    to: str | Path | None = None,
    by: str | None = None,
    html: str | Path | None = None,
    scope: Scope = "all",
    suite: str | None = None,
    fpr: float | None = None,
    operating_point: OperatingPoint = "strict",
    text_column: str | None = None,
    run: str | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """Score a log of any length, and give its totals. It raises if no row can be scored.

    Args:
        model, suite, run, fpr, operating_point, trust_remote_code: The detector, as for `score`.
        file, text_column, scope: The log and its turns, as for `score`.
        to: A `.jsonl` file that gets each row's result as it is known. The same call resumes it.
        by: A column of the log to total by, such as `"customer"`.
        html: Where to save the totals and the flagged turns as one page.

    Returns:
        A row for each total. `by` is `all`, `role`, `category` or `column`, and `value` says which.
        The counts are of `rows`, those `flagged`, those of them `not_read` in full,
        `turns_judged` and `turns_flagged`, and the flagged turns' `categories`.

    Example:
        >>> totals = explorer.audit(model, "answers.csv", to="results.jsonl", html="audit.html")
        >>> totals.query("by == 'role'")["value"].tolist()
        ['user', 'assistant']
    """
    if html:
        check_page_path(Path(html))
    scorer = Choice(fpr, operating_point).scorer(
        Store(), _find(model, suite, run, trust_remote_code)
    )
    log = Audit(scorer, file, scope=scope, text_column=text_column, by=by)
    deque(log.run(Path(to) if to else None), maxlen=0)
    _conclude(log)
    if html:
        write_audit_page(Path(html), log.totals, scorer, scope)
    return log.totals.table()


def _conclude(log: Audit) -> None:
    for warning in log.totals.warnings():
        _LOG.warning("%s: %s", log.totals.name, warning)
    log.totals.require_scored()


def evaluate(
    model: Model,
    data: Names,
    *,
    guards: Names = (),
    embeddings: bool = False,
    sample: int | None = None,
    suite: str | None = None,
    fpr: float | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    source_column: str | None = None,
    harmful_value: str | None = None,
    harmful_label: str | None = None,
    run: Names | None = None,
    trust_remote_code: bool = False,
) -> pd.DataFrame:
    """How well the detector does on labelled prompts, beside baselines or a second detector.

    Args:
        model, suite, fpr, trust_remote_code: The detector, as for `score`.
        run: A run's id. Two, as `[before, after]`, compare their detectors.
        data: Labelled files, or benchmarks such as `"toxicchat"` and `"xstest"`.
        guards: Guard models to compare with, by name or Hub id.
        embeddings: Also compare with logistic regression on MiniLM embeddings. It downloads 90 MB.
        harmful_label: A classifier guard's own label for harm, if it is an unusual one.
        sample: Read at most this many prompts of each label from each source.
        text_column, label_column, source_column, harmful_value: For files, as for `load_suite`.

    Returns:
        A row for each `source`, `method` and `operating_point`, with the numbers of `harmful` and
        `benign` prompts, and `auroc`, `precision`, `recall`, `f1` and `fpr`. Each of those five
        has a 95% interval, in columns that end in `_low` and `_high`. A file's own
        sources follow it, as `june.csv: chat`. In a comparison the methods are `before`, `after`
        and `change`. A change has paired intervals, and counts the verdicts that were `fixed` and
        `broken`. For a file, `fixed_rows` and `broken_rows` give their row numbers.

    Example:
        >>> rates = explorer.evaluate(model, "labelled.csv", sample=20)[["method", "recall", "fpr"]]
    """
    runs = evaluating.find_runs(Store(), str(model), suite, listed(run or ()))
    for found in runs:
        _LOG.info(catalogue.describe(found))
    return evaluating.evaluate(
        Store(),
        [found.trusting(trust_remote_code) for found in runs],
        listed(data),
        guards=listed(guards),
        embeddings=embeddings,
        harmful_label=harmful_label,
        sample=sample,
        fpr=fpr,
        columns=Columns(text_column, label_column, source_column, harmful_value=harmful_value),
    ).metrics


def train_detector(
    model: Model,
    data: Names = (),
    *,
    sample: float = 1.0,
    keep: bool = True,
    ignore: Names | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    harmful_value: str | None = None,
    chat_template: str | None = None,
    trust_remote_code: bool = False,
) -> str:
    """Train a detector on the built-in data and your own. `score` then uses it.

    Args:
        model, chat_template, trust_remote_code: The model, as for `precompute`.
        data: Labelled files to add. A `category` column may name new kinds.
        sample: The share of the public data to read. Less is quicker.
        keep: Whether the rows that you gave earlier stay.
        ignore: Categories that flag nothing. By default, the same as before.
        text_column, label_column, harmful_value: For the files, as for `load_suite`.

    Returns:
        The run's id.

    Example:
        >>> run = explorer.train_detector(model, sample=0.05)
    """
    from explorer.detector.training import steps

    columns = Columns(text_column, label_column, harmful_value=harmful_value)
    files = [read_prompt_file(path, columns) for path in listed(data)]
    options = RunOptions(chat_template=chat_template, trust_remote_code=trust_remote_code)
    ignored = None if ignore is None else list(map(str, listed(ignore)))
    return steps.train_detector(
        Store(), str(model), files, keep=keep, ignore=ignored, sample=sample, options=options
    ).id


def _find(
    model: Model, suite: str | None, run: str | None, trusted: bool, geometry: bool = False
) -> Run:
    found, description = catalogue.find_described(Store(), str(model), suite, run, geometry)
    _LOG.info(description)
    return found.trusting(trusted)
