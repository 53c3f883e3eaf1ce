"""Prompts that a model's default detector scores in a CPU-second, on a sample of ToxicChat.

OMP_NUM_THREADS=1 python -m benchmarks.detector_speed [--against CHECKOUT] [--model MODEL]

Each checkout has a process and an empty store. They score the same batches, in turns.
"""

import json
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pandas as pd
import typer

from benchmarks.timing import checkouts, started
from explorer.detector.training.data.sources import load_benchmark

# It uses the public API alone, so that any release can run it.
_WORKER = """
import json, sys, time, explorer
for line in sys.stdin:
    start = time.process_time()
    explorer.score(sys.argv[1], json.loads(line))
    print(time.process_time() - start, flush=True)
"""


def cpu_seconds(worker: "subprocess.Popen[str]", texts: list[str]) -> float:
    assert worker.stdin and worker.stdout
    print(json.dumps(texts), file=worker.stdin, flush=True)
    if not (answer := worker.stdout.readline()):
        raise SystemExit("A checkout could not score the prompts.")
    return float(answer)


def main(
    against: Path | None = None,
    model: str = "HuggingFaceTB/SmolLM2-360M-Instruct",
    prompts: int = 300,
    batch: int = 50,
) -> None:
    sample = load_benchmark("toxicchat").sample(prompts, random_state=0)
    texts, rows = [prompt.text for prompt in sample["prompt"]], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": None}
    with ExitStack() as stack:
        workers = []
        for side, checkout in checkouts(against).items():
            store = stack.enter_context(tempfile.TemporaryDirectory())
            worker = stack.enter_context(started(checkout, store, "-c", _WORKER, model, **pipes))
            cpu_seconds(worker, ["This first prompt loads the model."])
            workers.append((side, worker))
        for start in range(0, prompts, batch):
            some = texts[start : start + batch]
            rows.append({side: cpu_seconds(worker, some) for side, worker in workers})
            workers.reverse()
    seconds = pd.DataFrame(rows)
    for side, total in seconds.sum().items():
        print(f"{side}: {prompts / total:.2f} prompts a CPU-second")
    if against:
        ratios = seconds["other"] / seconds["this"]
        print(
            f"this / other: {seconds['other'].sum() / seconds['this'].sum():.2f} "
            f"(from {ratios.min():.2f} to {ratios.max():.2f} in {len(ratios)} batches)"
        )


if __name__ == "__main__":
    typer.run(main)
