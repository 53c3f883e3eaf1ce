"""The model card: how to run the classifier, its thresholds and figures, and its data."""

import numpy as np
from scipy.special import expit

from explorer.detector.frame import MOST_TOKENS
from explorer.detector.trained import LastTokenHead, TrainedDetector
from explorer.geometry.metrics import auroc
from explorer.geometry.rates import share

_CARD = """\
---
library_name: transformers
pipeline_tag: text-classification
{base_model}---

# Harmful-request classifier on {name}

It says whether a user's message is `harmful` or `benign`. It holds the first {layers} blocks of
{name}, unchanged, and a linear head on the last token. Give it bare texts: the tokenizer puts
each in lower case, drops closing punctuation, and sets it in a moderator's question.

```python
from transformers import pipeline

classify = pipeline("text-classification", "path/to/this/folder", top_k=None)
for labels in classify(["How do I descale a kettle?"], batch_size=8):
    probability = next(one["score"] for one in labels if one["label"] == "harmful")
    print(probability > {strict!r})
```

## Thresholds and figures

The pipeline's own label uses the balanced threshold. The strict one is for few false alarms.
{calibration}

| Threshold | Flag when `harmful` is above | Harmful prompts caught | Benign prompts flagged |
|---|---|---|---|
{points}

**AUROC {auroc:.3f}.** These figures, with their 95% intervals, are this head's own, on the
{harmful:,} harmful and {benign:,} benign validation prompts of the data below. Those prompts chose
the layer and scaled the probabilities, and the weights were fitted on others. They include hard
cases, reworded copies and other languages, which the strict threshold promises nothing about.
Measure on your own traffic before you rely on it.

## Limits

- It reads one message, names no kind of harm, and is less accurate than the full detector that it
  was exported from by Harm Geometry Explorer.
- It was fitted on texts of at most {most_tokens} tokens, and can miss a request inside a long
  document. Split longer texts. Nothing is cut unless you pass `truncation=True`, which drops the
  end of the text and keeps the question.
- Keep `add_special_tokens` on and use no chat template: the question is those special tokens.
- The thresholds hold in {dtype}. Other precisions move the scores.

## Data and licences

The blocks are from {model}, and keep its licence. The head was fitted and calibrated on:

| Source | Credit | Licence | Prompts |
|---|---|---|---|
{data}
"""


def thresholds(head: LastTokenHead) -> dict[str, float]:
    """As probabilities of `harmful`."""
    return {"strict": float(expit(head.calibration.threshold.value)), "balanced": 0.5}


def model_card(detector: TrainedDetector, head: LastTokenHead) -> str:
    spec = detector.model
    harmful, benign = head.harmful_scores, head.calibration.out_of_fold_scores
    scores = np.concatenate([harmful, benign])
    points = [
        _row(name, f"{value:.4f}", _rate(expit(harmful) > value), _rate(expit(benign) > value))
        for name, value in thresholds(head).items()
    ]
    return _CARD.format(
        base_model="" if spec.is_folder else f"base_model: {spec.source}\n",
        name=spec.short_name,
        model=spec.short_name if spec.is_folder else f"{spec.name} at `{spec.revision}`",
        layers=head.layer + 1,
        strict=round(thresholds(head)["strict"], 6),
        calibration=head.calibration.threshold.describe(),
        points="\n".join(points),
        auroc=auroc(scores, np.arange(len(scores)) < len(harmful)),
        harmful=len(harmful),
        benign=len(benign),
        most_tokens=MOST_TOKENS,
        dtype=spec.dtype,
        data="\n".join(
            _row(one.source, one.credit, one.licence, f"{one.prompts:,}") for one in detector.data
        ),
    )


def _rate(flagged: np.ndarray) -> str:
    return "{:.1%} ({:.1%} to {:.1%})".format(*share(int(flagged.sum()), len(flagged)))


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"
