"""Harm Geometry Explorer. The names here are the public API; all else may change."""

from typing import TYPE_CHECKING

from explorer.lazy import on_first_use

if TYPE_CHECKING:
    from explorer.api.computing import load_suite as load_suite
    from explorer.api.computing import precompute as precompute
    from explorer.api.computing import resume as resume
    from explorer.api.deploying import calibrate as calibrate
    from explorer.api.deploying import export_detector as export_detector
    from explorer.api.deploying import robustness as robustness
    from explorer.api.detecting import audit as audit
    from explorer.api.detecting import evaluate as evaluate
    from explorer.api.detecting import score as score
    from explorer.api.detecting import train_detector as train_detector
    from explorer.api.geometry import activations as activations
    from explorer.api.geometry import angles as angles
    from explorer.api.geometry import compare as compare
    from explorer.api.geometry import direction as direction
    from explorer.api.geometry import refit as refit
    from explorer.api.geometry import results as results
    from explorer.api.geometry import scores as scores
    from explorer.api.geometry import transfer as transfer
    from explorer.api.judging import judge as judge
    from explorer.api.mechanism import attribution as attribution
    from explorer.api.mechanism import steering as steering
    from explorer.api.mechanism import token_projections as token_projections
    from explorer.api.mechanism import vocabulary as vocabulary
    from explorer.api.overview import figures as figures
    from explorer.api.overview import runs as runs
    from explorer.api.overview import save_figure as save_figure
    from explorer.api.overview import sql as sql
    from explorer.api.overview import tables as tables
    from explorer.api.shield import shield_check as shield_check
    from explorer.api.shield import shield_export as shield_export
    from explorer.api.shield import shield_report as shield_report
    from explorer.api.shield import shield_results as shield_results
    from explorer.api.shield import shield_run as shield_run
    from explorer.api.shield import shield_settings as shield_settings
    from explorer.detector.detector import Detector as Detector
    from explorer.errors import ExplorerError as ExplorerError
    from explorer.probes.own_strategies import register_strategy as register_strategy
    from explorer.shield.edits.own_edits import register_edit as register_edit

__version__ = "2.0.0"

# Each name loads on first use, so a service that only scores needs neither the store nor the plots.
_MODULES = {
    "api.computing": ("load_suite", "precompute", "resume"),
    "api.geometry": (
        "results",
        "scores",
        "direction",
        "activations",
        "angles",
        "compare",
        "refit",
        "transfer",
    ),
    "api.overview": ("runs", "figures", "save_figure", "tables", "sql"),
    "api.mechanism": ("vocabulary", "token_projections", "attribution", "steering"),
    "api.detecting": ("train_detector", "score", "audit", "evaluate"),
    "api.deploying": ("calibrate", "robustness", "export_detector"),
    "detector.detector": ("Detector",),
    "api.shield": (
        "shield_check",
        "shield_run",
        "shield_results",
        "shield_report",
        "shield_export",
        "shield_settings",
    ),
    "api.judging": ("judge",),
    "shield.edits.own_edits": ("register_edit",),
    "probes.own_strategies": ("register_strategy",),
    "errors": ("ExplorerError",),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = [*_HOMES]
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
