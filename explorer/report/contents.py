"""Which runs a report covers, and its sections: one from each analysis and ShieldBench run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from explorer import settings
from explorer.charts.exhibit import Section
from explorer.charts.wording import in_own_words
from explorer.errors import ExplorerError
from explorer.probes import queries
from explorer.probes.across_models import results as across_models
from explorer.probes.analyses import ANALYSES
from explorer.probes.kind import GEOMETRY
from explorer.probes.scope import Scope
from explorer.probes.titles import about
from explorer.shield.figures.section import section as safety_edits
from explorer.store import naming
from explorer.store.folder import Store
from explorer.store.runs import Run


@dataclass(frozen=True)
class Report:
    about: str
    sections: list[Section]


def choose_runs(store: Store, names: Sequence[str], suite: str | None = None) -> list[Run]:
    """The named models' runs, or all runs, on one set of prompts: `paper` unless told otherwise."""
    if not names:
        stored = [run for run in store.runs(GEOMETRY) if not suite or run.suite == Path(suite).name]
        if not stored:
            command = f"precompute {settings.DEFAULT_MODEL} --suite {suite or 'paper'}"
            raise ExplorerError(
                f"There is no run to report. Make one with `harm-explorer {command}`."
            )
        first = next((run for run in stored if run.suite == "paper"), stored[0])
        return across_models.comparable(first, stored)
    runs = list(
        {run.id: run for run in (store.find(GEOMETRY, name, suite) for name in names)}.values()
    )
    if len({run.settings["suite_key"] for run in runs}) > 1:
        found = ", ".join(f"{run.model.short_name} on {run.suite}" for run in runs)
        raise ExplorerError(
            f"A report compares models on the same prompts, and these differ: {found}. "
            "Choose one suite, and precompute each model on it.",
            flags="--suite",
        )
    return naming.in_order(runs)


def contents(
    every_run: Sequence[Run], protocol: str, strategy: str, shield_runs: Sequence[Run] = ()
) -> Report:
    """Of `shield_runs`, those of the same models get a section each."""
    scope, classes = Scope(every_run, protocol, strategy), every_run[0].classes
    queries.probe((scope.runs or every_run)[0], protocol, strategy)  # refuses a wrong choice
    sections = [analysis.section(scope) for analysis in ANALYSES if analysis.section]
    for section in sections:
        section.exhibits = [in_own_words(one, classes) for one in section.exhibits]
        section.notes = [*map(classes.say, section.notes)]
    covered = {run.model.name for run in every_run}
    sections += [safety_edits(run) for run in shield_runs if run.model.name in covered]
    shown = (run for run in (*every_run, *shield_runs) if run.model.name in covered)
    heading = " · ".join([about(every_run), *(fault for run in shown for fault in run.faults)])
    return Report(heading, [section for section in sections if section.exhibits])
