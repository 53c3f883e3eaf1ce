"""Which runs a report covers, and its sections: one from each analysis and ShieldBench run."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from explorer import settings
from explorer.charts.exhibit import Exhibit, Section
from explorer.errors import ExplorerError
from explorer.probes import queries
from explorer.probes.across_models import results as across_models
from explorer.probes.analyses import ANALYSES
from explorer.probes.kind import GEOMETRY
from explorer.probes.scope import Scope
from explorer.probes.titles import about
from explorer.shield.check.figures import section as safety_check
from explorer.shield.check.kind import CHECK
from explorer.shield.figures.section import section as safety_edits
from explorer.shield.kind import SHIELD
from explorer.store import naming
from explorer.store.folder import Store, by_suite
from explorer.store.runs import Run

_OWN_SECTIONS = {SHIELD: safety_edits, CHECK: safety_check}


@dataclass(frozen=True)
class Report:
    about: str
    sections: list[Section]


def report_of(
    store: Store, names: Sequence[str], suite: str | None, protocol: str, strategy: str
) -> Report:
    """An id asks for that run alone. A model, with no suite given, also for its ShieldBench run."""
    by_id = {run.id: run for run in store.runs() if run.id in names}
    edited = [run for run in by_id.values() if run.kind in _OWN_SECTIONS]
    rest = [name for name in names if by_id.get(name) not in edited]
    runs = choose_runs(store, rest, suite) if rest or not edited else []
    for run in runs:
        if not suite and run.id not in by_id:
            edited += [one for one in _shield_run(store, run) if one.id not in by_id]
    return contents(runs, protocol, strategy, edited)


def figures_of(store: Store, run: Run, probe: queries.Probe) -> dict[str, Exhibit]:
    """What the app's pages plot for one model and probe, by title."""
    found = [one for analysis in ANALYSES for one in analysis.exhibits(run, probe) if one]
    found += [one for edited in _shield_run(store, run) for one in safety_edits(edited).exhibits]
    return {one.title: one for one in found if one.figure is not None}


def _shield_run(store: Store, run: Run) -> list[Run]:
    """The model's run that `shield results` would show, if it has one."""
    stored = [one for one in store.runs(SHIELD) if one.model.name == run.model.name]
    return by_suite(stored, SHIELD.preferred)[:1]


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
    sections = _geometry(Scope(every_run, protocol, strategy)) if every_run else []
    sections += [_OWN_SECTIONS[run.kind](run) for run in shield_runs]
    faults = (fault for run in (*every_run, *shield_runs) for fault in run.faults)
    heading = " · ".join([about(every_run or shield_runs), *faults])
    return Report(heading, [section for section in sections if section.exhibits])


def _geometry(scope: Scope) -> list[Section]:
    first = (scope.runs or scope.every_run)[0]
    queries.probe(first, scope.protocol, scope.strategy)  # refuses a wrong choice
    return [analysis.section(scope) for analysis in ANALYSES if analysis.section]
