"""What a user's threshold outlives, and which detector it makes the default."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

import explorer
from explorer import Detector
from explorer.detector.runs import calibrating, catalogue, loading, scoring, thresholds
from explorer.prompts.conversation import Conversation
from explorer.prompts.files.prompt_files import read_prompt_file
from tests.apps import open_page, typed, words
from tests.detector.live.random_probes import chat
from tests.detector.tiny_trained import sentence, tiny_detector
from tests.detector.typed import TRAFFIC, written
from tests.released import MODEL, WRITTEN, released_store
from tests.stores import command

RUNS = WRITTEN["runs"]


@pytest.fixture
def store(tmp_path, monkeypatch):
    return released_store(tmp_path, monkeypatch)


@pytest.fixture
def traffic(tmp_path):
    return read_prompt_file(written(tmp_path, TRAFFIC))


def test_a_calibrated_detector_outlives_its_run_in_the_example(store, monkeypatch, capsys):
    run = store.by_id(RUNS["corrected"])
    monkeypatch.setattr(loading, "RETIRED", {run.id: loading.stored_in(run).digest()})
    for name in ("corrected", "trained"):
        store.by_id(RUNS[name]).manifest.unlink()
    thresholds.reset(store, store.by_id(RUNS["ensemble"]))
    shutil.rmtree(store.imported)
    found, expected = explorer.score(MODEL, WRITTEN["prompts"]), WRITTEN["detectors"]["corrected"]
    assert found["score"].tolist() == pytest.approx(
        [one["score"] for one in expected["verdicts"]], abs=2e-3
    )
    assert found["threshold"][0] == pytest.approx(expected["threshold"], abs=1e-4)
    assert "Probability of harm" in words(typed("Hello"))
    assert not any(open_page(name).error for name in ("try_prompt", "robustness", "overview"))
    assert command(capsys, "calibrate", MODEL, "--fpr=0.2")[0] == 0
    assert catalogue.find(store, MODEL).id == run.id
    status, _, said = command(capsys, "calibrate", MODEL, "--reset")
    assert (status, "is retired" in said) == (0, True), said
    assert catalogue.find(store, MODEL).id == RUNS["ensemble"]


def test_a_corrected_detector_outlives_the_one_that_it_corrected(store):
    store.by_id(RUNS["trained"]).manifest.unlink()
    found, expected = explorer.score(MODEL, WRITTEN["prompts"]), WRITTEN["detectors"]["corrected"]
    assert found["score"][0] == pytest.approx(expected["verdicts"][0]["score"], abs=2e-3)
    assert found["threshold"][0] == pytest.approx(expected["threshold"], abs=1e-4)
    assert not any(open_page(name).error for name in ("try_prompt", "robustness", "runs"))


def test_an_older_runs_starters_match_the_same_prompts_typed(store):
    run = store.by_id(RUNS["trained"])
    detector, starters = thresholds.detector_of(store, run), loading.stored_in(run).starters()
    assert len(starters) == 7
    for one in starters.values():
        stored, fresh = detector.judge(one), detector.score(one.conversation)
        assert stored.score == pytest.approx(fresh.score, abs=2e-3)
        assert stored.category_scores == pytest.approx(fresh.category_scores, abs=2e-3)


def test_a_trial_displaces_no_calibrated_detector(store):
    trial, whole = store.by_id(RUNS["trained"]), store.by_id(RUNS["imported"])
    ensemble = store.by_id(RUNS["ensemble"])
    assert catalogue.is_trial(trial)
    assert catalogue.default_among(store, [trial, ensemble]) is ensemble
    thresholds.reset(store, ensemble), thresholds.reset(store, whole)
    assert catalogue.default_among(store, [trial, ensemble]) is trial
    assert catalogue.default_among(store, [trial, whole, ensemble]) is whole
    full = replace(trial, suite="built-in", settings=trial.settings | {"sample": 1.0})
    assert catalogue.default_among(store, [full, whole]) is full
    sampled = replace(full, settings=trial.settings | {"sample": 0.5})
    assert catalogue.default_among(store, [sampled, full]) is full


def test_a_threshold_is_set_again_on_the_same_traffic_which_goes_with_it(store, traffic, tmp_path):
    earlier, run = store.by_id(RUNS["ensemble"]), store.by_id(RUNS["trained"])
    calibrating.calibrate(store, earlier, traffic, fpr=0.1)
    calibrating.calibrate(store, earlier, fpr=0.05)
    again = calibrating.calibrate_again(store, earlier, run)
    assert again.threshold == pytest.approx(max(one.score for one in again.score(TRAFFIC)))
    assert thresholds.own_origin(store, run) == "on traffic.txt"
    thresholds.reset(store, run)
    assert thresholds.traffic_of(store, run) is None
    with pytest.raises(explorer.ExplorerError, match="no copy"):
        calibrating.calibrate_again(store, store.by_id(RUNS["corrected"]), run)


def test_two_writers_lose_nothing(store, traffic):
    run = store.by_id(RUNS["trained"])
    calibrating.calibrate(store, run, fpr=0.1)
    with ThreadPoolExecutor(2) as threads:
        first = threads.submit(calibrating.calibrate, store, run, traffic)
        second = threads.submit(calibrating.calibrate, store, run, fpr=0.2)
        first.result(), second.result()
    threshold = thresholds.detector_of(store, run).fitted.calibration.threshold
    assert (threshold.prompts, threshold.fpr) == (len(TRAFFIC), 0.2)


def test_the_promise_names_its_prompts_and_the_sources_that_differ(store, traffic):
    run = store.by_id(RUNS["ensemble"])
    detector = calibrating.calibrate(store, run, traffic, fpr=0.05)
    over, under = (scoring.rates_by_source(run, line) for line in (-99, 99))
    assert "those of traffic.txt" in (said := scoring.promise_beside(store, run, detector, over))
    assert "differ from them" in said and "(100.0%)" in said
    assert "differ" not in scoring.promise_beside(store, run, detector, under)


def test_a_logs_answers_set_the_streams_threshold_if_they_are_enough():
    detector = Detector(tiny_detector()).at_rate(0.2)
    log = [Conversation.of(chat(sentence(n), sentence(-n), "Thanks")) for n in range(1, 15)]
    readings = list(detector.read(log))
    fitted = detector.fitted.calibrated_on(readings)
    peak = max(token.score for one in readings for token in one.turns[1].tokens)
    assert fitted.stream_calibration.threshold.value == peak
    assert fitted.calibration.threshold.value == max(one.net_score("all") for one in readings)
    assert (fitted.coverage.answers, fitted.coverage.turns) == (True, 3)
    few = detector.fitted.calibrated_on(readings[:13])
    assert few.stream_calibration is detector.fitted.stream_calibration
