"""The features, joined. Each front end imports this, so that it knows all of them."""

# Exports, imports and SQL know only the tables that have been declared.
import explorer.detector.runs.tables
import explorer.shield.check.tables
import explorer.shield.tables  # noqa: F401
from explorer.detector.runs.kind import TRAINED
from explorer.errors import ExplorerError
from explorer.mechanism import section as mechanism
from explorer.pipeline.execution import Progress, silent
from explorer.probes import precompute
from explorer.probes.analyses import ANALYSES, Analysis
from explorer.shield.check.kind import CHECK
from explorer.shield.kind import SHIELD
from explorer.store.folder import Store
from explorer.store.runs import Run

ANALYSES.append(Analysis(section=mechanism.section, exhibits=mechanism.exhibits))


def resume(store: Store, run: Run, progress: Progress = silent, ray: str | None = None) -> Run:
    """Finish any run from its own manifest."""
    if run.origin != "own":
        raise ExplorerError(f"The {run.origin} run is read-only, so it cannot be resumed.")
    if run.kind == SHIELD:
        from explorer.shield.runs import running

        return running.resume(store, run, progress, ray)
    if run.kind == CHECK:
        from explorer.shield.check import running as checking

        return checking.resume(store, run, progress)
    if run.kind == TRAINED:
        from explorer.detector.training import steps

        return steps.resume(store, run, progress)
    return precompute.resume(store, run, progress, ray)
