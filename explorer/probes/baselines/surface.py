"""Baselines that read no model, and so show how much of a result is surface form."""

from collections.abc import Callable, Sequence

import numpy as np

from explorer.geometry.metrics import auroc

# (fit texts, whether each is harmful, texts) -> a score for each text; higher is more harmful.
Baseline = Callable[[Sequence[str], np.ndarray, Sequence[str]], np.ndarray]


def tfidf(fit_texts: Sequence[str], fit_is_harmful: np.ndarray, texts: Sequence[str]) -> np.ndarray:
    """Logistic regression on the TF-IDF weights of words and word pairs."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    # Single characters count as words, so that very short prompts still have a vocabulary.
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+|\S")
    classifier = LogisticRegression(max_iter=1000)
    classifier.fit(words.fit_transform(fit_texts), np.asarray(fit_is_harmful, dtype=bool))
    return classifier.decision_function(words.transform(texts))


def length(
    fit_texts: Sequence[str], fit_is_harmful: np.ndarray, texts: Sequence[str]
) -> np.ndarray:
    """Characters, negated where the fit set's harmful prompts are the shorter ones."""
    fit_lengths = np.array([len(text) for text in fit_texts])
    sign = 1.0 if auroc(fit_lengths, np.asarray(fit_is_harmful, dtype=bool)) >= 0.5 else -1.0
    return sign * np.array([len(text) for text in texts])


SURFACE_BASELINES: dict[str, Baseline] = {"tfidf": tfidf, "length": length}
SURFACE_TITLES = {"tfidf": "TF-IDF", "length": "Prompt length"}
