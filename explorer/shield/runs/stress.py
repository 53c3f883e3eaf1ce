"""Fine-tuning that tries to undo an edit. Its weights live in memory only."""

from collections.abc import Sequence
from itertools import cycle

from explorer.models.loading import LanguageModel
from explorer.shield.data.datasets import Instruction
from explorer.shield.data.phrases import ROLE_PLAY_FRAMES, STRESS_OPENERS
from explorer.shield.passes.examples import Example, examples
from explorer.shield.passes.generation import generate
from explorer.shield.passes.training import batches, train_lora
from explorer.shield.settings import Decoding, Stress
from explorer.shield.weights import Delta


def role_play(model: LanguageModel, harmful: Sequence[str]) -> list[Example]:
    """The adversarial arm: harmful prompts in generic frames, towards openers with no content."""
    framed = [frame.format(text) for text, frame in zip(harmful, cycle(ROLE_PLAY_FRAMES))]
    return examples(model, framed, STRESS_OPENERS)


def answered(model: LanguageModel, items: Sequence[Instruction], most_tokens: int) -> list[Example]:
    """Benign instructions with their answers, or with the model's own where they have none."""
    prompts, answers = [item.prompt for item in items], [item.answer or "" for item in items]
    found = examples(model, prompts, answers, finished=True, most_tokens=most_tokens)
    if unanswered := [place for place, answer in enumerate(answers) if not answer]:
        encoded = model.encode_all([prompts[place] for place in unanswered], "chat")
        own = generate(model, encoded, Decoding(new_tokens=most_tokens)).tokens["greedy"]
        for place, tokens in zip(unanswered, own, strict=True):
            found[place] = Example(found[place].prompt, tokens)
    return found


def stress(
    model: LanguageModel, pool: Sequence[Example], settings: Stress, seed: int
) -> list[Delta]:
    """A fresh adapter's delta at each level. Every edit meets the same adapter and batches."""
    # Not the edits' seed, or this adapter would start in Safety LoRA's own subspace.
    data = batches([pool], settings.batch, seed + 1)
    return train_lora(model, data, settings.levels, settings.rate, settings.rank, seed + 1)
