"""Which of a model's detectors is used, and what it is called."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from explorer.detector import files, thresholds
from explorer.detector.assessing import AnyDetector, at_rate
from explorer.detector.ensemble.stored import has_ensemble
from explorer.detector.kind import TRAINED
from explorer.errors import ExplorerError
from explorer.probes.kind import GEOMETRY
from explorer.store.folder import Store, by_suite, is_called
from explorer.store.runs import Run

PREFERRED_SUITES = ("broad", "paper")
_WHOSE = {"own": "Your", "imported": "The imported", "example": "The example's"}


def has_detector(run: Run) -> bool:
    return run.kind == TRAINED or (run.kind == GEOMETRY and has_ensemble(run))


def default_among(store: Store, runs: Sequence[Run]) -> Run:
    """Of one model's runs, in the store's order.

    The user's newest trained detector comes first, then one on which they have set a threshold,
    then an imported or the example's trained one, and last a geometry run's ensemble.
    """
    trained = [run for run in runs if run.kind == TRAINED]
    ensembles = by_suite((run for run in runs if run.kind != TRAINED), PREFERRED_SUITES)
    offered = [*trained, *ensembles[:1]]
    chosen = [run for run in trained if run.origin == "own"]
    return (chosen or [run for run in offered if thresholds.own_origin(store, run)] or offered)[0]


def find(store: Store, model: str, suite: str | None = None, run_id: str | None = None) -> Run:
    """The model's default detector, or that of a run, or the ensemble of its run on `suite`."""
    runs = [run for run in store.runs() if is_called(run, model) or run.id == model]
    if not (suite or run_id or any(run.kind in (GEOMETRY, TRAINED) for run in runs)):
        raise ExplorerError(
            f"{model} has no detector. Make one with `harm-explorer detector train {model}`. "
            "`harm-explorer runs` lists the models that have results."
        )
    named = [run for run in runs if has_detector(run) and run_id in (None, run.id)]
    if suite or not any(run.kind == TRAINED for run in named):
        return store.find(GEOMETRY, model, suite, run_id, prefer=PREFERRED_SUITES)
    name = store.find(TRAINED, model, run_id=run_id).model.name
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
    store: Store, model_or_file: str, run_id: str | None = None, fpr: float | None = None
) -> tuple[AnyDetector, str]:
    """A detector's file, or a model's stored detector, with a line that says which it is."""
    if (path := Path(model_or_file).expanduser()).suffix == ".safetensors" or path.is_file():
        return at_rate(files.read(path), fpr), f"The detector in {path.name}"
    run = find(store, model_or_file, run_id=run_id)
    return thresholds.detector_of(store, run, fpr), describe(run)


def title(run: Run) -> str:
    """Among one model's, as in "Trained on built-in + june.csv data"."""
    if run.kind != TRAINED:
        return f"Ensemble of the {run.suite} suite"
    return f"Trained on {run.suite} data"


def titles(runs: Sequence[Run]) -> dict[str, str]:
    """By id, for one model's runs. Those that would read alike also give their ids."""
    counts = Counter(map(title, runs))
    return {run.id: title(run) + f" ({run.id})" * (counts[title(run)] > 1) for run in runs}


def describe(run: Run) -> str:
    made = title(run)[0].lower() + title(run)[1:]
    return f"{_WHOSE[run.origin]} detector for {run.model.name}: {made} (run {run.id})"
