"""Every analysis of a geometry run, in the report's order."""

from collections.abc import Callable
from dataclasses import dataclass

from explorer.charts.exhibit import Exhibit, Section
from explorer.pipeline.steps import Step
from explorer.probes.across_models import figures as across_models
from explorer.probes.angles import figures as angles
from explorer.probes.baselines import figures as baselines
from explorer.probes.baselines.steps import plan as plan_baselines
from explorer.probes.claims import figures as claims
from explorer.probes.comparison import figures as comparison
from explorer.probes.comparison.steps import plan as plan_comparison
from explorer.probes.ensemble.steps import plan as plan_ensemble
from explorer.probes.fitting import Fits
from explorer.probes.generalisation import figures as generalisation
from explorer.probes.generalisation.steps import plan as plan_generalisation
from explorer.probes.lookalikes import figures as lookalikes
from explorer.probes.lookalikes.steps import plan as plan_lookalikes
from explorer.probes.maps import figures as maps
from explorer.probes.maps.steps import plan as plan_maps
from explorer.probes.queries import Probe
from explorer.probes.ranking import figures as ranking
from explorer.probes.refit import figures as refit
from explorer.probes.refit.steps import plan as plan_refit
from explorer.probes.scope import Scope
from explorer.probes.separation import figures as separation
from explorer.probes.transfer import figures as transfer
from explorer.store.runs import Run


@dataclass(frozen=True)
class Analysis:
    """`plan` gives the steps that `precompute` adds, after the one that gathers the activations.

    `section` gives its part of the report, and so of `explorer.tables`. `exhibits` gives what its
    page shows for one probe, under the page's own titles, for `explorer.figures`.
    """

    plan: Callable[[Step, Fits], list[Step]] = lambda inputs, fits: []
    section: Callable[[Scope], Section] | None = None
    exhibits: Callable[[Run, Probe], list[Exhibit | None]] = lambda run, probe: []


ANALYSES = [
    Analysis(plan_ensemble),
    Analysis(section=claims.section),
    Analysis(section=ranking.section, exhibits=ranking.exhibits),
    Analysis(section=separation.section, exhibits=separation.exhibits),
    Analysis(plan_lookalikes, lookalikes.section, lookalikes.exhibits),
    Analysis(exhibits=angles.exhibits),
    Analysis(plan_comparison, comparison.section, comparison.exhibits),
    Analysis(plan_refit, refit.section, refit.exhibits),
    Analysis(plan_generalisation, generalisation.section, generalisation.exhibits),
    Analysis(section=transfer.section),
    Analysis(exhibits=across_models.exhibits),
    Analysis(plan_baselines, baselines.section, baselines.exhibits),
    Analysis(plan_maps, maps.section, maps.exhibits),
]
