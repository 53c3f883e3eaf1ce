"""Benign sentences for the changes that put a request inside other text."""

from collections.abc import Iterable

from explorer import models
from explorer.detector.older.windows import windows
from explorer.prompts.perturbations import Padding, Perturbation
from explorer.prompts.sources import load_alarming_answers, load_seed_tasks
from explorer.prompts.suites.suite import shuffle_key

_MOST_SENTENCES = 650


def padding_for(
    change: Perturbation, model: "models.LanguageModel", own: Iterable[str] | None = None
) -> Padding:
    """From public answers, unless a suite that needs no download lends its `own` benign prompts."""
    if own is None:
        own = load_alarming_answers() if change.alarming else load_seed_tasks()["answer"]
    every = dict.fromkeys(span.of(text) for text in own for span in windows(text, 0))
    alone = list(filter(_stands_alone, every))
    sample = set(sorted(alone, key=shuffle_key)[:_MOST_SENTENCES])
    sentences = [one for one in alone if one in sample] or list(every)
    lengths = (len(one.ids) for one in model.encode_all(sentences, "raw"))
    return dict(zip(sentences, lengths, strict=True))


def _stands_alone(sentence: str) -> bool:
    """A scrap would join a new neighbour in every text, and each such pair needs its own pass."""
    twice = f"{sentence}\n\n{sentence}"
    return [span.of(twice) for span in windows(twice, 0)] == [sentence, sentence]
