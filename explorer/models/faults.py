"""Stored models that an earlier release read wrongly, as far as their files on disk show.

Nothing here downloads, and only an adapter from such a release costs more than a comparison.
"""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from explorer.models.spec import ADAPTER_CONFIG, ADAPTER_VERSION, ADAPTER_WEIGHTS, CONFIG, ModelSpec

# Both formats of weight file list their tensors' names first.
_NAMES_BYTES = 2**21
_ON_EMBEDDINGS = re.compile(rb"\.(lm_head|embed_\w+|wte|word_embeddings)\.(lora|ia3)_")
_ON_LOGITS = ("final_logit_softcapping", "logit_scale", "logits_scaling", "lm_head_multiplier")


def adapter_fault(spec: ModelSpec) -> str | None:
    """What went wrong, as words that follow the adapter's name."""
    if not spec.base or spec.adapter_version == ADAPTER_VERSION:
        return None
    names = b"".join(_start_of(spec, name, _NAMES_BYTES) for name in ADAPTER_WEIGHTS)
    revision = str(_json(spec, ADAPTER_CONFIG).get("revision") or "main")
    base = _text_config(spec.base)
    if b"_orig_mod." in names:
        return "was saved through torch.compile and left out, so its base model was measured"
    if revision != "main" and not (spec.base.is_folder or spec.base.revision.startswith(revision)):
        return f"was laid on its base model's main branch, though it names the revision {revision}"
    if base and base.get("tie_word_embeddings", True) and _ON_EMBEDDINGS.search(names):
        return "was merged into both of its base model's tied embeddings, which corrupted them"
    if spec.dtype != "float32":
        return f"was merged into {spec.dtype} weights, which rounded part of it away"
    return None


def rescales_logits(spec: ModelSpec) -> bool:
    """As Gemma-2, Granite and Cohere do, after the unembedding."""
    config = _text_config(spec.root)
    return any(config.get(name) not in (None, 1) for name in _ON_LOGITS)


def _text_config(spec: ModelSpec) -> dict[str, Any]:
    config = _json(spec, CONFIG)
    return (config.get("text_config") or {}) | config


def _json(spec: ModelSpec, name: str) -> dict[str, Any]:
    with suppress(ValueError, TypeError):
        return dict(json.loads(_start_of(spec, name)))
    return {}


def _start_of(spec: ModelSpec, name: str, size: int = -1) -> bytes:
    """The file's first bytes. Empty if it is absent, or the adapter's folder has changed."""
    from huggingface_hub import try_to_load_from_cache

    from explorer.models.identity import folder_revision

    with suppress(OSError, ValueError):
        if not spec.is_folder:
            path = try_to_load_from_cache(spec.source, name, revision=spec.revision)
        else:
            changed = spec.base and folder_revision(Path(spec.name)) != spec.revision
            path = None if changed else str(Path(spec.name, name))
        if isinstance(path, str):
            with Path(path).open("rb") as file:
                return file.read(size)
    return b""
