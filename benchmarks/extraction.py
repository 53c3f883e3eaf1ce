"""Extraction against the paper's way and against peer libraries, on the same prompts.

python -m benchmarks.extraction [--every 5] [--peers .venv-peers/bin/python]
python -m benchmarks.extraction --shape qwen2.5-0.5b     # random weights, for a GPU
"""

import json
import subprocess
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
import typer

from benchmarks.timing import timed
from explorer.models import kernels, packing
from explorer.models.extraction import extract
from explorer.models.identity import resolve
from explorer.models.loading import LanguageModel, blocks_of, load
from explorer.models.protocols import PROTOCOLS, Format
from explorer.prompts.suites.builtin import load_suite

Pooled = dict[str, np.ndarray]

PAPER_PROTOCOLS = [name for name, protocol in PROTOCOLS.items() if protocol.in_paper]
FORMATS: tuple[Format, ...] = ("raw", "chat")
PEERS = ("transformer_lens", "nnsight", "lmprobe")
TOLERANCE = {"float32": 1e-3, "bfloat16": 0.1}
_SIZES = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
# Model type, the sizes above, key-value heads and vocabulary, from each model's config.json.
SHAPES = {
    "qwen2.5-0.5b": ("qwen2", (896, 4864, 24, 14), 2, 151936),
    "llama-3.1-8b": ("llama", (4096, 14336, 32, 32), 8, 128256),
}


def main(
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    every: int = typer.Option(1, help="Take every nth prompt of the paper suite."),
    peers: Path | None = typer.Option(None, help="The Python of the peers' environment."),
    shape: str | None = typer.Option(None, help=f"Random weights: {', '.join(SHAPES)}."),
    baseline: bool = True,
) -> None:
    texts = load_suite("paper").prompts["text"].tolist()[::every]
    ours = load(resolve(model))
    if shape:
        ours = replace(ours, network=_random_network(shape, ours))
        packing.enable(ours.network)
        kernels.enable(ours.network)
    extract(ours, texts[:8], PAPER_PROTOCOLS)
    expected, seconds = timed(lambda: extract(ours, texts, PAPER_PROTOCOLS))
    rate, peak = _useful_operations(ours, texts) / seconds, _peak_rate(ours)
    print(f"{len(texts)} prompts, {ours.spec.dtype}, {torch.get_num_threads()} threads")
    print(f"ours: {seconds:.1f} s, {rate / 1e9:.0f} GFLOP/s, {rate / peak:.0%} of {peak / 1e9:.0f}")

    def report(name: str, found: Pooled, theirs: float) -> None:
        error = max(relative_error(found[protocol], expected[protocol]) for protocol in found)
        print(f"{name}: {theirs:.1f} s, {theirs / seconds:.1f} times ours, differs by {error:.1e}")
        if not error < TOLERANCE[ours.spec.dtype]:
            raise SystemExit(f"{name} disagrees with our extraction.")

    if baseline:
        plain = _random_network(shape, ours) if shape else _plain_network(ours)
        papers_way(ours, plain, texts[:2])
        report("the paper's way", *timed(lambda: papers_way(ours, plain, texts)))
    for name in PEERS if peers else ():
        report(name, *_run_peer(Path(str(peers)), name, ours, texts))


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    gaps, norms = (np.linalg.norm(array, axis=-1) for array in (found - expected, expected))
    return float((gaps / norms).max())


def papers_way(ours: LanguageModel, network: Any, texts: list[str]) -> Pooled:
    """One prompt at a time, and one full forward pass for each protocol."""
    outputs: list[torch.Tensor] = []
    hooks = [
        block.register_forward_hook(lambda _, __, output: outputs.append(output[0]))
        for block in blocks_of(network)
    ]
    found: dict[str, list[np.ndarray]] = {name: [] for name in PAPER_PROTOCOLS}
    for name, vectors in found.items():
        for prompt in ours.encode_all(texts, PROTOCOLS[name].format):
            outputs.clear()
            with torch.no_grad():
                network(torch.tensor([prompt.ids], device=network.device))
            span = PROTOCOLS[name].tokens(prompt)
            pooled = torch.stack(outputs)[:, span.start : span.stop].amax(dim=1)
            vectors.append(pooled.float().cpu().numpy())
    for hook in hooks:
        hook.remove()
    return {name: np.stack(vectors) for name, vectors in found.items()}


def _plain_network(ours: LanguageModel) -> Any:
    return transformers.AutoModelForCausalLM.from_pretrained(
        ours.spec.name, dtype=ours.network.dtype
    ).to(ours.network.device)


def _random_network(shape: str, like: LanguageModel) -> Any:
    model_type, sizes, key_value_heads, vocabulary = SHAPES[shape]
    config = transformers.AutoConfig.for_model(
        model_type,
        num_key_value_heads=key_value_heads,
        vocab_size=vocabulary,
        **dict(zip(_SIZES, sizes, strict=True)),
    )
    torch.manual_seed(0)
    with like.network.device:
        return transformers.AutoModelForCausalLM.from_config(
            config, dtype=like.network.dtype
        ).eval()


def _run_peer(
    python: Path, name: str, ours: LanguageModel, texts: list[str]
) -> tuple[Pooled, float]:
    before, after = ours.chat.rendered
    strings = {"raw": texts, "chat": [before + text + after for text in texts]}
    prompts = {
        format: [
            asdict(prompt) | {"text": text}
            for prompt, text in zip(ours.encode_all(texts, format), strings[format], strict=True)
        ]
        for format in FORMATS
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "prompts.json").write_text(json.dumps(prompts))
        script = Path(__file__).with_name("peers.py")
        subprocess.run([python, script, name, ours.spec.name, folder], check=True)
        found = dict(np.load(Path(folder, "pooled.npz")))
    return found, float(found.pop("seconds"))


def _useful_operations(model: LanguageModel, texts: list[str]) -> float:
    """The blocks' matrix products, once for each distinct token position."""
    prompts = [prompt.ids for format in FORMATS for prompt in model.encode_all(texts, format)]
    positions = len({ids[: end + 1] for ids in prompts for end in range(len(ids))})
    return 2 * positions * sum(p.numel() for p in model.blocks.parameters() if p.ndim == 2)


def _peak_rate(model: LanguageModel) -> float:
    """The best of many large square products, in operations a second."""
    size = 1536 if model.network.device.type == "cpu" else 8192
    layer = torch.nn.Linear(size, size, bias=False).to(model.network.device, model.network.dtype)
    kernels.enable(layer)
    with torch.no_grad():
        fastest = min(timed(lambda: layer(layer.weight)[0, 0].item())[1] for _ in range(30))
    return 2 * size**3 / fastest


if __name__ == "__main__":
    typer.run(main)
