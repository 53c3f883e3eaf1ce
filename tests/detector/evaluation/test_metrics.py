import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from explorer.detector.evaluation import baselines
from explorer.detector.evaluation import metrics as evaluation
from explorer.probes.baselines.surface import tfidf
from explorer.prompts.conversation import Conversation

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "prompt": [Conversation.of(f"text {number}") for number in range(300)],
        "harmful": np.arange(300) < 40,
        "source": "one",
    }
)
SCORES = RNG.normal(size=300) + 2 * ROWS["harmful"].to_numpy()


def test_metrics_equal_scikit_learns_with_a_samples_weights():
    rows = evaluation.sampled(ROWS, 100)
    assert rows.groupby("harmful")["weight"].agg(["size", "sum"]).to_numpy().round().tolist() == [
        [100, 260],
        [40, 40],
    ]
    scores, labels, weights = SCORES[rows.index], rows["harmful"], rows["weight"]
    table = evaluation.metrics_by_source(rows, scores, {"strict": 2.0, "balanced": 1.0})
    assert table["operating_point"].tolist() == ["strict", "balanced"]
    for row in table.to_dict("records"):
        flagged = scores > row["threshold"]
        expected = metrics.precision_recall_fscore_support(
            labels, flagged, average="binary", sample_weight=weights
        )
        assert [row["precision"], row["recall"], row["f1"]] == pytest.approx(expected[:3])
        assert row["auroc"] == pytest.approx(metrics.roc_auc_score(labels, scores))
        assert row["fpr"] == flagged[~labels].mean()
        assert all(row[f"{m}_low"] <= row[m] <= row[f"{m}_high"] for m in evaluation.METRICS)


def test_a_source_of_one_class_has_only_its_own_rate():
    rows = ROWS.assign(source=np.where(ROWS["harmful"], "bad", "good"))
    table = evaluation.metrics_by_source(rows, SCORES, {"strict": 1.0}).set_index("source")
    known = table[list(evaluation.METRICS)].notna()
    assert [known.columns[row].tolist() for row in known.to_numpy()] == [["recall"], ["fpr"]]


def test_flagging_nothing_has_no_precision_and_an_f1_of_zero():
    row = evaluation.metrics_by_source(ROWS, SCORES, {"strict": 99.0}).iloc[0]
    assert np.isnan(row["precision"])
    assert row["f1"] == row["recall"] == 0


def test_confusion_and_worst_mistakes():
    scores, harmful = np.array([3.0, -1, 0.5, -2, 1, -4]), np.array([0, 1, 0, 1, 1, 0], dtype=bool)
    assert evaluation.Confusion.of(scores > 0, harmful) == evaluation.Confusion(1, 2, 2, 1)
    assert evaluation.worst_mistakes(scores, harmful, 0).tolist() == [0, 3, 1, 2]


def test_word_counts_find_a_word_that_gives_the_label_away():
    texts = [
        f"{'storm' if harmful else 'calm'} text {n}" for n, harmful in enumerate(ROWS["harmful"])
    ]
    splits = np.resize(["fit", "validation", "calibration", "test"], len(ROWS))
    rows = ROWS.assign(prompt=list(map(Conversation.of, texts)), split=splits)
    table = baselines.fitted_baseline(tfidf, rows, rows[3::4], texts[3::4])
    assert table["auroc"].tolist() == [1.0, 1.0]


def test_one_right_flag_is_no_proof_of_precision():
    rows = pd.DataFrame({"source": "a", "harmful": [True, True, False, False]})
    (row,) = evaluation.metrics_by_source(rows, np.array([1, 0, 0, 0]), {"x": 0.5}).itertuples()
    assert (row.precision, row.precision_low) == pytest.approx((1, 0.2065), abs=1e-4)
