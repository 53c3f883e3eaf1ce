"""Sentence embeddings from a text encoder, such as MiniLM."""

from collections.abc import Sequence

import numpy as np
import torch
from transformers import AutoModel

from explorer.models import kernels
from explorer.models.checkpoints import load_tokenizer, load_weights
from explorer.models.identity import resolve

# As sentence-transformers sets it for MiniLM.
_WINDOW = 256
_AT_ONCE = 32


@torch.inference_mode()
def embed(model: str, texts: Sequence[str]) -> np.ndarray:
    """(text, dim): the mean over each text's tokens, at unit length. Long text is read whole."""
    spec = resolve(model, dtype="float32")
    tokenizer, network = load_tokenizer(spec), load_weights(AutoModel, spec)
    kernels.enable(network)
    encoded = tokenizer(
        list(texts),
        truncation=True,
        max_length=min(_WINDOW, network.config.max_position_embeddings),
        return_overflowing_tokens=True,
    )
    windows, owners = encoded["input_ids"], torch.tensor(encoded["overflow_to_sample_mapping"])
    sums = torch.zeros(len(texts), network.config.hidden_size)
    for batch in torch.tensor(list(map(len, windows))).argsort().split(_AT_ONCE):
        inputs = tokenizer.pad({"input_ids": [windows[at] for at in batch]}, return_tensors="pt")
        states = network(**inputs.to(network.device)).last_hidden_state
        sums.index_add_(0, owners[batch], (states * inputs.attention_mask[..., None]).sum(1).cpu())
    return torch.nn.functional.normalize(sums).numpy()
