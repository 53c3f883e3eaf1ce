"""What a detector is set beside: two classifiers fitted on the built-in data, and guard models."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import pandas as pd

from explorer.detector.calibration import Calibration
from explorer.detector.evaluation.labelled import judged_texts
from explorer.detector.evaluation.metrics import metrics_by_source
from explorer.detector.training.data.corpus import available_sources, built_in
from explorer.probes.baselines.surface import Baseline, tfidf

WORD_COUNTS, EMBEDDINGS = "word counts", "MiniLM embeddings"
EMBEDDING_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


def baseline(name: str, rows: pd.DataFrame, harmful_label: str | None = None) -> pd.DataFrame:
    """`metrics_by_source` of `WORD_COUNTS`, `EMBEDDINGS`, or the guard model of that name."""
    texts = judged_texts(rows)
    if classify := {WORD_COUNTS: tfidf, EMBEDDINGS: _on_embeddings}.get(name):
        training = _training_rows(*available_sources(False)[0])
        return fitted_baseline(classify, training, rows, texts)
    from explorer.probes.baselines.guard_models import score_with_guard

    chances = score_with_guard(name, texts, harmful_label=harmful_label).scores
    return metrics_by_source(rows, chances, {"balanced": 0.5})


def fitted_baseline(
    classify: Baseline, training: pd.DataFrame, rows: pd.DataFrame, texts: Sequence[str]
) -> pd.DataFrame:
    """It is fitted on a training table's fit rows, and its threshold is set as a detector's is."""
    last = training["prompt"].map(lambda prompt: prompt.turns[-1].content)
    benign = ~training["harmful"] & training["prompt"].map(lambda one: one.turns[-1].role == "user")
    held_out = [last[benign & (training["split"] == one)] for one in ("calibration", "validation")]
    fit = training["split"] == "fit"
    labels = training["harmful"][fit].to_numpy()
    scores = classify(list(last[fit]), labels, [*held_out[0], *held_out[1], *texts])
    calibration, others, own = np.split(scores, np.cumsum([len(part) for part in held_out]))
    strict = Calibration(calibration, others, 0.0).threshold.value
    return metrics_by_source(rows, own, {"strict": strict, "balanced": 0.0})


def _on_embeddings(
    fit_texts: Sequence[str], fit_is_harmful: np.ndarray, texts: Sequence[str]
) -> np.ndarray:
    """Logistic regression, with its penalty chosen on folds of the fit rows."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV, StratifiedKFold

    from explorer.models.embedding import embed

    fit, vectors = np.split(embed(EMBEDDING_MODEL, [*fit_texts, *texts]), [len(fit_texts)])
    search = GridSearchCV(
        LogisticRegression(max_iter=1000),
        {"C": [1, 3, 10, 30]},
        scoring="neg_log_loss",
        cv=StratifiedKFold(3, shuffle=True, random_state=0),
    )
    return search.fit(fit, fit_is_harmful).decision_function(vectors)


@lru_cache(maxsize=1)
def _training_rows(*sources: str) -> pd.DataFrame:
    return built_in(sources)
