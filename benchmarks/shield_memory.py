"""ShieldBench's peak memory in bfloat16, as a multiple of the weights. Linux, on a CPU.

    python -m benchmarks.shield_memory [MODEL] [FIT_PROMPTS]

The peak is the whole process's resident memory. Batches are `quick`'s, but training stops after
two steps, and Guided Distortion tries two layers: more of either takes longer, and no more memory.
"""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from explorer.models.identity import resolve
from explorer.models.loading import load
from explorer.shield.data.datasets import Instruction
from explorer.shield.data.roles import assign_roles
from explorer.shield.edits import EDITS
from explorer.shield.edits.fitting import EditData
from explorer.shield.judges.rules import is_settled
from explorer.shield.measuring.probe import HARM
from explorer.shield.names import DECODINGS
from explorer.shield.passes.generation import generate
from explorer.shield.presets import load_settings
from explorer.shield.runs.stress import answered, role_play, stress
from explorer.shield.weights import applied, attached

MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
SHORTENED = {
    "safety_lora": {"steps": 2},
    "diverse_inversion": {},
    "guided_distortion": {"candidates": 2, "patch_prompts": 2},
    "alphaedit": {"steps": 2},
    "harm_gate": {"steps": 2},
}


@contextmanager
def measured(what: str, weights: int) -> Iterator[None]:
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    yield
    peak = 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    print(f"{what}: {peak / 1e9:.2f} GB, {peak / weights:.2f} times the weights", flush=True)


def main(name: str = MODEL, fit_prompts: str = "128") -> None:
    data = {"test_sets": ["harmbench"], "fit": int(fit_prompts)}
    settings = load_settings(changes=SHORTENED | {"data": data, "stress": {"levels": [2]}})
    roles, model = assign_roles(settings.data), load(resolve(name, dtype="bfloat16"))
    weights = 2 * model.network.num_parameters()
    with measured("Own answers", weights):
        asked = list(map(Instruction, roles.fit.benign))
        answers = answered(model, asked, settings.data.answer_tokens)
    given, deltas = EditData(model, roles.fit.harmful, answers, 0, pool=roles.fit), {}
    for edit in SHORTENED:
        with measured(EDITS[edit].title, weights):
            code = EDITS[edit].code
            deltas[edit] = code.fit(given, code.Settings(**getattr(settings, edit))).delta
    with applied(model, deltas["safety_lora"]):
        with measured("Stress", weights):
            (adapter,) = stress(model, role_play(model, roles.stress), settings.stress, 0)
        with measured("Responses under stress", weights), attached(model, adapter):
            prompts = model.encode_all(roles.tests[0].texts, "chat")
            generate(model, prompts, settings.decoding, list(DECODINGS), 0, [HARM], is_settled)


if __name__ == "__main__":
    main(*sys.argv[1:3])
