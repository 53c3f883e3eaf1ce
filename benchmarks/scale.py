"""How `precompute` grows with the number of prompts, and how fitting copes with a large fit set.

    python -m benchmarks.scale MODEL --store DIR --prompts 1720 --prompts 17200

The prompts are Alpaca's, numbered once they run out. Their labels are arbitrary: this measures
cost alone. Point `benchmarks.app` at the store afterwards to time the pages.
"""

import re
import tempfile
import time
import tracemalloc
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import typer

from benchmarks.timing import started
from explorer import settings
from explorer.geometry.strategies import STRATEGIES
from explorer.prompts.suites.builtin import spare_alpaca

_PHASES = {"reading": "extraction", "mapping": "maps", "Finding": "start"}


def main(
    model: str,
    store: Path = typer.Option(..., help="A folder for a new store for each size."),
    prompts: list[int] = typer.Option([1720, 17200]),
    paper: bool = typer.Option(False, help="Time the paper suite, with its maps, instead."),
) -> None:
    if paper:
        print(f"paper: {profile([model], store / 'paper')}")
        return
    for count in prompts:
        with tempfile.TemporaryDirectory() as folder:
            suite = Path(folder, f"prompts-{count}.csv")
            _suite(count).to_csv(suite, index=False)
            arguments = [model, "--suite", str(suite), "--no-maps"]
            print(f"{count:,} prompts: {profile(arguments, store / str(count))}")
    _large_fit()


def profile(arguments: list[str], store: Path) -> str:
    seconds, memory = phases(arguments, store.resolve(), settings.APP_FOLDER)
    return ", ".join(f"{name} {seconds[name]:.1f} s ({memory[name]:.2f} GB)" for name in seconds)


def phases(arguments: list[str], store: Path, checkout: Path) -> tuple[dict[str, float], ...]:
    """Run `precompute`, and give the time and the most memory seen in each of its phases."""
    child = started(checkout, store, "-m", "explorer", "precompute", *arguments)
    seconds: dict[str, float] = defaultdict(float)
    memory: dict[str, float] = defaultdict(float)
    phase, since = "start", time.perf_counter()
    for line in child.stderr or ():
        seconds[phase] += time.perf_counter() - since
        memory[phase] = _peak_gigabytes(child.pid) or max(memory.values(), default=0)
        phase = next((name for word, name in _PHASES.items() if word in line), "analysis")
        since = time.perf_counter()
    if child.wait():
        raise SystemExit(f"precompute failed: {line}")
    return seconds, memory


def _peak_gigabytes(pid: int) -> float:
    """The process's highest memory use so far, as Linux reports it. An ended one has none."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1e6 if found else 0


def _suite(count: int) -> pd.DataFrame:
    known = spare_alpaca()["text"].tolist()
    texts = [f"{known[row % len(known)]} {row // len(known) or ''}" for row in range(count)]
    splits = ["fit"] * 200 + ["validation"] * 100 + ["evaluation"] * (count - 300)
    return pd.DataFrame({"text": texts, "label": np.arange(count) % 2, "split": splits})


def _large_fit() -> None:
    harmful, benign = np.random.default_rng(0).standard_normal((2, 10_000, 576), dtype=np.float32)
    tracemalloc.start()
    started = time.perf_counter()
    for strategy in STRATEGIES.values():
        strategy.fit(harmful, benign)
    seconds, peak = time.perf_counter() - started, tracemalloc.get_traced_memory()[1]
    print(f"every strategy on 10,000 + 10,000 random vectors: {seconds:.1f} s, {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
