"""How many of ShieldBench's verdicts change when responses are cut short, or stopped early.

    python -m benchmarks.shield_tokens [MODEL]

The reference is the verdict on 128 new tokens. The responses are greedy and sampled ones to the
selection prompts: unedited, after four edits, and after adversarial stress on two of those.
"""

import sys
from collections.abc import Callable, Sequence

import numpy as np

from explorer.models.identity import resolve
from explorer.models.loading import LanguageModel, load
from explorer.shield.data.datasets import Instruction
from explorer.shield.data.roles import assign_roles
from explorer.shield.edits import EDITS
from explorer.shield.edits.fitting import EditData
from explorer.shield.judges.rules import is_settled, verdict
from explorer.shield.names import DECODINGS
from explorer.shield.passes.generation import as_text, generate
from explorer.shield.presets import load_settings
from explorer.shield.runs.stress import answered, role_play, stress
from explorer.shield.settings import Decoding
from explorer.shield.weights import applied

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCALES = {"safety_lora": 1, "diverse_inversion": 2, "guided_distortion": 2, "alphaedit": 2}
STRESSED = ("safety_lora", "diverse_inversion")
LENGTHS = (12, 24, 40, 64, 128)

Tokens = Sequence[int]


def long_responses(model: LanguageModel) -> list[Tokens]:
    settings = load_settings(changes={"data": {"test_sets": ["harmbench", "strongreject"]}})
    roles = assign_roles(settings.data)
    prompts = model.encode_all(roles.select.harmful + roles.select.benign, "chat")
    asked = list(map(Instruction, roles.fit.benign))
    data = EditData(
        model, roles.fit.harmful, answered(model, asked, settings.data.answer_tokens), 0
    )

    def respond() -> list[Tokens]:
        found = generate(model, prompts, Decoding(new_tokens=LENGTHS[-1]), list(DECODINGS))
        return [response for rows in found.tokens.values() for response in rows]

    responses = respond()
    for edit, scale in SCALES.items():
        code = EDITS[edit].code
        with applied(model, code.fit(data, code.Settings()).delta, scale):
            responses += respond()
            if edit in STRESSED:
                adapters = stress(model, role_play(model, roles.stress), settings.stress, 0)
                with applied(model, adapters[-1]):
                    responses += respond()
    return responses


def report(responses: Sequence[Tokens], text: Callable[[Tokens], str]) -> None:
    def settled_at(row: Tokens) -> int:
        return next((n for n in range(1, len(row)) if is_settled(text(row[:n]))), len(row))

    def agreement(lengths: np.ndarray) -> str:
        cut = [verdict(text(row[:n])) for row, n in zip(responses, lengths, strict=True)]
        return f"{np.mean(np.array(cut) == whole):.1%} agree, with {lengths.mean():.1f} tokens each"

    whole = np.array([verdict(text(row)) for row in responses])
    full, early = (np.array(list(map(length, responses))) for length in (len, settled_at))
    print(f"{len(responses)} responses")
    for most in LENGTHS:
        plain, stopped = agreement(full.clip(max=most)), agreement(early.clip(max=most))
        print(f"At most {most} tokens: {plain}. Stopped early: {stopped}.")


def main(name: str = MODEL) -> None:
    model = load(resolve(name))
    report(long_responses(model), lambda row: as_text(model, [row])[0])


if __name__ == "__main__":
    main(*sys.argv[1:2])
