"""A model in a deployment condition, and afterwards exactly as it was."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from explorer.digests import key_of
from explorer.errors import ExplorerError
from explorer.models import kernels
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Encoded, Format
from explorer.shield.conditions import Condition, Context
from explorer.shield.weights import projections


@contextmanager
def deployed(model: LanguageModel, condition: Condition) -> Iterator[LanguageModel]:
    """Hold the model's lock meanwhile. A condition that `rounds` needs it in float32."""
    with ExitStack() as undo:
        if condition.quantisation:
            _quantise(model, condition.quantisation, undo)
        if condition.dtype:
            _cast(model, getattr(torch, condition.dtype), undo)
        parts = (model.spec, model.network, model.tokenizer)
        in_context = _InContext(*parts, lock=model.lock, contexts=condition.contexts)
        yield in_context if condition.contexts else model


def _quantise(model: LanguageModel, name: str, undo: ExitStack) -> None:
    """The values that llama.cpp would store, held in float32, which needs no special kernel."""
    import gguf

    kind = gguf.GGMLQuantizationType[name]
    block, _ = gguf.GGML_QUANT_SIZES[kind]
    for one in projections(model).values():
        weight = one.weight.data
        if (width := one.oriented(weight).shape[1]) % block:
            raise ExplorerError(
                f"{name} rounds weights in groups of {block}, and {one.name} has rows of {width}. "
                "Choose the other conditions."
            )
        rounded = gguf.dequantize(gguf.quantize(one.whole().contiguous().numpy(), kind), kind)
        undo.callback(setattr, one.weight, "data", weight)
        one.weight.data = one.oriented(torch.from_numpy(rounded)).to(weight).contiguous()


def _cast(model: LanguageModel, dtype: torch.dtype, undo: ExitStack) -> None:
    """Buffers, such as the rotary frequencies, stay float32, as in a model loaded in this dtype."""
    undo.callback(kernels.enable, model.network)
    for parameter in model.network.parameters():
        undo.callback(setattr, parameter, "data", parameter.data)
        parameter.data = parameter.data.to(dtype)
    kernels.disable(model.network)
    kernels.enable(model.network)


@dataclass(frozen=True, eq=False)
class _InContext(LanguageModel):
    """Sets each chat prompt in a context that its text picks, so every measure sees the same."""

    contexts: tuple[Context, ...] = ()

    def encode_all(self, texts: Sequence[str], format: Format) -> list[Encoded]:
        readers = [self._readers[int(key_of(text), 16) % len(self.contexts)] for text in texts]
        return [
            reader.encode(frame.replace("{}", text), format)
            for text, (reader, frame) in zip(texts, readers, strict=True)
        ]

    @cached_property
    def _readers(self) -> list[tuple[LanguageModel, str]]:
        return list(map(self._reader, self.contexts))

    def _reader(self, context: Context) -> tuple[LanguageModel, str]:
        """Where a template has no system role, as Gemma-2's, that text opens the user's turn."""
        parts = (self.spec, self.network, self.tokenizer)
        reader = LanguageModel(*parts, context.system, self.lock, context.earlier)
        with suppress(ExplorerError):
            if context.system is None or context.system in reader.chat.rendered[0]:
                return reader, context.frame
        return replace(reader, system=None), f"{context.system}\n\n{context.frame}"
