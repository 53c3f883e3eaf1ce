"""The look-alike pairs through the depth of a model."""

from dataclasses import replace

from explorer.charts.exhibit import Exhibit, Section
from explorer.charts.marks import curves
from explorer.charts.panels import AUROC, LAYER, Panel
from explorer.charts.theme import GRID
from explorer.probes.lookalikes.pairs import PAIRS
from explorer.probes.lookalikes.results import LOOKALIKES, best_layers
from explorer.probes.queries import Probe
from explorer.probes.scope import Scope
from explorer.probes.titles import protocol_title, titled
from explorer.store.runs import Run


def lookalikes(run: Run) -> Exhibit | None:
    if (best := best_layers(run)) is None:
        return None
    rows = run.read(LOOKALIKES)
    figure = curves([Panel("", titled(rows), replace(AUROC, reference=0.5))], LAYER, "protocol")
    band = {"x0": best.first - 0.5, "x1": best.last + 0.5, "y0": 0, "y1": 1, "yref": "y domain"}
    figure.add_shape(band, type="rect", fillcolor=GRID, line_width=0, layer="below")
    return Exhibit(
        "Telling look-alike requests apart",
        f"Each of {PAIRS} harmful requests has a benign twin in much the same words, so wording "
        "gives little away. Higher is better, and 0.5 is guessing. The shaded layers are within "
        f"the best one's 95% interval, read by “{protocol_title(best.protocol)}”.",
        f"{run.model.short_name} · starter pairs · Mean difference, five-fold cross-validation",
        rows,
        figure,
    )


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    return [_about_harm(run, probe)]


def section(scope: Scope) -> Section:
    return Section("Look-alike pairs", scope.each(_about_harm))


def _about_harm(run: Run, probe: Probe) -> Exhibit | None:
    return None if run.classes.are_own else lookalikes(run)
