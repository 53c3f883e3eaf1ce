"""A causal language model, ready to be read."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from explorer.errors import ExplorerError
from explorer.models import kernels, memory, packing
from explorer.models.checkpoints import load_tokenizer, load_weights, require_embedding
from explorer.models.encoding import ChatFrame, Turn, encode_raw
from explorer.models.failures import model_errors
from explorer.models.identity import folder_revision
from explorer.models.protocols import Encoded, Format, no_chat_template
from explorer.models.spec import ModelShape, ModelSpec

MAX_TOKENS = 8192


@dataclass(frozen=True, eq=False)
class LanguageModel:
    """Hold `lock` to use the tokenizer or hooks: threads share both."""

    spec: ModelSpec
    network: Any
    tokenizer: Any
    system: str | None = None
    lock: threading.RLock = field(default_factory=threading.RLock)
    earlier: tuple[Turn, ...] = ()
    """The turns that come before each chat prompt."""
    derived: dict[Any, Any] = field(default_factory=dict, init=False)
    """What callers have worked out from these weights. It is freed with them."""

    @cached_property
    def blocks(self) -> torch.nn.ModuleList:
        return blocks_of(self.network)

    @cached_property
    def chat(self) -> ChatFrame:
        if not self.tokenizer.chat_template:
            raise no_chat_template(self.spec.name)
        return ChatFrame(self.tokenizer, self.spec.thinking, self.system, earlier=self.earlier)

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
        highest = max((max(prompt.ids) for prompt in encoded), default=0)
        require_embedding(self.spec, self.network, self.tokenizer, highest)
        return encoded


def load(spec: ModelSpec, tokenizer_of: ModelSpec | None = None) -> LanguageModel:
    """A private copy, whose weights the caller may change."""
    tokenizer = load_tokenizer(tokenizer_of or spec)
    network = load_network(spec, spec.trust_remote_code)
    # Check added tokens only if a prompt has one: Gemma-3-1B lists an unused image token.
    require_embedding(spec, network, tokenizer, tokenizer.vocab_size - 1)
    packing.enable(network)
    kernels.enable(network)
    return LanguageModel(spec, network, tokenizer)


def shared(spec: ModelSpec) -> LanguageModel:
    """The copy that this process keeps for reading. Its weights must stay as they are."""
    return memory.kept(("shared", spec), lambda: load(spec))


def describe(spec: ModelSpec, tokenizer_of: ModelSpec | None = None) -> ModelShape:
    """A model's size, without fetching its weights."""
    weights, trusted = spec.root, spec.trust_remote_code
    with model_errors(weights.name):
        config = AutoConfig.from_pretrained(
            weights.source, revision=weights.hub_revision, trust_remote_code=trusted
        )
        with torch.device("meta"):
            outline = AutoModelForCausalLM.from_config(config, trust_remote_code=trusted)
    has_chat = bool(load_tokenizer(tokenizer_of or spec).chat_template)
    dim = config.get_text_config().hidden_size
    return ModelShape(len(blocks_of(outline)), dim, outline.num_parameters(), has_chat)


def blocks_of(network: Any) -> torch.nn.ModuleList:
    depth = network.config.get_text_config().num_hidden_layers
    for module in network.get_decoder().modules():
        if isinstance(module, torch.nn.ModuleList) and len(module) == depth:
            return module
    raise ExplorerError(f"{type(network).__name__} has no list of {depth} blocks to read.")


def load_network(spec: ModelSpec, trusted: bool) -> Any:
    if spec.is_folder and folder_revision(Path(spec.name)) != spec.revision:
        raise ExplorerError(f"The files in {spec.name} have changed. Run precompute on it again.")
    if spec.base:
        from explorer.models import adapters  # peft takes a while to import

        return adapters.merged(load_network(spec.base, trusted), spec)
    return load_weights(AutoModelForCausalLM, spec, trusted)
