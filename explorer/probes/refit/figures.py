"""Projection and refit, and two protocols' directions against each other."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from explorer.charts.exhibit import Exhibit, Section, set_table
from explorer.charts.marks import dots
from explorer.charts.panels import ANGLE, AUROC, TPR, Measure, by_group, by_measure
from explorer.charts.theme import ACCENT, NEUTRAL, SERIES
from explorer.models.protocols import PROTOCOLS, REFUSAL_PROTOCOL
from explorer.probes.across_models import results as across_models
from explorer.probes.queries import Probe
from explorer.probes.refit import results as refits
from explorer.probes.refit.projection import CONDITIONS
from explorer.probes.scope import Scope
from explorer.probes.titles import about, protocol_title, titled
from explorer.store.runs import Run

NORM_LEFT = Measure("norm_left", "Mean difference left", format=".0%")
_AUROC = replace(AUROC, reference=0.5)
_ROLES = {"baseline": "Before", "no_refit": "After", "refit": "After"}
_ROLE_COLOURS = {"Before": NEUTRAL, "After": ACCENT, "Control": SERIES[0]}
_PAPERS_PROTOCOLS = [name for name, protocol in PROTOCOLS.items() if protocol.in_paper]
_CONTROLS = (
    "Equal class means handicap any linear probe by construction, so the signal is concentrated "
    "only if the two controls fall as well."
)


def one_case(run: Run, protocol: str, layer: int, removed: str) -> Exhibit | None:
    """None until the case is computed."""
    found = refits.refit(run, protocol, layer, removed)
    if found.empty:
        return None
    rows = _titled(found)
    return Exhibit(
        "Detection once the direction is gone",
        f"The dotted line is chance, and bars are 95% intervals. {_CONTROLS}",
        f"{about([run], protocol, 'soft_auc')} · layer {layer} · "
        f"mean difference of {protocol_title(removed)} removed",
        found,
        dots(by_measure(rows, (_AUROC, TPR)), "condition", "role", _ROLE_COLOURS),
        set_table(rows, {"condition": "Condition"}, AUROC, TPR),
    )


def within_protocols(runs: Sequence[Run]) -> Exhibit:
    return _over_models(
        "AUROC with each protocol's own mean difference removed",
        f"Each protocol is read at its operating layer; the dotted line is chance. {_CONTROLS}",
        runs,
        refits.papers_refits(runs, _PAPERS_PROTOCOLS, None),
    )


def without_refusal(runs: Sequence[Run]) -> Exhibit | None:
    """None where no model has a chat template."""
    runs = across_models.with_protocol(runs, REFUSAL_PROTOCOL)
    if not runs:
        return None
    return _over_models(
        "AUROC with the refusal direction removed",
        "Every protocol is read at the refusal direction's operating layer. One that keeps its "
        f"AUROC reads {runs[0].classes.concept} along another direction than refusal's.",
        runs,
        refits.papers_refits(runs, _PAPERS_PROTOCOLS, REFUSAL_PROTOCOL),
    )


def _over_models(title: str, reading: str, runs: Sequence[Run], found: pd.DataFrame) -> Exhibit:
    rows = _titled(found)
    measure = replace(_AUROC, axis=(min(0.45, found["auroc_low"].min() - 0.02), 1.02))
    case = ["model", "protocol", "layer"]
    wide = rows.drop_duplicates(case).merge(
        found.pipe(titled).pivot(index=case, columns="condition", values="auroc").reset_index()
    )
    short = ("Before", "No refit", "Refit", "Split-half", "Non-linear")
    return Exhibit(
        title,
        reading,
        about(runs, strategy="soft_auc"),
        found,
        dots(by_group(rows, "protocol", measure), "condition", "model", across=2),
        set_table(
            wide,
            {"model": "Model", "protocol": "Protocol", "layer": "Layer"},
            dict(zip(CONDITIONS, short, strict=True)),
            NORM_LEFT,
            replace(ANGLE, title="Angle to refit"),
        ),
    )


def _titled(found: pd.DataFrame) -> pd.DataFrame:
    roles = [_ROLES.get(condition, "Control") for condition in found["condition"]]
    return titled(found).assign(condition=found["condition"].map(CONDITIONS), role=roles)


def exhibits(run: Run, probe: Probe) -> list[Exhibit | None]:
    assert probe.protocol and probe.layer is not None
    return [one_case(run, probe.protocol, probe.layer, probe.protocol)]


def section(scope: Scope) -> Section:
    shown = within_protocols(scope.every_run), without_refusal(scope.every_run)
    notes = ["As the paper's Tables 10 to 12.", *scope.no_chat]
    return Section("Projection and refit", shown, notes)
