"""One peer library's extraction. `benchmarks.extraction` runs it in the peers' own environment.

Each peer gets every help that its interface allows: batches sorted by length, one pass for both
poolings of a format, block outputs alone, and a stop before the LM head.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

BATCH = 32

# A batch of prompts -> each one's block outputs without padding, (token, layer, dim).
Read = Callable[[list[dict[str, Any]]], list[torch.Tensor]]


def transformer_lens(name: str) -> Read:
    from transformer_lens.model_bridge import TransformerBridge

    model = TransformerBridge.boot_transformers(name, device="cpu", dtype=torch.float32)
    hooks = [f"blocks.{layer}.hook_out" for layer in range(model.cfg.n_layers)]

    def read(prompts: list[dict[str, Any]]) -> list[torch.Tensor]:
        ids, mask = _padded(prompts)
        _, cache = model.run_with_cache(ids, names_filter=hooks, stop_at_layer=len(hooks))
        return _unpadded(torch.stack([cache[hook] for hook in hooks], dim=2), mask)

    return read


def nnsight(name: str) -> Read:
    from nnsight import TransformersModel, save

    model = TransformersModel(name, dispatch=True, dtype=torch.float32)

    def read(prompts: list[dict[str, Any]]) -> list[torch.Tensor]:
        ids, mask = _padded(prompts)
        with model.trace({"input_ids": ids, "attention_mask": mask}) as tracer:
            outputs = save([block.output for block in model.model.layers])
            tracer.stop()
        return _unpadded(torch.stack(outputs, dim=2), mask)

    return read


def lmprobe(name: str) -> Read:
    from lmprobe.extraction import ActivationExtractor

    extractor = ActivationExtractor(name, "cpu", "all", BATCH, dtype=torch.float32)
    layers = extractor.layer_indices

    def read(prompts: list[dict[str, Any]]) -> list[torch.Tensor]:
        states, mask = extractor.extract_batch([prompt["text"] for prompt in prompts], layers)
        return _unpadded(states.unflatten(2, (len(layers), -1)), mask)

    return read


PEERS = {peer.__name__: peer for peer in (transformer_lens, nnsight, lmprobe)}


def main(peer: str, model: str, folder: str) -> None:
    formats = json.loads(Path(folder, "prompts.json").read_bytes())
    torch.set_grad_enabled(False)
    read = PEERS[peer](model)
    read(formats["raw"][:8])
    pooled: dict[str, Any] = {}
    started = time.perf_counter()
    for format, prompts in formats.items():
        order = np.argsort([len(prompt["ids"]) for prompt in prompts], kind="stable")
        maxima, lasts = [], []
        for start in range(0, len(order), BATCH):
            batch = [prompts[index] for index in order[start : start + BATCH]]
            for prompt, states in zip(batch, read(batch), strict=True):
                maxima.append(states[prompt["start"] : prompt["stop"]].amax(dim=0))
                lasts.append(states[-1].clone())
        for pooling, vectors in (("mp", maxima), ("lt", lasts)):
            pooled[f"{pooling}/{format}"] = torch.stack(vectors).numpy()[np.argsort(order)]
    np.savez(Path(folder, "pooled.npz"), seconds=time.perf_counter() - started, **pooled)


def _padded(prompts: list[dict[str, Any]]) -> tuple[torch.Tensor, torch.Tensor]:
    rows = [torch.tensor(prompt["ids"]) for prompt in prompts]
    ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1)
    return ids.clamp(min=0), (ids >= 0).long()


def _unpadded(states: torch.Tensor, mask: torch.Tensor) -> list[torch.Tensor]:
    return [row[real.bool()] for row, real in zip(states, mask, strict=True)]


if __name__ == "__main__":
    main(*sys.argv[1:])
