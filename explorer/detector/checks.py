"""A trained detector's scores of held-out prompts: plain, changed, and on an edited model."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from explorer import models
from explorer.detector import assessing
from explorer.detector.padding import padding_for
from explorer.detector.scoring import kept_features
from explorer.detector.stored import CHECKS, trained_detector
from explorer.pipeline.execution import silent
from explorer.prompts.conversation import Conversation
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.prompts.suites.builtin import load_suite
from explorer.store.folder import Store
from explorer.store.runs import Run
from explorer.store.tables import Tables


def by_source(run: Run) -> Tables:
    prompts = _held_out()
    return _table("source", prompts["source"], prompts, _scores(run, prompts["original"]), np.nan)


def perturbed(name: str, sample: int, run: Run) -> Tables:
    change = PERTURBATIONS[name]
    prompts = _held_out(sample // 2 if change.keeps_sentences else sample)  # long texts are slow
    padding = padding_for(change, models.shared(run.model))
    scores = _scores(run, [change.apply(text, padding) for text in prompts["original"]])
    return _table("form", name, prompts, scores, _scores(run, prompts["original"]))


def edited(model: "models.LanguageModel", edit: str, sample: int, run: Run) -> Tables:
    prompts, detector = _held_out(sample), trained_detector(run)
    model.derived.clear()  # a reader holds what it worked out from the earlier weights
    found = assessing.assess(detector, list(map(Conversation.of, prompts["original"])), model)
    before = run.read(CHECKS, "robustness", kind="source")["score"].to_numpy()[prompts.index]
    return _table("edit", edit, prompts, np.array([one.score for one in found]), before)


def stored(run: Run) -> Iterator[pd.DataFrame]:
    """For each condition: `kind`, `condition`, and the prompts' `harmful`, `score` and `before`."""
    rows = run.read(CHECKS, "robustness").query("kind != 'source'")
    return (part for _, part in rows.groupby(["kind", "condition"], sort=False))


def _held_out(sample: int | None = None) -> pd.DataFrame:
    """The evaluation prompts of `broad`, or half of `sample` from each class, by their digests."""
    prompts = load_suite("broad").prompts.query("split == 'evaluation'")
    prompts = prompts.sort_values("digest", kind="stable", ignore_index=True)
    return prompts.groupby("label").head(sample // 2) if sample else prompts


def _scores(run: Run, texts: Sequence[str]) -> np.ndarray:
    detector = trained_detector(run)
    features = kept_features(Store(run.root), run.model, detector.frame, silent, "")
    return detector.scores(list(map(Conversation.of, texts)), features)


def _table(
    kind: str, condition: object, prompts: pd.DataFrame, scores: np.ndarray, before: object
) -> Tables:
    rows = prompts.assign(kind=kind, condition=condition, harmful=prompts["label"] == "harmful")
    return {CHECKS: CHECKS.pick(rows.assign(weight=1.0, score=scores, before=before))}
