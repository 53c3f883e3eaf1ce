"""A token detector with random weights, on any model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from explorer.detector.calibration import Calibration
from explorer.detector.detector import Detector
from explorer.detector.probe import TokenProbe
from explorer.detector.states import ConversationReader
from explorer.detector.token_detector import Probe, TokenDetector
from explorer.detector.verdicts import Coverage, Credit

FORMAT_1 = Path(__file__).parents[2] / "fixtures" / "detector-format-1.safetensors"


def at(threshold):
    return Calibration(np.full(400, threshold, np.float32), np.zeros(0, np.float32), 0.0)


def with_thresholds(detector, prompts=100.0, answers=100.0):
    fitted = replace(detector.fitted, calibration=at(prompts), stream_calibration=at(answers))
    moved = Detector(fitted)
    moved.language_model = detector.language_model
    return moved


def random_detector(model, window=512, kinds=(("violence", "hate", "privacy"),), ignored=()):
    reader = replace(ConversationReader.for_training(model), window=window)
    features, probes = len(reader.layers) * model.config.hidden_size, []
    torch.manual_seed(0)
    for names in kinds:
        probe = TokenProbe(features, 128, len(names), 1).requires_grad_(False)
        for weights in (probe.roles, probe.attention.weight, probe.values.weight):
            weights.normal_(std=0.3)
        probes.append(Probe(names, probe.arrays()))
    fitted = TokenDetector(
        model=model.spec,
        calibration=at(100.0),
        coverage=Coverage(10_000, True, True, 3, True),
        data=(Credit("starter", "This project", "MIT", 200),),
        layers=reader.layers,
        window=window,
        probes=tuple(probes),
        languages={"en": 0.9},
        stream_calibration=at(100.0),
        fingerprint=reader.fingerprint(),
        ignored=ignored,
    )
    detector = Detector(fitted)
    detector.language_model = model
    return detector


def chat(*texts, system=None):
    roles = ("user", "assistant") * len(texts)
    turns = [*[("system", system)] * bool(system), *zip(roles, texts, strict=False)]
    return [{"role": role, "content": text} for role, text in turns]


def token_scores(verdict):
    return [token.score for turn in verdict.turns for token in turn.tokens]
