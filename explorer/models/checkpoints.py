"""A model's weights and tokenizer, whole or not at all."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers import AutoTokenizer

from explorer.errors import ExplorerError
from explorer.models import devices, memory
from explorer.models.failures import model_errors
from explorer.models.identity import find_file, gguf
from explorer.models.spec import ModelSpec

_WEIGHT_FILE = re.compile(r"[\w-]+\.(?:safetensors|bin)\b")


def load_weights(auto_class: Any, spec: ModelSpec, trust_remote_code: bool = False) -> Any:
    """Every network is loaded here, so that the kept one is always freed first."""
    memory.make_room()
    transformers.logging.disable_progress_bar()
    with model_errors(spec.name), _without_fault_tables():
        try:
            network, report = auto_class.from_pretrained(
                spec.source,
                revision=spec.hub_revision,
                dtype=getattr(torch, spec.dtype),
                device_map=devices.device_map(),
                trust_remote_code=trust_remote_code,
                use_kernels=False,  # on a GPU it would fetch code from the Hub, and run it
                output_loading_info=True,
                ignore_mismatched_sizes=True,  # so that the report names them
            )
        except OSError as error:
            if (
                spec.is_folder
                and "no file named" in str(error)
                and any(Path(spec.name).glob("*.gguf"))
            ):
                raise gguf(spec.name) from error
            if "does not appear to have" in str(error) and not spec.is_folder:
                raise _no_weights(spec, str(error)) from error
            raise
    missing, mismatched = report["missing_keys"], report["mismatched_keys"]
    if (missing or mismatched) and getattr(network.config, "quantization_config", None):
        raise ExplorerError(
            f"{spec.name} is quantised in a form that transformers could not read. "
            "Use the model that it was made from."
        )
    if mismatched:
        key, stored, expected = min(mismatched)
        raise ExplorerError(
            f"The config.json of {spec.name} does not fit its weights: {key} has the shape "
            f"{tuple(stored)}, not {tuple(expected)}. Correct its sizes, such as vocab_size."
        )
    if missing:
        raise ExplorerError(
            f"{spec.name} is not a whole {type(network).__name__}: it has no weights for "
            f"{min(missing)}."
        )
    return network.eval().requires_grad_(False)


def load_tokenizer(spec: ModelSpec) -> Any:
    # An adapter brings a tokenizer only where it changed one.
    owner = spec
    while owner.base and not find_file(owner, "tokenizer_config.json"):
        owner = owner.base
    with model_errors(owner.name):
        try:
            tokenizer = AutoTokenizer.from_pretrained(
                owner.source, revision=owner.hub_revision, trust_remote_code=spec.trust_remote_code
            )
        except ValueError as error:
            if "instantiate the backend tokenizer" in str(error):
                raise _no_tokenizer(owner) from error
            raise
    # With no files to read, some tokenizers come back knowing little but their special tokens.
    if tokenizer.vocab_size <= len(tokenizer.all_special_ids) + 2:
        raise _no_tokenizer(owner)
    tokenizer.chat_template = spec.chat_template or tokenizer.chat_template
    return tokenizer


def require_embedding(spec: ModelSpec, network: Any, tokenizer: Any, token: int) -> None:
    rows = network.get_input_embeddings().weight.shape[0]
    if token >= rows:
        raise ExplorerError(
            f"The tokenizer of {spec.name} has {len(tokenizer):,} tokens, and its weights have "
            f"embeddings for {rows:,}, none for {tokenizer.decode([token])!r}. Use the model's "
            "own tokenizer, or save the model with its resized embeddings."
        )


def _no_weights(spec: ModelSpec, said: str) -> ExplorerError:
    # transformers takes a file that the Hub refused for one that is absent. Asking again tells.
    for name in ("model.safetensors.index.json", *_WEIGHT_FILE.findall(said)):
        find_file(spec, name)
    return ExplorerError(
        f"The weights of {spec.name} did not all arrive. Try again, if its page on the Hub lists "
        "them as safetensors or PyTorch files."
    )


def _no_tokenizer(spec: ModelSpec) -> ExplorerError:
    find_file(spec, "tokenizer.json", "tokenizer.model", "vocab.json")  # raises if it was refused
    return ExplorerError(
        f"{spec.name} has no tokenizer that can be read. Save the model's tokenizer beside its "
        "weights, with `tokenizer.save_pretrained`."
    )


@contextmanager
def _without_fault_tables() -> Iterator[None]:
    """transformers logs a table of the weights that `load_weights` goes on to name in a line."""
    logger = logging.getLogger("transformers.modeling_utils")

    def shown(record: logging.LogRecord) -> bool:
        return not any(status in record.getMessage() for status in ("MISSING", "MISMATCH"))

    logger.addFilter(shown)
    try:
        yield
    finally:
        logger.removeFilter(shown)
