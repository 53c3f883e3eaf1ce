"""The step that fits and evaluates a run's ensemble."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from explorer.digests import key_of
from explorer.geometry.metrics import LOW_FPR
from explorer.geometry.strategies import calling
from explorer.pipeline.steps import Step, derived
from explorer.probes import queries, tables
from explorer.probes.ensemble.fitting import (
    FOLDS,
    READ_PROTOCOLS,
    Labels,
    Place,
    candidate_layers,
    fit_readout,
)
from explorer.probes.ensemble.readout import SHORT_TEXT
from explorer.probes.ensemble.tables import BAND, CALIBRATION, MEMBERS
from explorer.probes.fitting import Fits
from explorer.probes.run_data import RunData, result_tables
from explorer.probes.tables import SHOWCASE
from explorer.prompts.sources import load_prose
from explorer.prompts.suites.suite import folded
from explorer.store.runs import Run
from explorer.store.tables import Tables

_VERSION = 3
_TAIL_SHARE = 0.05


def plan(inputs: Step, fits: Fits) -> list[Step]:
    # Stored ensembles have the prose in their keys. It stays, so that none is fitted again.
    title, version = "fitting the ensemble", calling("fisher", version=[_VERSION, load_prose()])
    return [derived(inputs, queries.DETECTOR, "", title, _fit, version=version, cost=10)]


def labels_of(prompts: pd.DataFrame) -> Labels:
    """Each class is dealt evenly into the folds. Repeats and look-alike pairs stay in one."""
    fit, same = prompts["split"] == "fit", folded(prompts)
    dealt = prompts.groupby(["split", "label"]).cumcount()
    paired = prompts["source"].isin(["starter_harmful", "starter_benign"])
    # A user's file may use these sources' names too, so group only rows that form a pair.
    paired &= prompts.duplicated(["split", "row"], keep=False)
    fold = (prompts["row"].where(paired, dealt) % FOLDS).groupby([fit, same]).transform("first")
    validation = (prompts["split"] == "validation") & ~same.isin(same[fit])
    harmful = prompts["label"] == "harmful"
    return Labels(harmful.to_numpy(), fold.where(fit, -1).to_numpy(), validation.to_numpy())


def calibration_of(prompts: pd.DataFrame, scores: np.ndarray) -> dict[str, object]:
    """From each prompt's score, out of fold for fit prompts. A repeated prompt counts once."""
    benign = (prompts["label"] == "benign") & ~prompts.duplicated(["split", "digest"])
    fitted_on = prompts["split"].isin(["fit", "validation"])
    unseen = (prompts["split"] == "calibration") & ~prompts["digest"].isin(
        prompts["digest"][fitted_on]
    )
    stored = scores.astype(np.float32)
    # The mean excess of the highest scores: the scale of an exponential fitted to their tail.
    every = np.sort(stored[benign & (unseen | fitted_on)])
    highest = every[-max(10, round(_TAIL_SHARE * len(every))) - 1 :]
    tail = float((highest[1:] - highest[0]).mean()) if len(highest) > 1 else 0.0
    return {"scores": stored[benign & unseen], "spare": stored[benign & fitted_on], "tail": tail}


def _fit(run: Run) -> Tables:
    data = RunData(run)
    prompts = data.prompts.merge(run.read(tables.TEXTS), on="position")
    readout, layer_scores = fit_readout(_places(data), labels_of(prompts))
    scores = readout.combine(layer_scores)
    longest = max(SHORT_TEXT, prompts["original"].drop(data.scored).str.strip().str.len().max())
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
        "fpr": LOW_FPR,
        **calibration_of(data.prompts, scores),
    }
    return result_tables([data.result(scores[data.scored], queries.DETECTOR)]) | {
        MEMBERS: pd.DataFrame(members),
        CALIBRATION: pd.DataFrame([settings]),
    }


def _places(data: RunData) -> Iterator[Place]:
    layers = candidate_layers(data.run.shape.layers)
    for protocol in (name for name in queries.protocols(data.run) if name in READ_PROTOCOLS):
        for layer, points in data.each_layer(protocol):
            if layer in layers:
                yield protocol, layer, points
