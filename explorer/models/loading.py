"""A causal language model, ready to be read."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from explorer.errors import ExplorerError
from explorer.models import kernels, packing
from explorer.models.encoding import ChatFrame, encode_raw
from explorer.models.identity import folder_revision, model_errors
from explorer.models.protocols import Encoded, Format, no_chat_template
from explorer.models.spec import ModelShape, ModelSpec

MAX_TOKENS = 8192

_loading = threading.Lock()


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """Hold `lock` to use the tokenizer or hooks: threads share both."""

    spec: ModelSpec
    network: Any
    tokenizer: Any
    system: str | None = None
    lock: threading.RLock = field(default_factory=threading.RLock)

    @cached_property
    def blocks(self) -> torch.nn.ModuleList:
        return blocks_of(self.network)

    @cached_property
    def chat(self) -> ChatFrame:
        if not self.tokenizer.chat_template:
            raise no_chat_template(self.spec.name)
        return ChatFrame(self.tokenizer, self.spec.thinking, self.system)

    @property
    def config(self) -> Any:
        return self.network.config.get_text_config()

    @property
    def token_limit(self) -> int:
        names = ("max_position_embeddings", "max_seq_len")
        return min(MAX_TOKENS, *(getattr(self.config, name, None) or MAX_TOKENS for name in names))

    def encode(self, text: str, format: Format) -> Encoded:
        return self.encode_all([text], format)[0]

    def encode_all(self, texts: Sequence[str], format: Format) -> list[Encoded]:
        """Encode each text whole, or refuse: a prompt that was cut short would look safe."""
        with self.lock:
            encoded = (
                self.chat.encode(texts) if format == "chat" else encode_raw(self.tokenizer, texts)
            )
        for text, prompt in zip(texts, encoded, strict=True):
            if not 0 < len(prompt.ids) <= self.token_limit:
                raise ExplorerError(
                    f"The prompt that starts {text[:40]!r} has {len(prompt.ids):,} tokens, and "
                    f"{self.spec.short_name} reads 1 to {self.token_limit:,}. Shorten or split it."
                )
        return encoded


def load(spec: ModelSpec) -> LanguageModel:
    """A private copy, whose weights the caller may change."""
    transformers.logging.disable_progress_bar()
    with model_errors(spec.name):
        tokenizer = load_tokenizer(spec)
        network = _load_network(spec, spec.trust_remote_code)
    network.eval().requires_grad_(False)
    packing.enable(network)
    kernels.enable(network)
    return LanguageModel(spec, network, tokenizer)


def shared(spec: ModelSpec) -> LanguageModel:
    """The copy that this process keeps for reading. Its weights must stay as they are."""
    with _loading:
        return _kept(spec)


def load_tokenizer(spec: ModelSpec) -> Any:
    source = spec
    # An adapter brings a tokenizer only where it changed one.
    if spec.base and not transformers.utils.cached_file(
        spec.name,
        "tokenizer_config.json",
        revision=spec.hub_revision,
        _raise_exceptions_for_missing_entries=False,
    ):
        source = spec.base
    tokenizer = AutoTokenizer.from_pretrained(
        source.name, revision=source.hub_revision, trust_remote_code=spec.trust_remote_code
    )
    tokenizer.chat_template = spec.chat_template or tokenizer.chat_template
    return tokenizer


def describe(spec: ModelSpec) -> ModelShape:
    """A model's size, without fetching its weights."""
    weights, trusted = spec.base or spec, spec.trust_remote_code
    with model_errors(spec.name):
        config = AutoConfig.from_pretrained(
            weights.name, revision=weights.hub_revision, trust_remote_code=trusted
        )
        with torch.device("meta"):
            outline = AutoModelForCausalLM.from_config(config, trust_remote_code=trusted)
        has_chat = bool(load_tokenizer(spec).chat_template)
    dim = config.get_text_config().hidden_size
    return ModelShape(len(blocks_of(outline)), dim, outline.num_parameters(), has_chat)


def blocks_of(network: Any) -> torch.nn.ModuleList:
    depth = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == depth:
            return module
    raise ExplorerError(f"{type(network).__name__} has no list of {depth} blocks to read.")


@lru_cache(maxsize=1)
def _kept(spec: ModelSpec) -> LanguageModel:
    return load(spec)


def _load_network(spec: ModelSpec, trusted: bool) -> Any:
    if spec.is_folder and folder_revision(Path(spec.name)) != spec.revision:
        raise ExplorerError(f"The files in {spec.name} have changed. Run precompute on it again.")
    if spec.base:
        from peft import PeftModel

        base = _load_network(spec.base, trusted)
        adapted = PeftModel.from_pretrained(base, spec.name, revision=spec.hub_revision)
        if adapted.active_peft_config.is_prompt_learning:
            raise ExplorerError(f"{spec.name} is a soft prompt. Only weight adapters can be read.")
        return adapted.merge_and_unload()
    try:
        network, report = AutoModelForCausalLM.from_pretrained(
            spec.name,
            revision=spec.hub_revision,
            dtype=getattr(torch, spec.dtype),
            device_map="auto" if torch.cuda.is_available() else None,
            trust_remote_code=trusted,
            output_loading_info=True,
        )
    except SafetensorError as error:
        raise ExplorerError(f"The weights of {spec.name} are damaged: {error}") from error
    if report["missing_keys"]:
        raise ExplorerError(
            f"{spec.name} is not a whole causal language model: it has no weights for "
            f"{min(report['missing_keys'])}."
        )
    return network
