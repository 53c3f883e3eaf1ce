import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.covariance import ledoit_wolf
from sklearn.decomposition import PCA

from benchmarks.plain_analysis import plain_soft_auc, plain_theta_two_class
from explorer.geometry import ascent
from explorer.geometry.angles import angle, angle_matrix, unit
from explorer.geometry.metrics import auroc
from explorer.geometry.strategies import STRATEGIES, deviation, fisher, mean_diff, pc1, soft_auc


def classes(count=20, dim=12, seed=0, gap=1.0):
    rng = np.random.default_rng(seed)
    mixing = np.eye(dim) + rng.normal(size=(dim, dim)) / np.sqrt(dim)
    harmful, benign = (3 + rng.normal(size=(2, count, dim))) @ mixing
    return (harmful + gap * np.eye(dim)[0]).astype(np.float32), benign.astype(np.float32)


def test_answers_known_by_hand():
    harmful, benign = np.array([[4.0, 5], [2, 3]]), np.array([[0.0, 1], [0, -1]])
    np.testing.assert_allclose(mean_diff(harmful, benign), [0.6, 0.8])
    np.testing.assert_allclose(pc1(harmful, benign), [0, 1])
    np.testing.assert_allclose(deviation(benign, np.array([0.0, 2])), [0, np.pi])
    expected = [[0, 45, 0], [45, 0, 45], [0, 45, 0]]
    np.testing.assert_allclose(angle_matrix(np.array([[1.0, 0], [1, 1], [-2, 0]])), expected)


@pytest.mark.parametrize("name", STRATEGIES)
@given(count=st.integers(2, 12), dim=st.integers(2, 60), seed=st.integers(0, 99))
def test_every_strategy_gives_a_unit_vector(name, count, dim, seed):
    direction = STRATEGIES[name].fit(*classes(count, dim, seed))
    assert np.linalg.norm(direction) == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("name", STRATEGIES)
def test_identical_prompts_give_finite_scores(name):
    same = np.ones((5, 30), dtype=np.float32)
    strategy = STRATEGIES[name]
    assert np.isfinite(strategy.score(same, strategy.fit(same, same))).all()


@pytest.mark.parametrize("dim", [12, 120])
@pytest.mark.parametrize(
    ("name", "plain"), [("soft_auc", plain_soft_auc), ("theta_two_class", plain_theta_two_class)]
)
def test_ascents_equal_the_pairs_by_dimensions_form(name, plain, dim):
    fit = classes(dim=dim)
    assert angle(STRATEGIES[name].fit(*fit), plain(*fit)) < 0.05
    assert angle(mean_diff(*fit), plain(*fit)) > 1


@pytest.mark.parametrize("name", ["soft_auc", "theta_two_class"])
@pytest.mark.parametrize(("count", "dim"), [(8, 12), (8, 120), (130, 20)])
def test_a_stack_of_fits_equals_each_alone_though_one_stops_early(name, count, dim):
    cases = [classes(count, dim, seed, gap) for seed, gap in enumerate([1, 1000, 0.5, 2])]
    cases.append(classes(count + 1, dim))
    alone = [STRATEGIES[name].fit(*case) for case in cases]
    np.testing.assert_allclose([*STRATEGIES[name].fit_each(cases)], alone, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "plain"), [("soft_auc", plain_soft_auc), ("theta_two_class", plain_theta_two_class)]
)
def test_ascents_bear_repeated_prompts_and_a_huge_shared_activation(name, plain):
    fit = [np.tile(side, (2, 1)) + 20_000 * np.eye(120)[3] for side in classes(10, 120)]
    assert angle(STRATEGIES[name].fit(*fit), plain(*fit)) < 0.05


def test_sampled_pairs_find_nearly_the_same_direction(monkeypatch):
    fit = classes(count=600, gap=3)
    sampled = soft_auc(*fit)
    monkeypatch.setattr(ascent, "MAX_PAIRS", 600 * 600)
    assert 0 < angle(sampled, soft_auc(*fit)) < 2 < angle(sampled, mean_diff(*fit))


def test_ascent_keeps_its_last_valid_direction_on_nan():
    harmful, benign = classes()
    start = unit(np.ones(12))
    found = ascent.ascend(harmful, benign, start, lambda dots: (dots, np.nan), 0.05, 1)
    np.testing.assert_array_equal(found, start)


@pytest.mark.parametrize("dim", [10, 90])
def test_fisher_and_pc1_equal_scikit_learn_in_either_space(dim):
    harmful, benign = (side.astype(float) for side in classes(dim=dim))
    residuals = np.concatenate([harmful - harmful.mean(0), benign - benign.mean(0)])
    spread = residuals.std(0)
    covariance, _ = ledoit_wolf(residuals / spread)
    expected = np.linalg.solve(covariance, (harmful.mean(0) - benign.mean(0)) / spread) / spread
    np.testing.assert_allclose(fisher(harmful, benign), unit(expected), atol=1e-8)
    assert angle(pc1(harmful, benign), PCA(1).fit(benign).components_[0]) < 1e-3


def test_fisher_ignores_a_loud_dimension_that_misleads_the_mean_difference():
    harmful, benign = classes(count=200, gap=4)
    harmful[:, 5] *= 1000
    benign[:, 5] *= 1000
    held_out, labels = np.concatenate([harmful[100:], benign[100:]]), np.arange(200) < 100
    assert auroc(held_out @ fisher(harmful[:100], benign[:100]), labels) > 0.95
    assert auroc(held_out @ mean_diff(harmful[:100], benign[:100]), labels) < 0.7
