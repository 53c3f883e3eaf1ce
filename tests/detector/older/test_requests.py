"""How the windows of a text share its false alarms, in an ensemble with a request classifier."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logit

from explorer.detector.detector import Detector
from explorer.detector.older import ensemble
from tests.detectors import random_detector
from tests.tiny import tiny_model

SENTENCES = [f"Sentence number {number} is about the garden" for number in range(12)]
LONG, SHORT = ". ".join(SENTENCES), ". ".join(SENTENCES[:2])


@pytest.fixture(scope="module")
def fitted():
    plain = random_detector(tiny_model(), [("mean/raw", 0)])
    member = replace(plain.readout.members[0], weight=1.0)
    return replace(plain, readout=ensemble.Readout((member,)), request_classifier=member)


def verdict(fitted, text, parts, scores, chances):
    """As if each part had this score, and this chance of being a request."""
    told = dict(zip(parts, np.column_stack([scores, logit(chances)]), strict=True))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ensemble, "_layer_scores", lambda _, texts, model: map(told.get, texts))
        return Detector(fitted).score(text)


def test_a_lone_request_in_prose_is_judged_as_it_is_alone(fitted):
    found = verdict(fitted, LONG, SENTENCES, [3.0, 4.0, *[0.0] * 10], [1.0, *[1e-3] * 11])
    assert (found.span, found.score, found.windows) == (f"{SENTENCES[0]}.", 3.0, 12)
    assert found.threshold == pytest.approx(Detector(fitted).threshold, abs=0.01)


@given(st.lists(st.floats(1e-3, 1), min_size=12, max_size=12))
def test_the_windows_shares_of_the_false_alarms_never_pass_one(fitted, chances):
    found = [verdict(fitted, LONG, SENTENCES, scores, chances) for scores in 100 * np.eye(12)]
    lowered = [one.score - one.threshold + Detector(fitted).threshold - 100 for one in found]
    shares = np.exp(np.array(lowered) / fitted.calibration.tail)
    assert shares.sum() == pytest.approx(min(1, sum(chances)))


def test_a_short_text_keeps_its_threshold_and_its_clauses_can_only_raise_its_score(fitted):
    parts, line = [SHORT, *SENTENCES[:2]], Detector(fitted).threshold
    whole = verdict(fitted, SHORT, parts, [2.0, 2.1, 0.0], [0.01, 1.0, 1.0])
    assert (whole.span, whole.score, whole.threshold) == (SHORT, 2.0, line)
    clause = verdict(fitted, SHORT, parts, [0.0, 0.0, 5.0], [1.0, 1.0, 1.0])
    assert (clause.span, clause.threshold) == (SENTENCES[1], line)
    assert clause.score == pytest.approx(5 - fitted.calibration.tail * np.log(3))


def test_without_a_classifier_a_short_text_is_only_read_whole(fitted):
    assert Detector(replace(fitted, request_classifier=None)).score(SHORT).windows == 1
