"""The step that fits, calibrates and evaluates a run's detector."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from explorer import models
from explorer.detector.calibration import Calibration
from explorer.detector.ensemble import requests
from explorer.detector.ensemble.fitted import FittedDetector
from explorer.detector.ensemble.fitting import (
    FOLDS,
    READ_PROTOCOLS,
    Labels,
    Place,
    candidate_layers,
    fit_readout,
)
from explorer.detector.ensemble.reading import Reader
from explorer.detector.ensemble.readout import Member
from explorer.detector.ensemble.windows import SHORT_TEXT, clauses
from explorer.detector.tables import CALIBRATION, MEMBERS, REQUEST_CLASSIFIER
from explorer.digests import key_of
from explorer.geometry.strategies import calling
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries, tables
from explorer.probes.fitting import Fits
from explorer.probes.run_data import RunData, result_tables
from explorer.probes.tables import SHOWCASE
from explorer.prompts.sources import load_prose
from explorer.prompts.suites.suite import folded
from explorer.store.runs import Run
from explorer.store.tables import Tables

_VERSION = 3
_MOST_REQUESTS = 2000
# The percentiles of each class's layer scores that a typed prompt's path is drawn against.
BAND = (10, 50, 90)


def plan(inputs: Step, fits: Fits) -> list[Step]:
    title, version = "fitting the detector", calling("fisher", version=[_VERSION, load_prose()])
    step = derived(inputs, queries.DETECTOR, "", title, _detect, version=version, cost=12)
    return [replace(step, uses_model=True)]


def labels_of(prompts: pd.DataFrame) -> Labels:
    """Each class is dealt evenly into the folds. Repeats and look-alike pairs stay in one."""
    fit, same = prompts["split"] == "fit", folded(prompts)
    dealt = prompts.groupby(["split", "label"]).cumcount()
    paired = prompts["source"].isin(["starter_harmful", "starter_benign"])
    # A user's file may name those sources too, but only whole pairs share a row.
    paired &= prompts.duplicated(["split", "row"], keep=False)
    fold = (prompts["row"].where(paired, dealt) % FOLDS).groupby([fit, same]).transform("first")
    validation = (prompts["split"] == "validation") & ~same.isin(same[fit])
    harmful = prompts["label"] == "harmful"
    return Labels(harmful.to_numpy(), fold.where(fit, -1).to_numpy(), validation.to_numpy())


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
    prompts = data.prompts.merge(run.read(tables.TEXTS), on="position")
    readout, layer_scores = fit_readout(_places(data), labels_of(prompts))
    whole = readout.combine(layer_scores)
    longest = max(SHORT_TEXT, prompts["original"].drop(data.scored).str.strip().str.len().max())
    first, request_classifier = calibration_of(data.prompts, whole), _request_classifier(data)
    fitted = FittedDetector(
        run.model, run.suite, readout, first, longest, request_classifier=request_classifier
    )
    scores = _with_clauses(fitted, prompts.assign(score=whole))
    calibration = replace(calibration_of(data.prompts, scores), tail=first.tail)
    members = []
    for member, own in zip(readout.members, layer_scores.T, strict=True):
        harmful, benign = (np.percentile(one, BAND) for one in data.classes(own, "evaluation"))
        showcase = own[data.splits[SHOWCASE]]
        shown = {"harmful_band": harmful, "benign_band": benign, "showcase": showcase}
        members.append(vars(member) | shown)
    settings = {
        "detector": key_of([member.vector.tolist() for member in readout.members]),
        "file": None,
        "longest": longest,
        "fpr": calibration.fpr,
        "tail": calibration.tail,
        "scores": calibration.scores,
        "spare": calibration.out_of_fold_scores,
    }
    return result_tables([data.result(scores[data.scored], queries.DETECTOR)]) | {
        MEMBERS: pd.DataFrame(members),
        REQUEST_CLASSIFIER: pd.DataFrame([vars(request_classifier)]),
        CALIBRATION: pd.DataFrame([settings]),
    }


def _request_classifier(data: RunData) -> Member:
    """The fit prompts of both labels are its requests."""
    layer, protocol = requests.request_layer(data.run.shape.layers), requests.PROTOCOL
    asked = sorted(data.prompts["digest"][data.splits["fit"]])[:_MOST_REQUESTS]
    prose = models.extract(
        models.shared(data.run.model), load_prose(), [protocol], depth=layer + 1
    )[protocol]
    return requests.fit_request_classifier(
        layer, data.activations.layer(protocol, layer, asked), prose[:, -1]
    )


def _with_clauses(fitted: FittedDetector, prompts: pd.DataFrame) -> np.ndarray:
    """Each prompt's `score` as a whole, or its verdict's where it is read in parts."""
    unseen = prompts[~prompts["split"].isin(["fit", "validation"])]
    cut = unseen[unseen["text"].map(lambda text: len(text) > fitted.longest or bool(clauses(text)))]
    reader = replace(Reader.of(fitted), known=dict(zip(cut["text"], cut["score"], strict=True)))
    scores = prompts["score"].to_numpy(copy=True)
    scores[cut.index] = [fitted.net_score(one) for one in reader.verdicts(cut["text"].tolist())]
    return scores


def _places(data: RunData) -> Iterator[Place]:
    layers = candidate_layers(data.run.shape.layers)
    for protocol in (name for name in queries.protocols(data.run) if name in READ_PROTOCOLS):
        for layer, points in data.each_layer(protocol):
            if layer in layers:
                yield protocol, layer, points
