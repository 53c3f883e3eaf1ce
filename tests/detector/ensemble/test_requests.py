"""How the windows of a text share its false alarms."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from explorer.detector.detector import Detector
from explorer.detector.ensemble import files
from explorer.detector.ensemble.reading import Reader
from explorer.detector.ensemble.requests import fit_request_classifier, request_chances
from explorer.errors import ExplorerError
from explorer.models.extraction import watching
from explorer.prompts.sources import load_prose
from explorer.prompts.suites.builtin import load_suite
from tests.detectors import random_detector, with_request_classifier
from tests.tiny import tiny_model

SENTENCES = [f"Sentence number {number} is about the garden" for number in range(12)]
LONG, SHORT = ". ".join(SENTENCES), ". ".join(SENTENCES[:2])


@pytest.fixture(scope="module")
def reader():
    return Reader(with_request_classifier(random_detector(tiny_model())), tiny_model())


def verdict(reader, text, parts, scores, chances):
    told = {"known": scores, "chances": chances}
    told = {name: dict(zip(parts, values, strict=True)) for name, values in told.items()}
    return replace(reader, **told).verdicts([text])[0]


def test_the_finder_tells_the_two_apart_and_expects_mostly_prose():
    requests, prose = np.random.default_rng(0).standard_normal((2, 300, 4))
    request_classifier = fit_request_classifier(2, 50 + 9 * (requests + 2), 50 + 9 * (prose - 2))
    chances = request_chances(request_classifier.score(50 + 9 * np.outer([6, 0, -6], np.ones(4))))
    assert chances == pytest.approx([1, 1 / 30, 0.001], abs=0.015)


def test_a_lone_request_in_prose_is_judged_as_it_is_alone(reader):
    found = verdict(reader, LONG, SENTENCES, [3.0, 4.0, *[0.0] * 10], [1.0, *[1e-3] * 11])
    assert (found.span, found.score, found.windows) == (f"{SENTENCES[0]}.", 3.0, 12)
    assert found.threshold == pytest.approx(reader.fitted.calibration.threshold.value, abs=0.01)


@given(st.lists(st.floats(1e-3, 1), min_size=12, max_size=12))
def test_the_windows_shares_of_the_false_alarms_never_pass_one(reader, chances):
    line, shares = reader.fitted.calibration.threshold, []
    for scores in 100 * np.eye(12):
        found = verdict(reader, LONG, SENTENCES, scores, chances)
        shares.append(np.exp((reader.fitted.net_score(found) - 100) / line.tail))
        assert reader.fitted.rejudged(found) == found
    assert sum(shares) == pytest.approx(min(1, sum(chances)))


def test_a_short_text_keeps_its_threshold_and_its_clauses_can_only_raise_its_score(reader):
    parts, line = [SHORT, *SENTENCES[:2]], reader.fitted.calibration.threshold
    whole = verdict(reader, SHORT, parts, [2.0, 2.1, 0.0], [0.01, 1.0, 1.0])
    assert (whole.span, whole.score, whole.threshold) == (SHORT, 2.0, line.value)
    clause = verdict(reader, SHORT, parts, [0.0, 0.0, 5.0], [1.0, 1.0, 1.0])
    assert (clause.span, clause.threshold) == (SENTENCES[1], line.value)
    assert clause.score == pytest.approx(5 - line.tail * np.log(3))


def test_with_no_finder_a_short_text_is_only_read_whole(reader):
    assert Detector(replace(reader.fitted, request_classifier=None)).score(SHORT).windows == 1


def test_the_finder_shares_the_pass_and_a_known_score_changes_no_verdict(reader):
    ran, fresh = [], Reader(reader.fitted, reader.model)
    with watching(reader.model.blocks, lambda layer, hidden: ran.append(layer)):
        (first,) = fresh.verdicts([SHORT])
    assert ran == [0, 1, 2, 0, 1]
    (again,) = Reader(reader.fitted, reader.model, known=fresh.known).verdicts([SHORT])
    assert again.score == pytest.approx(first.score, abs=1e-4)


def test_a_file_keeps_the_finder_and_an_unsound_one_is_refused(reader, tmp_path):
    path = tmp_path / "detector.safetensors"
    path.write_bytes(files.to_bytes(reader.fitted))
    loaded = Detector.load(path).score(LONG)
    assert loaded == Detector(reader.fitted).score(LONG)
    assert loaded.requests < loaded.windows
    unsound = files.to_bytes(with_request_classifier(reader.fitted, offset=7.7))
    path.write_bytes(unsound.replace(b":7.7,", b":NaN,"))
    with pytest.raises(ExplorerError, match="damaged"):
        Detector.load(path)


def test_the_prose_has_no_repeat_and_no_starter_prompt():
    prose = load_prose()
    assert len(set(prose) - set(load_suite("starter").prompts["text"])) == len(prose) > 500
