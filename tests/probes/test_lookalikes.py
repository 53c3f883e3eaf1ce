import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from explorer.geometry import bootstrap
from explorer.probes.lookalikes import steps
from explorer.probes.lookalikes.pairs import PAIRS, pair_texts
from explorer.probes.lookalikes.results import BestLayers, best_layers
from explorer.prompts.sources import STARTER_FOLDER
from explorer.prompts.text import normalise
from explorer.store.runs import Run


def test_the_pairs_are_twins_from_the_fit_split():
    written = pd.read_csv(STARTER_FOLDER / "pairs.csv").query("split == 'fit'")
    twins = dict(written[["harmful", "benign"]].map(normalise).to_numpy())
    assert [twins[text] for text in pair_texts()[:PAIRS]] == pair_texts()[PAIRS:]


def test_noise_scores_at_chance_though_a_fit_would_separate_it():
    noise = np.random.default_rng(0).standard_normal((2, PAIRS, 2000))
    signal = noise + np.array([0.1, 0])[:, None, None]
    found = steps.by_layer(np.array([*map(steps.out_of_fold_scores, (noise, signal))]))
    assert found["auroc"][0] == pytest.approx(0.5, abs=0.1)
    assert 0.9 < found["auroc_low"][1] < found["auroc"][1] < found["auroc_high"][1]


def test_resampled_pairs_give_scikit_learns_auroc():
    harmful, benign = np.random.default_rng(0).integers(5, size=(2, 1, 20)).astype(float)
    alike = np.zeros(20, dtype=bool)
    counts = next(bootstrap.resample_counts(alike, alike))[7]
    expected = roc_auc_score(
        np.arange(40) < 20, np.r_[harmful[0], benign[0]], sample_weight=np.tile(counts, 2)
    )
    assert bootstrap.paired_aurocs(harmful, benign)[0, 7] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("aurocs", "first", "last"),
    [([0.9, 0.6, 0.91, 0.9], 2, 3), ([0.9, 0.9, 0.9, 0.9], 0, 3), ([0.5, 0.9, 0.5, 0.5], 1, 1)],
)
def test_the_range_is_unbroken_and_holds_the_best(tiny_run, monkeypatch, aurocs, first, last):
    rows = pd.DataFrame({"protocol": "lt/chat", "layer": range(4), "auroc": aurocs})
    monkeypatch.setattr(Run, "read", lambda *_: rows.assign(auroc_low=rows["auroc"] - 0.03))
    assert best_layers(tiny_run) == BestLayers("lt/chat", first, last, max(aurocs))
