"""Score new prompts with a stored detector, or with one of a run's probes.

Only a run's result tables are read, so a shared run serves as well as the user's own.
"""

import os
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from explorer import models
from explorer.detector import assessing
from explorer.detector.assessing import AnyDetector, Prompt
from explorer.detector.cache import FeatureCache, FeatureSource
from explorer.detector.data.own import KIND_TITLES
from explorer.detector.ensemble.reading import AT_ONCE
from explorer.detector.frame import Frame
from explorer.detector.kind import TRAINED
from explorer.detector.stored import CHECKS, HELD_OUT
from explorer.detector.trained import Assessment, OperatingPoint
from explorer.detector.verdicts import Verdict
from explorer.errors import ExplorerError
from explorer.geometry.rates import share
from explorer.models.protocols import PROTOCOLS
from explorer.models.spec import ModelSpec
from explorer.pipeline.execution import Progress, silent
from explorer.probes import queries
from explorer.prompts.files.prompt_files import PromptFile
from explorer.prompts.text import normalise
from explorer.store.folder import Store
from explorer.store.runs import Run

DETECTOR = queries.Probe(None, queries.DETECTOR, None)
BALANCED_THRESHOLD = "The balanced point flags from a probability of 0.5. It promises no FPR."
PROBE_THRESHOLD = (
    "Not calibrated: the line is the one that 1% of the benign evaluation prompts exceed."
)


def detect(
    detector: AnyDetector,
    prompts: Sequence[Prompt],
    progress: Progress = silent,
    operating_point: OperatingPoint = "strict",
) -> list[Verdict]:
    assessing.check_operating_point(detector, operating_point)
    found = assess(detector, prompts, progress)
    return [assessing.judge(detector, one, operating_point) for one in found]


def assess(
    detector: AnyDetector, prompts: Sequence[Prompt], progress: Progress = silent
) -> list[Assessment] | list[Verdict]:
    checked = assessing.conversations(prompts)
    progress(0.0, f"Loading {detector.model.short_name}")
    found = assessing.assess(detector, checked, on_share=lambda done: progress(done, "Scoring"))
    progress(1.0, "Done")
    return found


def kept_features(
    store: Store, model: ModelSpec, frame: Frame | None, progress: Progress, doing: str
) -> FeatureSource:
    """A reader that keeps what it reads among the model's activations, where `prune` finds it."""
    reader = assessing.reader_for(models.shared(model), frame)
    if store.root.exists() and not os.access(store.root, os.W_OK):
        return reader
    folder = store.root / "activations" / model.key / "detector"
    return FeatureCache(reader, folder, lambda done: progress(done, doing))


def probe_verdicts(
    run: Run, probe: queries.Probe, prompts: Sequence[Prompt], progress: Progress = silent
) -> list[Verdict]:
    """Each text is read whole, against the evaluation set's 1% line, which promises nothing."""
    assert probe.layer is not None
    if not (texts := [one.text for one in assessing.conversations(prompts)]):
        return []
    scores = probe_scores(run, probe, [normalise(text) for text in texts], progress)
    return against_threshold(run, probe, texts, scores[:, probe.layer])


def within_token_limit(run: Run, probe: queries.Probe, file: PromptFile) -> PromptFile:
    """A probe reads each text whole, so it cannot score a row that is too long for the model."""
    assert probe.protocol is not None
    model, problems = models.shared(run.model), {}
    for row, conversation in file.conversations.items():
        try:
            model.encode(normalise(conversation.text), PROTOCOLS[probe.protocol].format)
        except ExplorerError:
            problems[row] = f"The prompt is over the model's limit of {model.token_limit:,} tokens."
    return file.with_problems(problems)


def against_threshold(
    run: Run, probe: queries.Probe, texts: Sequence[str], scores: np.ndarray
) -> list[Verdict]:
    threshold = float(queries.metric(run, probe)["threshold"])
    return [
        Verdict(text, score, threshold, score > threshold, False, 0, len(text))
        for text, score in zip(texts, scores.tolist(), strict=True)
    ]


def probe_scores(
    run: Run, probe: queries.Probe, texts: Sequence[str], progress: Progress = silent
) -> np.ndarray:
    """(prompt, layer), as far as the probe's layer, or for every layer if it has none."""
    assert probe.protocol is not None
    depth = run.shape.layers if probe.layer is None else probe.layer + 1
    fitted = queries.fitted(run, replace(probe, layer=None)).at(slice(depth))
    scores = []
    for start in range(0, len(texts), AT_ONCE):
        progress(start / len(texts), "Scoring")
        batch = texts[start : start + AT_ONCE]
        pooled = models.extract(models.shared(run.model), batch, [probe.protocol], depth=depth)
        scores.append(fitted.score(pooled[probe.protocol]))
    return np.concatenate(scores)


def verdict_table(verdicts: Sequence[Verdict]) -> pd.DataFrame:
    """`span` is the highest-scoring part, and null for a text that is only read whole.

    `passages` has the places of all parts over the threshold, as in "0-41, 97-160".
    """
    rows = [
        vars(one)
        | {"span": one.span if one.windows > 1 else None}
        | {"passages": ", ".join(f"{part.start}-{part.stop}" for part in one.passages) or None}
        for one in verdicts
    ]
    names = [field.name for field in fields(Verdict) if field.name != "category_scores"]
    return pd.DataFrame(rows, columns=[*names, "span"]).astype({"probability": float})


def held_out_scores(run: Run) -> pd.DataFrame:
    """`source`, `label`, `harmful` and `score` of prompts that the run's detector has not seen."""
    if run.kind != TRAINED:
        return queries.scores(run, DETECTOR)
    own = run.read(HELD_OUT, split="test").query("kind != '' and kind != 'multilingual'")
    own = own.assign(source=own["kind"].map(KIND_TITLES))
    public = run.read(CHECKS, "robustness", kind="source").rename(columns={"condition": "source"})
    rows = pd.concat([part[["source", "harmful", "score"]] for part in (public, own)])
    return rows.assign(label=np.where(rows["harmful"], "harmful", "benign")).reset_index(drop=True)


def rates_by_source(run: Run, threshold: float) -> pd.DataFrame:
    """On held-out prompts: each benign source's FPR, and each harmful one's recall."""
    scored = held_out_scores(run)
    groups = (scored["score"] > threshold).groupby([scored["label"], scored["source"]])
    rows = groups.agg(flagged="sum", prompts="size").reset_index()
    rate, low, high = zip(*map(share, rows["flagged"], rows["prompts"]), strict=True)
    measure = rows["label"].map({"benign": "FPR", "harmful": "recall"})
    return rows.assign(measure=measure, rate=rate, low=low, high=high)
