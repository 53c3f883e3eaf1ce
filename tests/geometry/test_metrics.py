import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.plain_analysis import plain_metrics
from explorer.geometry import bootstrap
from explorer.geometry.metrics import auroc, d_prime, roc


def sample(seed, harmful, benign, levels):
    """Few levels make many ties."""
    rng = np.random.default_rng(seed)
    labels = rng.permutation(np.arange(harmful + benign) < harmful)
    scores = np.round((rng.normal(size=len(labels)) + labels) * levels)
    return scores, labels, rng.choice(["a", "b"], len(labels))


samples = st.builds(
    sample,
    st.integers(0, 999),
    st.integers(1, 50),
    st.sampled_from([1, 7, 100, 200, 250]),
    st.sampled_from([0, 1, 5, 1e6]),
)


def test_answers_known_by_hand():
    scores = np.array([*range(200), 197.5, 196.5, 500, -1])
    harmful = np.arange(204) >= 200
    curve = roc(scores, harmful)
    assert auroc(scores, harmful) == (198 + 197 + 200) / 800
    assert (curve.tpr_at(), curve.threshold_at()) == (0.5, 197)
    assert d_prime(np.array([3.0, 5, -1, 1]), np.array([True, True, False, False])) == 4


@given(samples)
def test_metrics_equal_scikit_learn(drawn):
    scores, harmful, _ = drawn
    curve = roc(scores, harmful)
    assert (curve.area, curve.tpr_at()) == pytest.approx(plain_metrics(scores, harmful))
    assert auroc(scores, harmful) == pytest.approx(curve.area)


@given(samples)
def test_the_line_is_the_lowest_that_holds_false_alarms_to_one_percent(drawn):
    scores, harmful, _ = drawn
    line = roc(scores, harmful).threshold_at()
    assert (scores[~harmful] > line).mean() <= 0.01 < (scores[~harmful] >= line).mean()


@given(samples)
def test_resamples_equal_scikit_learn_on_the_same_draws(drawn):
    scores, harmful, sources = drawn
    found = bootstrap.resampled_metrics(*drawn)
    assert len(found) == 1000
    for counts, metrics in zip(
        next(bootstrap.resample_counts(harmful, sources))[:3], found, strict=False
    ):
        rows = np.repeat(np.arange(len(scores)), counts)
        assert sorted(sources[rows]) == sorted(sources)
        assert tuple(metrics) == pytest.approx(plain_metrics(scores[rows], harmful[rows]))


def test_a_paired_interval_sees_a_small_steady_gain_that_separate_ones_miss():
    scores, harmful, sources = sample(0, 200, 200, 1e6)
    better = scores + 5e4 * harmful
    low, high = (bootstrap.intervals(one, harmful, sources) for one in (scores, better))
    assert low.auroc_low < high.auroc_low < low.auroc_high
    assert bootstrap.paired_intervals(better, scores, harmful, sources).auroc_low > 0
