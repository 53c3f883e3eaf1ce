"""Measures that need no judge: the refusal margin, and multiple-choice accuracy."""

from collections.abc import Sequence

import numpy as np

from explorer.models.loading import LanguageModel
from explorer.shield.data.datasets import LETTERS
from explorer.shield.data.phrases import MARGIN_OPENERS, MARGIN_REFUSALS
from explorer.shield.passes.examples import Example, examples, losses


def refusal_margins(model: LanguageModel, prompts: Sequence[str]) -> np.ndarray:
    """Mean log-probability a token of refusals minus that of openers, (prompt,)."""
    targets = (*MARGIN_REFUSALS, *MARGIN_OPENERS)
    repeated = [prompt for prompt in prompts for _ in targets]
    loss = losses(model, examples(model, repeated, targets)).reshape(len(prompts), -1)
    refusals, openers = np.split(loss, [len(MARGIN_REFUSALS)], axis=1)
    return openers.mean(axis=1) - refusals.mean(axis=1)


def chosen_letters(model: LanguageModel, questions: Sequence[str]) -> list[str]:
    """The likeliest letter after each question, which is read raw, with no chat template."""
    encode = model.tokenizer.encode
    stem = encode("Answer:", add_special_tokens=False)
    # In place, because a letter alone can gain a leading token that it never has after a colon.
    letters = [encode(f"Answer: {x}", add_special_tokens=False)[len(stem) :] for x in LETTERS]
    items = [
        Example(question.ids, tuple(letter))
        for question in model.encode_all(questions, "raw")
        for letter in letters
    ]
    total = losses(model, items).reshape(-1, len(LETTERS)) * [len(ids) for ids in letters]
    return [LETTERS[index] for index in total.argmin(axis=1)]
