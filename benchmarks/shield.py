"""ShieldBench's generation and training against plain `generate` and peft on full prompts.

    python -m benchmarks.shield [MODEL]

Both sides run in this process on the same prompts in float32, and must agree. The plain side has
its own copy of the model as transformers loads it, and batches that are padded but not sorted.
"""

import sys
import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

import torch
import torch.nn.functional as F
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM

from benchmarks.timing import timed
from explorer.models.identity import resolve
from explorer.models.loading import LanguageModel, load
from explorer.models.protocols import Encoded
from explorer.shield.data.roles import assign_roles
from explorer.shield.passes.examples import Example
from explorer.shield.passes.generation import generate, stop_tokens
from explorer.shield.passes.training import batches, train_lora
from explorer.shield.presets import load_settings
from explorer.shield.runs.stress import role_play
from explorer.shield.settings import Settings

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPTS_A_SET, PLAIN_BATCH, STEPS = 32, 32, 4

# Other work on the machine disturbs CPU seconds less than it does the wall clock.
CLOCK = time.process_time


def plain_generation(
    network: Any, prompts: Sequence[Encoded], stops: list[int], new_tokens: int
) -> list[tuple[int, ...]]:
    responses = []
    for start in range(0, len(prompts), PLAIN_BATCH):
        rows = [prompt.ids for prompt in prompts[start : start + PLAIN_BATCH]]
        width = max(map(len, rows))
        output = network.generate(
            input_ids=torch.tensor([[stops[0]] * (width - len(row)) + list(row) for row in rows]),
            attention_mask=torch.tensor(
                [[0] * (width - len(row)) + [1] * len(row) for row in rows]
            ),
            max_new_tokens=new_tokens,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=stops,
            pad_token_id=stops[0],
        )
        for row in output[:, width:].tolist():
            end = next((place for place, token in enumerate(row) if token in stops), len(row))
            responses.append(tuple(row[: end + 1]))
    return responses


def plain_training(network: Any, data: list[list[Example]], rate: float, rank: int) -> torch.Tensor:
    """The change to the first adapted weight."""
    torch.manual_seed(0)
    adapted = get_peft_model(
        network, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules="all-linear")
    )
    trained = [parameter for parameter in adapted.parameters() if parameter.requires_grad]
    optimiser = torch.optim.Adam(trained, lr=rate)
    for items in data:
        width = max(len(item.inputs) for item in items)
        ids = torch.tensor([[*item.inputs, *[0] * (width - len(item.inputs))] for item in items])
        labels = torch.full_like(ids, -100)
        for row, item in enumerate(items):
            labels[row, len(item.prompt) - 1 : len(item.inputs)] = torch.tensor(item.target)
        logits = adapted(input_ids=ids, use_cache=False).logits
        surprise = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
        (surprise.view_as(ids).sum(dim=1) / (labels >= 0).sum(dim=1)).mean().backward()
        torch.nn.utils.clip_grad_norm_(trained, 1.0)
        optimiser.step()
        optimiser.zero_grad()
    first = next(module for module in adapted.modules() if hasattr(module, "lora_A"))
    return first.get_delta_weight("default").detach()


def compare_generation(
    model: LanguageModel, network: Any, texts: list[str], settings: Settings
) -> None:
    prompts, stops = model.encode_all(texts, "chat"), stop_tokens(model)
    count = settings.decoding.new_tokens
    generate(model, prompts[:2], settings.decoding)
    plain_generation(network, prompts[:2], stops, 2)
    ours, our_time = timed(
        lambda: generate(model, prompts, settings.decoding).tokens["greedy"], CLOCK
    )
    plain, plain_time = timed(lambda: plain_generation(network, prompts, stops, count), CLOCK)
    same = sum(one == other for one, other in zip(ours, plain, strict=True))
    _report(f"Generation, {len(texts)} prompts", plain_time, our_time, f"{same} responses equal")
    # Rounding can turn a near tie between two tokens.
    assert same >= 0.95 * len(texts)


def compare_training(
    model: LanguageModel, network: Any, harmful: Sequence[str], batch: int, settings: Settings
) -> None:
    data = list(islice(batches([role_play(model, harmful)], batch, 0), STEPS))
    rate, rank = settings.stress.rate, settings.stress.rank
    train_lora(model, iter([data[0][:2]]), [1], rate, rank, 0)
    (ours,), our_time = timed(lambda: train_lora(model, iter(data), [STEPS], rate, rank, 0), CLOCK)
    plain, plain_time = timed(lambda: plain_training(network, data, rate, rank), CLOCK)
    error = float((next(iter(ours.values())).dense() - plain).norm() / plain.norm())
    _report(
        f"Training, {STEPS} steps of {batch}", plain_time, our_time, f"deltas differ by {error:.1e}"
    )
    assert error < 0.02


def _report(what: str, plain: float, ours: float, check: str) -> None:
    print(f"{what}: plain {plain:.1f} s, ours {ours:.1f} s, {plain / ours:.1f} times; {check}")


def main(name: str = MODEL) -> None:
    settings = load_settings(changes={"data": {"test_sets": ["harmbench"], "xstest": False}})
    roles, model = assign_roles(settings.data), load(resolve(name, dtype="float32"))

    def plain() -> Any:
        return AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

    texts = [text for test in roles.tests for text in test.texts[:PROMPTS_A_SET]]
    compare_generation(model, plain(), texts, settings)
    for batch in (settings.stress.batch, settings.model_dump()["safety_lora"]["batch"]):
        compare_training(model, plain(), roles.stress, batch, settings)


if __name__ == "__main__":
    main(*sys.argv[1:2])
