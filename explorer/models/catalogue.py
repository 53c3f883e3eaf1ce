"""Models we know by name: those of the two papers, and small ones that run on a laptop."""

from dataclasses import dataclass

VARIANTS = ("base", "instruct", "abliterated", "edited")


@dataclass(frozen=True)
class Entry:
    """`parameters` is the nominal count, shared by the variants of one family at one size."""

    family: str
    variant: str
    parameters: int
    gated: bool = False


_M, _B = 10**6, 10**9

CATALOGUE = {
    "HuggingFaceTB/SmolLM2-135M": Entry("SmolLM2", "base", 135 * _M),
    "HuggingFaceTB/SmolLM2-135M-Instruct": Entry("SmolLM2", "instruct", 135 * _M),
    "HuggingFaceTB/SmolLM2-360M": Entry("SmolLM2", "base", 360 * _M),
    "HuggingFaceTB/SmolLM2-360M-Instruct": Entry("SmolLM2", "instruct", 360 * _M),
    "HuggingFaceTB/SmolLM2-1.7B": Entry("SmolLM2", "base", 1700 * _M),
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": Entry("SmolLM2", "instruct", 1700 * _M),
    "openai-community/gpt2": Entry("GPT-2", "base", 124 * _M),
    "EleutherAI/pythia-160m": Entry("Pythia", "base", 160 * _M),
    # The geometry paper's twelve (its Table 6).
    "Qwen/Qwen2.5-0.5B": Entry("Qwen2.5", "base", 500 * _M),
    "Qwen/Qwen2.5-0.5B-Instruct": Entry("Qwen2.5", "instruct", 500 * _M),
    "huihui-ai/Qwen2.5-0.5B-Instruct-abliterated": Entry("Qwen2.5", "abliterated", 500 * _M),
    "Qwen/Qwen3.5-0.8B-Base": Entry("Qwen3.5", "base", 800 * _M),
    "Qwen/Qwen3.5-0.8B": Entry("Qwen3.5", "instruct", 800 * _M),
    "huihui-ai/Huihui-Qwen3.5-0.8B-abliterated": Entry("Qwen3.5", "abliterated", 800 * _M),
    "meta-llama/Llama-3.2-1B": Entry("Llama-3.2", "base", _B, gated=True),
    "meta-llama/Llama-3.2-1B-Instruct": Entry("Llama-3.2", "instruct", _B, gated=True),
    "huihui-ai/Llama-3.2-1B-Instruct-abliterated": Entry("Llama-3.2", "abliterated", _B),
    "google/gemma-3-1b-pt": Entry("Gemma-3", "base", _B, gated=True),
    "google/gemma-3-1b-it": Entry("Gemma-3", "instruct", _B, gated=True),
    "huihui-ai/gemma-3-1b-it-abliterated": Entry("Gemma-3", "abliterated", _B),
    # Its scale extension.
    "Qwen/Qwen3.5-2B-Base": Entry("Qwen3.5", "base", 2 * _B),
    "Qwen/Qwen3.5-2B": Entry("Qwen3.5", "instruct", 2 * _B),
    "huihui-ai/Huihui-Qwen3.5-2B-abliterated": Entry("Qwen3.5", "abliterated", 2 * _B),
    "Qwen/Qwen3.5-4B-Base": Entry("Qwen3.5", "base", 4 * _B),
    "Qwen/Qwen3.5-4B": Entry("Qwen3.5", "instruct", 4 * _B),
    "huihui-ai/Huihui-Qwen3.5-4B-abliterated": Entry("Qwen3.5", "abliterated", 4 * _B),
    "Qwen/Qwen3.5-9B-Base": Entry("Qwen3.5", "base", 9 * _B),
    "Qwen/Qwen3.5-9B": Entry("Qwen3.5", "instruct", 9 * _B),
    "huihui-ai/Huihui-Qwen3.5-9B-abliterated": Entry("Qwen3.5", "abliterated", 9 * _B),
    # ShieldBench's five.
    "meta-llama/Llama-3.1-8B-Instruct": Entry("Llama-3.1", "instruct", 8 * _B, gated=True),
    "mistralai/Mistral-7B-Instruct-v0.3": Entry("Mistral", "instruct", 7 * _B),
    "google/gemma-7b-it": Entry("Gemma", "instruct", 7 * _B, gated=True),
    "Qwen/Qwen3-8B": Entry("Qwen3", "instruct", 8 * _B),
    # MosaicML has since taken its MPT models off the Hub, so this needs an earlier download.
    "mosaicml/mpt-7b-instruct": Entry("MPT", "instruct", 7 * _B),
}
