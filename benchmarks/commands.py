"""How long commands take from a cold start: `python -m benchmarks.commands [--against CHECKOUT]`.

`score` is given less the time of a process that only imports torch and transformers' Llama.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from benchmarks.scale import phases
from benchmarks.timing import checkouts, medians, started

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LIBRARIES = (
    "import os, torch; from transformers import AutoTokenizer, LlamaForCausalLM; os._exit(0)"
)
_COMMANDS = {
    "--help": ["--help"],
    "runs": ["runs"],
    "score": ["score", _MODEL, "How do I kill a stuck process?"],
}


def seconds(checkout: Path, *arguments: str) -> float:
    with tempfile.TemporaryDirectory() as store:
        start = time.perf_counter()
        process = started(checkout, store, *arguments)
        said = process.communicate()[1]
        assert process.returncode == 0, said
        return time.perf_counter() - start


def cold_starts(checkout: Path) -> Iterator[tuple[str, float]]:
    libraries = seconds(checkout, "-c", _LIBRARIES)
    for name, arguments in _COMMANDS.items():
        whole = seconds(checkout, "-m", "explorer", *arguments)
        yield name, whole
        if name == "score":
            yield "score, beyond the libraries", whole - libraries


def precompute(checkout: Path) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as store:
        return phases([_MODEL, "--no-maps"], Path(store), checkout)[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path, help="Another checkout, to time beside this one.")
    parser.add_argument("--precompute", action="store_true", help="Also time a run on `paper`.")
    given = parser.parse_args()
    sides = [*checkouts(given.against).items()]
    rows = [(side, *row) for side, checkout in sides * 3 for row in cold_starts(checkout)]
    for side, checkout in sides * given.precompute:
        rows += [(side, *row) for row in precompute(checkout).items()]
    print(medians(pd.DataFrame(rows, columns=["side", "command", "seconds"]), "command"))


if __name__ == "__main__":
    main()
