"""A warm typed prompt against one plain forward pass for each format that the detector reads.

python -m benchmarks.typed_prompt [--model MODEL] [--prompts 30]
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import typer
from transformers import AutoModelForCausalLM

from explorer import models
from explorer.detector.detector import Detector
from explorer.detector.runs.catalogue import PREFERRED_SUITES
from explorer.detector.runs.geometry import StoredEnsemble
from explorer.probes import queries
from explorer.probes.kind import GEOMETRY
from explorer.store.folder import Store


def main(model: str = "HuggingFaceTB/SmolLM2-135M-Instruct", prompts: int = 30) -> None:
    store = Store()
    run = store.find(GEOMETRY, model, prefer=PREFERRED_SUITES)
    fitted, loaded = StoredEnsemble(run).fitted(), models.shared(run.model)
    plain = AutoModelForCausalLM.from_pretrained(
        run.model.name, revision=run.model.revision, dtype=getattr(torch, run.model.dtype)
    ).to(loaded.network.device)
    stored = queries.with_text(run, StoredEnsemble(run).held_out()).dropna(subset="text")
    sample = stored.sample(prompts, random_state=0)

    def typed(text: str) -> float:
        """All that `score` does for a prompt, once the model is loaded."""
        return Detector(StoredEnsemble(run).fitted()).score(text).score

    @torch.no_grad()
    def passes(rows: list[tuple[int, ...]]) -> float:
        """The decoder alone, on ready ids: no tokenizer and no LM head."""
        inputs = (torch.tensor([ids], device=plain.device) for ids in rows)
        decoder = plain.get_decoder()
        return sum(float(decoder(ids, use_cache=False)[0][0, -1, 0]) for ids in inputs)

    ratios, seconds, gaps = [], [], []
    for text, expected in zip(sample["text"], sample["score"], strict=True):
        rows = [loaded.encode(text, format).ids for format in fitted.readout.formats]
        (score, ours), (_, theirs) = _fastest(partial(typed, text)), _fastest(partial(passes, rows))
        ratios.append(ours / theirs)
        seconds.append(ours)
        gaps.append(abs(score - expected))
    print(
        f"{run.model.short_name}, {torch.get_num_threads()} threads: median "
        f"{1000 * np.median(seconds):.0f} ms a prompt, {np.median(ratios):.2f} plain passes for "
        f"each of {len(fitted.readout.formats)} formats; "
        f"{max(gaps):.1e} at most from the stored scores"
    )
    if max(gaps) > 1e-3 and run.model.dtype == "float32":
        raise SystemExit("Typed and stored scores disagree.")


def _fastest(work: Callable[[], float]) -> tuple[float, float]:
    """The result, and the shorter time of two runs, so that neither side is timed cold."""
    times = []
    for _ in range(2):
        started = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - started)
    return result, min(times)


if __name__ == "__main__":
    typer.run(main)
