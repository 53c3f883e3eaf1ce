"""Stored trained detectors that take no training: `tiny_detector`, with any changes."""

from dataclasses import replace

import pandas as pd

from explorer import models
from explorer.detector import file
from explorer.detector.detector import Detector
from explorer.detector.runs.kind import TRAINED, TRAINING
from explorer.detector.runs.tables import FILE, HELD_OUT
from explorer.detector.runs.trained import READINGS
from explorer.detector.training.starters import STARTERS
from explorer.digests import key_of
from explorer.pipeline.execution import execute, silent
from explorer.pipeline.steps import Plan, Step
from explorer.prompts.conversation import Conversation
from explorer.store.runs import Run
from tests.detector.tiny_trained import CALM, STORMY, tiny_detector


def stored_tiny(store, name="built-in", seen=(), **changes):
    fitted = replace(tiny_detector(), **changes)
    detector, content = Detector(fitted), file.to_bytes(fitted)
    starters = dict(zip(STARTERS, detector.read([*STARTERS.values()]), strict=True))
    stored = {
        "digest": key_of(name),
        "file": content,
        "starters": READINGS.dump_json(starters).decode(),
        "seen": [Conversation.of(text).digest for text in seen],
    }
    held_out = pd.DataFrame(
        {"harmful": [False, True], "score": [one.score for one in detector.score([CALM, STORMY])]}
    ).assign(source="messages", kind="chat", language="en", split="test", before=float("nan"))
    tables = {FILE: pd.DataFrame([stored]), HELD_OUT: HELD_OUT.pick(held_out)}
    settings = {"sources": [], "sample": 1.0, "own_prompts": 0}
    shape = models.describe(fitted.model)
    run = Run(key_of(name)[:12], TRAINED, fitted.model, shape, name, store.root, settings=settings)
    step = Step(TRAINING, "", key_of(TRAINING, name), "training", lambda run: tables)
    return execute(store, [Plan(run, [step])], silent)[0]
