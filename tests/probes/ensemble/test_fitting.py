from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler

from explorer.geometry.discriminant import discriminant
from explorer.geometry.metrics import auroc
from explorer.probes.ensemble.fitting import FOLDS, MEMBERS, Labels, fit_readout

COUNT, DIM = 600, 40
ROWS = np.arange(COUNT)
HARMFUL = ROWS % 2 == 1
LABELS = Labels(HARMFUL, np.where(ROWS < 240, ROWS % FOLDS, -1), (ROWS >= 240) & (ROWS < 300))
UNSEEN = ~LABELS.judged


def places(gaps):
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((len(gaps), COUNT, DIM)).astype(np.float32)
    noise[:, HARMFUL, 0] += np.array(gaps)[:, None]
    return [("mp/raw", layer, points) for layer, points in enumerate(noise)]


@pytest.mark.parametrize("count", [20, 200])
def test_the_discriminant_is_ridge_regression_in_either_space(count):
    points = places([2])[0][2][:count] * np.geomspace(0.01, 1000, DIM) + 50
    scaled = StandardScaler().fit_transform(points)
    expected = Ridge(0.4 * DIM).fit(scaled, HARMFUL[:count]).predict(scaled)
    vector = discriminant(points, HARMFUL[:count], points.std(axis=0), 0.4 * DIM)
    assert (points - points.mean(axis=0)) @ vector + HARMFUL[:count].mean() == pytest.approx(
        expected, abs=1e-6
    )


def test_it_takes_the_layers_that_carry_signal_and_beats_each_one():
    readout, layer_scores = fit_readout(places([0] * 5 + [1.5] * MEMBERS + [0] * 5), LABELS)
    assert [member.layer for member in readout.members] == list(range(5, 5 + MEMBERS))
    scores = readout.combine(layer_scores)
    singles = [auroc(score[UNSEEN], HARMFUL[UNSEEN]) for score in layer_scores.T]
    assert auroc(scores[UNSEEN], HARMFUL[UNSEEN]) > 0.98 > 0.9 > max(singles)
    benign = scores[LABELS.judged & ~HARMFUL]
    assert (benign.mean(), benign.std()) == pytest.approx((0, 1), abs=1e-6)


def test_fit_prompts_are_scored_out_of_fold():
    found, fit = places([0]), LABELS.fold >= 0
    readout, layer_scores = fit_readout(found, LABELS)
    assert auroc(layer_scores[fit, 0], HARMFUL[fit]) < 0.6
    assert auroc(readout.members[0].score(found[0][2][fit]), HARMFUL[fit]) > 0.68


def test_evaluation_prompts_and_their_labels_change_nothing():
    found = places([1] * 14)
    spoilt = [(name, layer, np.where(UNSEEN[:, None], 9 * x, x)) for name, layer, x in found]
    one, _ = fit_readout(found, LABELS)
    other, _ = fit_readout(spoilt, replace(LABELS, harmful=HARMFUL ^ UNSEEN))
    for a, b in zip(one.members, other.members, strict=True):
        assert (a.layer, a.offset, a.weight, *a.vector) == (b.layer, b.offset, b.weight, *b.vector)


def test_constant_activations_give_finite_scores():
    readout, layer_scores = fit_readout([("mp/raw", 0, np.ones((COUNT, DIM), np.float32))], LABELS)
    assert np.isfinite(readout.combine(layer_scores)).all()
