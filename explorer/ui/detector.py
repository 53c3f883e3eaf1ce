"""The sidebar's choice of a detector, and of its threshold."""

from dataclasses import dataclass
from functools import partial

import streamlit as st

from explorer import settings
from explorer.detector import file
from explorer.detector.calibration import percent
from explorer.detector.detector import Detector
from explorer.detector.runs import catalogue, thresholds
from explorer.detector.runs.scoring import Scorer
from explorer.detector.verdicts import OperatingPoint
from explorer.store.folder import Store
from explorer.store.naming import run_title
from explorer.store.runs import Run
from explorer.ui import choices, sidebar, wording
from explorer.ui.downloads import download_bytes
from explorer.ui.glossary import GLOSSARY
from explorer.ui.missing import offer
from explorer.ui.run_choice import select_model
from explorer.ui.text import download_button, message, plain, warn
from explorer.ui.titles import detector_titles

_RATES = (0.005, 0.01, 0.02, 0.05, 0.1)
_SMALL_DOWNLOAD = 10**9


@dataclass(frozen=True)
class Chosen(Scorer):
    run: Run


def select_runs() -> list[Run]:
    """One model's geometry runs and trained detectors. A link may name one by its id.

    Of the example's models it starts on the largest that is a small download.
    """
    runs = sidebar.require(catalogue.runs_in(Store()))
    # A link to a run alone means its detector. With a model, the run was chosen on another page.
    asked = choices.wanted("detector") or (not choices.wanted("model") and choices.wanted("run"))
    if named := next((run for run in runs if run.id == asked), None):
        choices.remember("model", named.model.name)
        choices.remember("detector", named.id)
    small = [run for run in runs if download_bytes(run) < _SMALL_DOWNLOAD]
    first = max(small or runs, key=lambda run: (catalogue.is_trained(run), download_bytes(run)))
    with st.sidebar:
        model = select_model(runs, first.model.name)
    return [run for run in runs if run.model.name == model]


def select_detector(runs: list[Run], *, balanced: bool = True) -> Chosen:
    """One of `select_runs`' detectors. Without `balanced`, that point is not offered."""
    offered = {run.id: run for run in runs if catalogue.has_detector(run)}
    if not offered:
        offer_training(runs[0], "This model has no detector yet.")
        st.stop()
    default = catalogue.default_among(Store(), list(offered.values()))
    titles = detector_titles(list(offered.values()))
    with st.sidebar:
        run_id = choices.select(
            "Detector",
            "detector",
            list(offered),
            default.id,
            title=titles.__getitem__,
            help=GLOSSARY["detector"],
            resets=("fpr",),
        )
        run = offered[run_id]
        if default.origin == "own" and catalogue.is_trained(default) and run is not default:
            st.button("Use your newest detector", on_click=choices.reset, args=("detector", "fpr"))
        warn(run.faults)
        wording.use(run.classes)
        detector = thresholds.detector_of(Store(), run)
        point = _select_point() if balanced and "balanced" in detector.thresholds else "strict"
        if point == "strict":
            detector = detector.at_rate(_select_rate(detector.fitted.calibration.fpr))
        st.caption(message(f"{catalogue.describe(run)}."))
    if origin := thresholds.own_origin(Store(), run):
        _name_own_threshold(run, detector, origin)
    return Chosen(detector, point, Scorer.of(detector, point, classes=run.classes).promise, run)


def offer_training(run: Run, missing: str) -> None:
    offer(
        f"{missing} Training downloads the model and public data, and reads all of that.",
        "Train a detector",
        f"{run.model.short_name} · detector",
        ["detector", "train", "--", run.model.name],
    )


def offer_download(chosen: Chosen) -> None:
    with st.sidebar:
        download_button(
            "Download the detector",
            f"Detector {run_title(chosen.run)} FPR {chosen.detector.fitted.calibration.fpr}",
            "safetensors",
            partial(file.to_bytes, chosen.detector.fitted),
            help="One file, for `Detector.load` in Python. It names its data and their licences.",
        )


def _select_point() -> OperatingPoint:
    point = choices.select(
        "Operating point",
        "point",
        ["strict", "balanced"],
        title=str.capitalize,
        help=GLOSSARY["operating_point"],
    )
    return "balanced" if point == "balanced" else "strict"


def _select_rate(stored: float) -> float:
    rate = choices.select(
        "False-alarm rate (FPR)",
        "fpr",
        [str(one) for one in sorted({*_RATES, stored})],
        str(stored),
        title=lambda one: percent(float(one)),
        help=wording.names().fill(
            "The share of $benign prompts that may be flagged. Less catches less."
        ),
    )
    return float(rate)


def _name_own_threshold(run: Run, detector: Detector, origin: str) -> None:
    with st.sidebar.container(border=True):
        threshold = f"{detector.threshold:.2f}"
        st.markdown(f"**Your own threshold** applies: {threshold}, set {plain(origin)}.")
        if not settings.read_only() and st.button("Go back to the built-in one"):
            thresholds.reset(Store(), run)
            st.rerun()
