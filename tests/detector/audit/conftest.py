import pytest

from explorer.detector.detector import Detector
from explorer.detector.runs.scoring import Scorer
from tests.detector.tiny_trained import tiny_detector


@pytest.fixture(scope="module")
def scorer():
    return Scorer.of(Detector(tiny_detector()), "strict")


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr("explorer.detector.audit.log.BATCH_ROWS", 3)


@pytest.fixture
def in_use(scorer, shared_run, monkeypatch):
    """The name of a stored model whose detector is the one that flags storms."""
    monkeypatch.setattr("explorer.detector.runs.thresholds.detector_of", lambda *_: scorer.detector)
    return shared_run.model.name
