"""Every analysis of a geometry run, in the report's order."""

from collections.abc import Callable
from dataclasses import dataclass

from explorer.charts.exhibit import Section
from explorer.pipeline.steps import Step
from explorer.probes.baselines import steps as baselines
from explorer.probes.baselines.figures import section as baselines_section
from explorer.probes.claims.figures import section as claims_section
from explorer.probes.comparison import steps as comparison
from explorer.probes.comparison.figures import section as comparison_section
from explorer.probes.ensemble import steps as ensemble
from explorer.probes.fitting import Fits
from explorer.probes.generalisation import steps as generalisation
from explorer.probes.generalisation.figures import section as generalisation_section
from explorer.probes.lookalikes import steps as lookalikes
from explorer.probes.lookalikes.figures import section as lookalikes_section
from explorer.probes.maps import steps as maps
from explorer.probes.maps.figures import section as maps_section
from explorer.probes.ranking.figures import section as ranking_section
from explorer.probes.refit import steps as refit
from explorer.probes.refit.figures import section as refit_section
from explorer.probes.scope import Scope
from explorer.probes.separation.figures import section as separation_section
from explorer.probes.transfer.figures import section as transfer_section


@dataclass(frozen=True)
class Analysis:
    """`plan` gives the steps that `precompute` adds, after the one that gathers the activations.

    `section` gives its part of the report, and so of `explorer.tables`.
    """

    plan: Callable[[Step, Fits], list[Step]] = lambda inputs, fits: []
    section: Callable[[Scope], Section] | None = None


ANALYSES = [
    Analysis(ensemble.plan),
    Analysis(section=claims_section),
    Analysis(section=ranking_section),
    Analysis(section=separation_section),
    Analysis(lookalikes.plan, lookalikes_section),
    Analysis(comparison.plan, comparison_section),
    Analysis(refit.plan, refit_section),
    Analysis(generalisation.plan, generalisation_section),
    Analysis(section=transfer_section),
    Analysis(baselines.plan, baselines_section),
    Analysis(maps.plan, maps_section),
]
