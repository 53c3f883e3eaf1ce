"""The Mechanism page as a part of the report."""

from dataclasses import replace

from explorer.charts.exhibit import Exhibit, Section
from explorer.mechanism import figures, results
from explorer.mechanism.steering_figures import steering
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.store.runs import Run


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    """All that is stored for the probe, or for the refusal direction if that is nothing."""
    if results.vocabulary(run, probe).empty:
        probe = results.checked_probe(run, None, "mean_diff")
    starter = next(iter(results.starter_projections(run, probe).values()), None)
    tokens = None if starter is None else results.by_token_and_layer(run, probe, starter)
    lens, narrow = (figures.vocabulary(run, probe, narrow) for narrow in (False, True))
    return [
        replace(lens, narrow=narrow.figure) if lens and narrow else None,
        None if tokens is None else figures.token_projections(run, probe, tokens),
        figures.attribution(run, probe)
        if probe.protocol in results.linear_protocols(run)
        else None,
        steering(run),
    ]


def section(scope: Scope) -> Section:
    def of(run: Run) -> list[Exhibit | None]:
        return exhibits(run, results.checked_probe(run, None, "mean_diff"))

    return Section("Mechanism", scope.each_run(of))
