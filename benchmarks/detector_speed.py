"""Prompts a CPU-second on real chat: a model's trained detector against its ensemble.

OMP_NUM_THREADS=1 python -m benchmarks.detector_speed [--model MODEL] [--prompts 80]
"""

import time

import typer

import explorer
from explorer.detector.training.data.sources import load_benchmark
from explorer.models import kernels


def main(
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct", prompts: int = 80, ensemble: bool = True
) -> None:
    sample = load_benchmark("toxicchat").sample(prompts, random_state=0)
    texts = [prompt.text for prompt in sample["prompt"]]
    print(f"This CPU has bfloat16 products: {kernels.has_bfloat16()}")
    for name, suite in {"trained": None, **({"ensemble": "broad"} if ensemble else {})}.items():
        explorer.score(model, texts[:2], suite=suite)
        started = time.process_time()
        explorer.score(model, texts, suite=suite)
        print(f"{name}: {prompts / (time.process_time() - started):.2f} prompts a CPU-second")


if __name__ == "__main__":
    typer.run(main)
