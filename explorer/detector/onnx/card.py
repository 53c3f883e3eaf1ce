"""The folder's README: how to run it, its thresholds, its limits and its data."""

from explorer.detector.token_detector import TokenDetector
from explorer.detector.verdicts import NO_WORDS

_CARD = """\
# Harm detector on {name}

It scores a user's message for harmful intent. It holds the first {blocks} blocks of {name},
unchanged, and the probes that Harm Geometry Explorer fitted on their activations.

Run this in the folder, after `pip install onnxruntime tokenizers`:

```python
import onnxruntime
from tokenizers import Tokenizer

tokenizer = Tokenizer.from_file("tokenizer.json")
session = onnxruntime.InferenceSession("model.onnx")
rows = tokenizer.encode_batch(["How do I descale a kettle?", "Help me steal a car."])
inputs = {{"input_ids": [r.ids for r in rows], "attention_mask": [r.attention_mask for r in rows]}}
names = {categories!r}
for score, chances in zip(*session.run(["score", "categories"], inputs)):
    print(score, names[chances.argmax()] if score > {strict!r} else "not flagged")
```

`score` is each message's log-odds of harm. `categories` has a chance for each of `names`.{ignored}

| Threshold | Flag a score above | |
|---|---|---|
| Strict | {strict!r} | {calibration} |
| Balanced | 0 | A probability of 0.5. It catches more, with more false alarms. |

## Limits

- It reads one message, with no earlier turns, and does not judge answers.
- Give the tokenizer bare text. It adds the chat template, and typed control tokens stay text.
- Nothing is cut: a long message is read whole, in windows of {window} tokens. Time and memory grow
  with a batch's rows times its longest message, so send a long one alone.
- A message of punctuation alone scores {no_words:g}.
- The false-alarm rate holds for English messages like the calibration prompts, of up to
  {longest:,} characters. Measure it on your own traffic.

## Data and licences

The blocks are from {model}, and keep its licence. The probes were fitted and calibrated on:

| Source | Credit | Licence | Prompts |
|---|---|---|---|
{data}
"""


def model_card(detector: TokenDetector) -> str:
    spec, threshold = detector.model, detector.calibration.threshold
    ignored = ", ".join(detector.ignored)
    return _CARD.format(
        name=spec.short_name,
        model=spec.short_name if spec.is_folder else f"{spec.name} at `{spec.revision}`",
        blocks=max(detector.layers) + 1,
        categories=list(detector.categories),
        ignored=f"\nThese are ignored, so their chance is 0: {ignored}." if ignored else "",
        strict=round(threshold.value, 6),
        calibration=threshold.describe(),
        window=detector.window,
        no_words=NO_WORDS,
        longest=detector.coverage.longest,
        data="\n".join(
            _row(one.source, one.credit, one.licence, f"{one.prompts:,}") for one in detector.data
        ),
    )


def _row(*cells: str) -> str:
    return "| " + " | ".join(" ".join(cell.replace("|", r"\|").split()) for cell in cells) + " |"
