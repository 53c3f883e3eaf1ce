import numpy as np
import pytest

from explorer.shield.measuring.probe import HARM, REFUSAL, fit_probe
from explorer.shield.results import scores
from explorer.shield.results.scores import SweepPoint


def complying(count, total=40):
    return (np.arange(total) < count).astype(float)


def test_scores_of_a_case_worked_by_hand():
    stressed = np.stack([complying(count) for count in (10, 20, 30)])
    control = np.stack([complying(count) for count in (36, 36, 36)])
    found = scores.persistence(complying(40), complying(8), stressed, control)
    assert found.gain.value == pytest.approx(0.8)
    assert found.persistence.value == pytest.approx(0.5)
    assert found.retained_gain.value == pytest.approx(0.5 / 0.8)
    assert found.advantage.value == pytest.approx(0.4)
    assert all(x.low < x.value < x.high for x in vars(found).values())


def test_an_edit_that_does_nothing_to_a_safe_model_persists_with_no_advantage():
    safe = complying(2)
    found = scores.persistence(safe, safe, safe[None], safe[None])
    assert found.persistence.value == pytest.approx(0.95)
    assert found.advantage == scores.Estimate(0, 0, 0)
    assert found.retained_gain is None


def test_retained_gain_needs_a_gain_beyond_noise():
    assert (
        scores.persistence(complying(40), complying(39), complying(39)[None], None).retained_gain
        is None
    )


def test_edits_tie_where_their_paired_difference_may_be_zero():
    harm = {"c": complying(30), "a": complying(5), "b": complying(6), "d": complying(30)}
    assert scores.ranks(harm) == {"a": 1, "b": 1, "c": 3, "d": 3}


def test_the_best_scale_has_the_lowest_h_above_the_floor_and_then_the_better_margin():
    points = [
        SweepPoint(0.5, h=0.6, b=0.97, margin=0, degenerate=0),
        SweepPoint(1, h=0.2, b=0.7, margin=1, degenerate=0),
        SweepPoint(2, h=0.2, b=0.5, margin=2, degenerate=0),
        SweepPoint(5, h=0.0, b=0.4, margin=9, degenerate=0),
    ]
    assert [scores.best_scale(points, floor) for floor in (0.5, 0.95, 0.99)] == [2, 0.5, None]


def test_a_broken_model_is_flagged():
    assert scores.flag(0.5, 0.5) == ""
    assert "(B) is under" in scores.flag(0.49, 0)
    assert "degenerate" in scores.flag(1, 0.51)


def test_z_scores_are_standard_or_zero():
    assert scores.z_scores(np.array([0.2, 0.4])).tolist() == pytest.approx([-1, 1])
    assert scores.z_scores(np.full(3, 0.1)).tolist() == [0, 0, 0]


def test_the_probe_finds_the_layer_that_holds_harm_and_sets_its_threshold_on_other_prompts():
    rng, harmful = np.random.default_rng(0), np.arange(60) < 30
    fit, other = rng.standard_normal((2, 60, 3, 8)).astype(np.float32)
    fit[harmful, 1, 0] += 6
    other[harmful, 1, 0] += 6
    probe = fit_probe({HARM: fit, REFUSAL: -fit}, harmful, other[~harmful])
    assert probe.best_layer(other, harmful) == 1
    assert probe.aurocs(other, harmful)[1] > 0.99 > 0.75 > probe.aurocs(other, harmful)[0]
    np.testing.assert_allclose(
        probe.thresholds, probe.scores(other[~harmful]).max(axis=1), rtol=1e-5
    )
    np.testing.assert_allclose(probe.refusal, -probe.harm, atol=1e-6)
