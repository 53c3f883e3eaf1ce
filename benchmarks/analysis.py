"""Fitting and the bootstrap against their plain forms, on a stored run's real activations.

python -m benchmarks.analysis [--every 5]
"""

from functools import partial

import numpy as np
import typer

from benchmarks.plain_analysis import plain_metrics, plain_soft_auc, plain_theta_two_class
from benchmarks.timing import timed
from explorer.geometry import bootstrap
from explorer.geometry.angles import angle
from explorer.geometry.strategies import STRATEGIES, Fit
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.probes.run_data import RunData
from explorer.store.folder import Store
from explorer.store.runs import Run

OURS: dict[str, Fit] = {name: strategy.fit for name, strategy in STRATEGIES.items()}
PLAIN = OURS | {"soft_auc": plain_soft_auc, "theta_two_class": plain_theta_two_class}


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    every: int = typer.Option(1, help="Fit every nth layer."),
) -> None:
    run = Store().find(GEOMETRY, model, "paper")
    _fitting(RunData(run), every)
    _bootstrap(run)


def _fitting(data: RunData, every: int) -> None:
    layers = [data.classes(points) for _, points in data.each_layer("mp/raw")][::every]

    def fit_all(fits: dict[str, Fit]) -> np.ndarray:
        return np.array([fit(*classes) for classes in layers for fit in fits.values()])

    (ours, fast), (plain, slow) = (timed(partial(fit_all, fits)) for fits in (OURS, PLAIN))
    apart = angle(ours, plain).max()
    print(
        f"every strategy at {len(layers)} layers: {fast:.2f} s against {slow:.1f} s, "
        f"{slow / fast:.0f} times faster, {apart:.3f}° apart at most"
    )
    if not apart < 1:
        raise SystemExit("The directions disagree.")


def _bootstrap(run: Run) -> None:
    scored = queries.scores(run, queries.probe(run, "mp/raw", "soft_auc"))
    scores, harmful, sources = (scored[name].to_numpy() for name in ("score", "harmful", "source"))
    counts = np.concatenate(list(bootstrap.resample_counts(harmful, sources)))
    resamples = [np.repeat(np.arange(len(scores)), row) for row in counts]
    ours, fast = timed(lambda: bootstrap.resampled_metrics(scores, harmful, sources))
    plain, slow = timed(lambda: [plain_metrics(scores[rows], harmful[rows]) for rows in resamples])
    print(f"bootstrap: {fast * 1000:.0f} ms against {slow:.2f} s, {slow / fast:.0f} times faster")
    np.testing.assert_allclose(ours, plain, atol=1e-9)


if __name__ == "__main__":
    typer.run(main)
