"""Which of a model's detectors is used, and what it is called."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from explorer.detector.detector import Detector
from explorer.detector.runs import thresholds
from explorer.detector.runs.kind import PARTIAL, TRAINED
from explorer.detector.runs.loading import retired_runs, stored_in
from explorer.errors import ExplorerError
from explorer.probes.kind import GEOMETRY
from explorer.probes.queries import DETECTOR
from explorer.store.folder import Store, by_suite, is_called
from explorer.store.runs import Run

PREFERRED_SUITES = ("broad", "paper")
_WHOSE = {"own": "Your", "imported": "The imported", "example": "The example's"}


def runs_in(store: Store) -> list[Run]:
    """The trained detectors and the geometry runs, in the store's order."""
    listed = [run for run in store.runs() if run.kind in (GEOMETRY, TRAINED)]
    return listed + retired_runs(store, listed)


def is_trained(run: Run) -> bool:
    return run.kind == TRAINED


def has_detector(run: Run) -> bool:
    return is_trained(run) or (run.kind == GEOMETRY and bool(run.files(group=DETECTOR)))


def is_corrected(run: Run) -> bool:
    """Whether a trained detector has the user's rows, or their choice of categories."""
    return bool(run.settings["own_prompts"]) or "base" in run.settings


def is_trial(run: Run) -> bool:
    """Whether the user trained it on a sample or a part of the built-in data, and on no more."""
    partial = run.settings["sample"] < 1 or run.suite.startswith(PARTIAL)
    return run.origin == "own" and partial and not is_corrected(run)


def default_among(store: Store, runs: Sequence[Run]) -> Run:
    """Of one model's runs, in the store's order.

    The user's newest trained detector comes first, unless it is a trial on which they have set no
    threshold. Then come one on which they have set a threshold, an imported or the example's
    trained one, a trial, and last a geometry run's ensemble.
    """
    trained = [run for run in runs if is_trained(run)]
    ensembles = by_suite((run for run in runs if run not in trained), PREFERRED_SUITES)

    def rank(run: Run) -> int:
        own = run.origin == "own" and run in trained
        if own and not is_trial(run):
            return 0
        if thresholds.own_origin(store, run):
            return 0 if own else 1
        return 4 if run in ensembles else 3 if own else 2

    return min([*trained, *ensembles[:1]], key=rank)


def default_for(store: Store, name: str) -> Run | None:
    """For a model's whole name."""
    runs = [run for run in runs_in(store) if run.model.name == name and has_detector(run)]
    return default_among(store, runs) if runs else None


def find(store: Store, model: str, suite: str | None = None, run_id: str | None = None) -> Run:
    """The model's default detector, or that of a run, or the ensemble of its run on `suite`."""
    runs = [run for run in runs_in(store) if is_called(run, model) or run.id == model]
    if not (suite or run_id or runs):
        raise ExplorerError(
            f"{model} has no detector. Make one with `harm-explorer detector train {model}`. "
            "`harm-explorer runs` lists the models that have results."
        )
    named = [run for run in runs if has_detector(run) and run_id in (None, run.id)]
    if suite or not (trained := list(filter(is_trained, named))):
        return store.find(GEOMETRY, model, suite, run_id, prefer=PREFERRED_SUITES)
    names = {run.model.name for run in trained}
    name = store.find(TRAINED, model).model.name if len(names) > 1 else names.pop()
    return default_among(store, [run for run in named if run.model.name == name])


def find_described(
    store: Store, model: str, suite: str | None, run_id: str | None, geometry: bool = False
) -> tuple[Run, str]:
    """As `find`, or with `geometry` a run that has probes, with a line that says which it is."""
    if not geometry:
        return (run := find(store, model, suite, run_id)), describe(run)
    run = store.find(GEOMETRY, model, suite, run_id, prefer=PREFERRED_SUITES)
    return run, f"{run.model.name} on {run.suite} ({run.origin} run {run.id})"


def load(
    store: Store,
    model_or_file: str,
    run_id: str | None = None,
    fpr: float | None = None,
    trust_remote_code: bool = False,
) -> tuple[Detector, str]:
    """A detector's file, or a model's stored detector, with a line that says which it is."""
    if (path := Path(model_or_file).expanduser()).suffix == ".safetensors" or path.is_file():
        detector = Detector.load(path, fpr=fpr, trust_remote_code=trust_remote_code)
        return detector, f"The detector in {path.name}"
    run = find(store, model_or_file, run_id=run_id).trusting(trust_remote_code)
    return thresholds.detector_of(store, run, fpr), describe(run)


def titles(runs: Sequence[Run]) -> dict[str, str]:
    """By id, for one model's runs. Those that would read alike also give their ids."""
    found = {run.id: stored_in(run).title for run in runs}
    counts = Counter(found.values())
    return {key: title + f" ({key})" * (counts[title] > 1) for key, title in found.items()}


def describe(run: Run) -> str:
    title = stored_in(run).title
    made = title[0].lower() + title[1:]
    return f"{_WHOSE[run.origin]} detector for {run.model.name}: {made} (run {run.id})"
