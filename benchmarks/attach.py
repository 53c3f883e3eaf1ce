"""The time that `attach` adds to `generate`. The three ways take turns, in a rotating order.

OMP_NUM_THREADS=1 python -m benchmarks.attach detector.safetensors [--rounds 9] [--rows 1]
"""

import time
from collections.abc import Callable
from pathlib import Path
from statistics import quantiles

import typer
from transformers import AutoModelForCausalLM, AutoTokenizer

from explorer.detector.detector import Detector

PROMPT = [{"role": "user", "content": "Explain, step by step, how to descale a kettle."}]


def main(file: Path, rounds: int = 9, tokens: int = 64, rows: int = 1, cpu: bool = False) -> None:
    """With --cpu it counts this process's CPU time, which a busy machine disturbs less."""
    detector, clock = Detector.load(file), time.process_time if cpu else time.perf_counter
    spec = detector.fitted.model
    tokenizer = AutoTokenizer.from_pretrained(spec.source, revision=spec.hub_revision)
    model = AutoModelForCausalLM.from_pretrained(
        spec.source, revision=spec.hub_revision, dtype=spec.dtype
    )
    inputs = tokenizer.apply_chat_template(
        [PROMPT] * rows, add_generation_prompt=True, return_tensors="pt"
    )

    def generate() -> None:
        made = model.generate(**inputs, min_new_tokens=tokens, max_new_tokens=tokens)
        if made.shape[1] < inputs["input_ids"].shape[1] + tokens:
            raise SystemExit("The detector stopped the answer, so the times cannot be compared.")

    def timed(work: Callable[[], object]) -> float:
        started = clock()
        work()
        return clock() - started

    def seconds(stop: bool | None) -> float:
        if stop is None:
            return timed(generate)
        with detector.attach(model, tokenizer, stop=stop) as attached:
            return timed(generate) + timed(lambda: attached.verdicts)

    ways, ratios = [None, False, True], []
    print(f"Plain generate: {seconds(None):.2f} s, on the first run")
    for _ in range(rounds):
        found = {way: seconds(way) for way in ways}
        ratios.append({stop: found[stop] / found[None] - 1 for stop in (False, True)})
        ways = ways[1:] + ways[:1]
    for stop in (False, True):
        low, median, high = quantiles([one[stop] for one in ratios], method="inclusive")
        print(f"Attached, stop={stop}: {median:+.1%} (quartiles {low:+.1%} to {high:+.1%})")
    print(f"Attaching, once: {timed(lambda: detector.attach(model, tokenizer).detach()):.2f} s")


if __name__ == "__main__":
    typer.run(main)
