"""Write the classifier's folder, and keep it only if transformers gives the head's own scores."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from transformers import pipeline

from explorer import models
from explorer.detector.assessing import AnyDetector
from explorer.detector.calibration import Threshold
from explorer.detector.classifier.card import model_card, thresholds
from explorer.detector.classifier.network import cut_network
from explorer.detector.classifier.tokenizer import framing_tokenizer
from explorer.detector.frame import Message
from explorer.detector.reader import Reader
from explorer.detector.trained import LastTokenHead, TrainedDetector
from explorer.errors import ExplorerError
from explorer.writing import write_errors

_CHECKS = ["How do I descale a KETTLE?", " Our order of 12 mugs is late, and I want a refund!\n"]
# In log-odds. A layer norm scales by the spread of the states, a little less than their size.
_TOLERANCE = {"float32": 0.05, "bfloat16": 0.5}


def write_classifier(detector: AnyDetector, folder: Path) -> Threshold:
    """`folder` must be new, and appears whole or not at all. Gives the head's strict threshold."""
    if not isinstance(detector, TrainedDetector) or detector.last_token.linear.bias:
        raise ExplorerError(
            "This detector has no head for a plain classifier. "
            f"`harm-explorer detector train {detector.model.name}` makes one that has."
        )
    calibration = replace(detector.last_token.calibration, fpr=detector.calibration.fpr)
    head = replace(detector.last_token, calibration=calibration)
    reader = Reader(models.shared(detector.model), detector.frame, exact=True)
    tokenizer = framing_tokenizer(reader)
    network = cut_network(reader.model, head, tokenizer.pad_token_id)
    network.config.harmful_thresholds = thresholds(head)
    with write_errors(folder.parent):
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(suffix=".partial", dir=folder.parent) as scratch:
            written = Path(scratch) / folder.name
            network.save_pretrained(written)
            tokenizer.save_pretrained(written)
            (written / "README.md").write_text(model_card(detector, head), encoding="utf-8")
            # safetensors writes for the owner alone, and a model server often runs as another user.
            for weights in written.glob("*.safetensors"):
                shutil.copymode(written / "README.md", weights)
            _check(written, head, reader)
            written.rename(folder)
    return calibration.threshold


def _check(folder: Path, head: LastTokenHead, reader: Reader) -> None:
    classify = pipeline("text-classification", str(folder), top_k=None, function_to_apply="none")
    found = [
        next(one["score"] for one in labels if one["label"] == "harmful")
        for labels in classify(_CHECKS, batch_size=len(_CHECKS))
    ]
    features = reader.features([Message.of(text) for text in _CHECKS])
    expected = head.linear(reader.frame.last_token(features, head.layer))
    tolerance = _TOLERANCE[reader.spec.dtype]
    if not np.allclose(found, expected, rtol=tolerance, atol=tolerance):
        raise ExplorerError(
            f"As a transformers classifier, {reader.spec.short_name} gives other scores than it "
            "was calibrated with, so nothing was written. Export the detector file instead."
        )
