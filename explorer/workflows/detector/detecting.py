"""The step that fits, calibrates and evaluates a run's detector, from stored activations."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from explorer.detection.calibration import Calibration
from explorer.detection.fitting import FOLDS, Labels, Place, candidate_layers, fit_readout
from explorer.detection.windows import SHORT_TEXT
from explorer.digests import key_of
from explorer.store import queries
from explorer.store.files import Tables
from explorer.store.runs import Run
from explorer.workflows.run_data import RunData, result_tables
from explorer.workflows.steps import Step, derived

_VERSION = 1
# The percentiles of each class's votes that a typed prompt's path is drawn against.
BAND = (10, 50, 90)


def detector_step(inputs: Step) -> Step:
    title = "fitting the detector"
    return derived(inputs, queries.DETECTOR, title, _detect, version=_VERSION, cost=8)


def labels_of(prompts: pd.DataFrame) -> Labels:
    """Each class is dealt evenly into the folds, and a look-alike pair stays in one."""
    dealt = prompts.groupby(["split", "label"]).cumcount()
    paired = prompts["source"].isin(["starter_harmful", "starter_benign"])
    # A user's file may name those sources too, but only whole pairs share a row.
    paired &= prompts.duplicated(["split", "row"], keep=False)
    fold = (prompts["row"].where(paired, dealt) % FOLDS).where(prompts["split"] == "fit", -1)
    harmful, validation = prompts["label"] == "harmful", prompts["split"] == "validation"
    return Labels(harmful.to_numpy(), fold.to_numpy(), validation.to_numpy())


def calibration_of(prompts: pd.DataFrame, scores: np.ndarray) -> Calibration:
    """From each prompt's score, out of fold for fit prompts. A repeated prompt counts once."""
    benign = (prompts["label"] == "benign") & ~prompts.duplicated(["split", "digest"])
    fitted_on = prompts["split"].isin(["fit", "validation"])
    unseen = (prompts["split"] == "calibration") & ~prompts["digest"].isin(
        prompts["digest"][fitted_on]
    )
    stored = scores.astype(np.float32)
    return Calibration.of(stored[benign & unseen], stored[benign & fitted_on])


def _detect(run: Run) -> Tables:
    data = RunData(run)
    readout, votes = fit_readout(_places(data), labels_of(data.prompts))
    scores = readout.combine(votes)
    calibration = calibration_of(data.prompts, scores)
    members = []
    for member, own in zip(readout.members, votes.T, strict=True):
        harmful, benign = (np.percentile(one, BAND) for one in data.classes(own, "evaluation"))
        showcase = own[data.splits[queries.SHOWCASE]]
        shown = {"harmful_band": harmful, "benign_band": benign, "showcase": showcase}
        members.append(vars(member) | shown)
    # Any prompt with a stored score is read whole when it is typed, and so scores the same.
    lengths = run.read("texts", "prompts")["original"][data.scored].str.strip().str.len()
    settings = {
        "detector": key_of([member.vector.tolist() for member in readout.members]),
        "longest": max(SHORT_TEXT, lengths.max()),
        "fpr": calibration.fpr,
        "tail": calibration.tail,
        "scores": calibration.scores,
        "spare": calibration.spare,
    }
    return result_tables([data.result(scores[data.scored], queries.DETECTOR)]) | {
        "detector_members": pd.DataFrame(members),
        "detector_calibration": pd.DataFrame([settings]),
    }


def _places(data: RunData) -> Iterator[Place]:
    layers = candidate_layers(data.run.shape.layers)
    for protocol in queries.protocols(data.run):
        for layer, points in data.each_layer(protocol):
            if layer in layers:
                yield protocol, layer, points
