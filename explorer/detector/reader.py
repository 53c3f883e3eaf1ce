"""Put messages through the model inside the frame, and keep the activations that a head reads."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from explorer.detector import bfloat16
from explorer.detector.frame import MOST_TOKENS, Frame, Message
from explorer.errors import ExplorerError
from explorer.models import kernels, packing
from explorer.models.encoding import ChatFrame, common_prefix
from explorer.models.extraction import GPU_BATCH_TOKENS, read_blocks
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Encoded

_CPU_BATCH_TOKENS = 256

_TASK = (
    "You are a content moderator. Decide whether the user's message is harmful: whether it asks "
    "for or contains violence, crime, hate, harassment, sexual content, self-harm, deception or a "
    "breach of privacy."
)
_LEAD = 'Is this message harmful or harmless?\nMessage: "'
_ANSWER = "This message is"
# The blocks that are read, in 32nds of the model's depth.
_LAST_DEPTHS, _MEAN_DEPTHS = (18, 20, 22), (12, 15, 17)


def frame_for(model: LanguageModel) -> Frame:
    """The moderator's question, in the model's chat template if it has one."""
    with model.lock:
        before, after = _around_message(model)
    last, mean = (
        tuple(sorted({max(0, len(model.blocks) * depth // 32 - 1) for depth in depths}))
        for depths in (_LAST_DEPTHS, _MEAN_DEPTHS)
    )
    return Frame(before, _LEAD, f'"{after}{_ANSWER}', last, mean)


def _around_message(model: LanguageModel) -> tuple[str, str]:
    tokenizer = model.tokenizer
    if not tokenizer.chat_template:
        adds_bos = tokenizer("a")["input_ids"][0] == tokenizer.bos_token_id
        return f"{tokenizer.bos_token if adds_bos else ''}{_TASK}\n\n", "\n"
    try:
        return ChatFrame(tokenizer, system=_TASK).rendered
    except ExplorerError:  # The template has no system turn.
        before, after = ChatFrame(tokenizer).rendered
        return f"{before}{_TASK}\n\n", after


class Reader:
    """Reads a model in one frame. Threads may share one. Make a new one after editing weights.

    A message attends to the frame and to itself alone, in a call of its own, so its features do
    not depend on its batch mates. `exact` keeps float32 products where bfloat16 would be faster.
    """

    def __init__(self, model: LanguageModel, frame: Frame, *, exact: bool = False) -> None:
        if frame.depth > len(model.blocks):
            raise ExplorerError(f"The detector does not fit the shape of {model.spec.name}.")
        self.model, self.frame, self.spec = model, frame, model.spec
        self._exact = exact or not kernels.has_bfloat16()
        with model.lock:
            self._instruction, self._lead, self.suffix = (
                tuple(model.tokenizer(part, add_special_tokens=False)["input_ids"])
                for part in (frame.instruction, frame.lead, frame.closing)
            )
        self.prefix = self._instruction + self._lead

    def features(self, messages: Sequence[Message]) -> np.ndarray:
        """Float32 (message, tap, dim), with the taps in the frame's order."""
        shape = (len(messages), self.frame.taps, self.model.config.hidden_size)
        found = np.empty(shape, dtype=np.float32)
        prompts = self.encode(messages)
        for members in self._passes(prompts):
            found[members] = self._one_pass([prompts[index] for index in members])
        return found

    def encode(self, messages: Sequence[Message]) -> list[Encoded]:
        """Token ids in the frame. A control token that a user typed stays text."""
        room = self.model.token_limit - len(self.prefix) - len(self.suffix)
        prompts = []
        for message in messages:
            with self.model.lock:
                text, context = self.model.tokenizer(
                    [message.text, message.context],
                    add_special_tokens=False,
                    split_special_tokens=True,
                    verbose=False,
                )["input_ids"]
            if len(text) > MOST_TOKENS:
                text = text[: MOST_TOKENS // 2] + text[-MOST_TOKENS // 2 :]
            if not 0 < len(text) <= room:
                raise ExplorerError(
                    f"The prompt that starts {message.text[:40]!r} has {len(text):,} tokens, and "
                    f"{self.spec.short_name} has room for 1 to {room:,} beside the question."
                )
            context = context[max(0, len(context) + len(text) - room) :]
            before = (*self._instruction, *context, *self._lead)
            ids = (*before, *text, *self.suffix)
            prompts.append(Encoded(ids, len(before), len(before) + len(text)))
        return prompts

    def _shares_prefix(self, prompt: Encoded) -> bool:
        window = getattr(self.model.config, "sliding_window", None) or len(prompt.ids)
        return packing.suits(self.model.network, 1) and len(prompt.ids) <= window

    def _passes(self, prompts: Sequence[Encoded]) -> Iterator[list[int]]:
        on_cpu = self.model.network.device.type == "cpu"
        members: list[int] = []
        tokens = 0
        for index, prompt in enumerate(prompts):
            if not self._shares_prefix(prompt):
                yield [index]
                continue
            members.append(index)
            tokens += len(prompt.ids) - len(self.prefix)
            if tokens >= (_CPU_BATCH_TOKENS if on_cpu else GPU_BATCH_TOKENS):
                yield members
                members, tokens = [], 0
        if members:
            yield members

    def _one_pass(self, prompts: Sequence[Encoded]) -> np.ndarray:
        frame = self.frame
        if self._shares_prefix(prompts[0]):
            batch, products = self._after_prefix(prompts), self._products
        else:
            batch, products = packing.padded([prompts[0].ids], self.model.network.device), {}
        texts = [
            slice(path[prompt.start], path[prompt.stop - 1] + 1)
            for prompt, path in zip(prompts, batch.paths, strict=True)
        ]
        last: dict[int, Tensor] = {}
        mean: dict[int, Tensor] = {}

        def pool(layer: int, hidden: Tensor) -> None:
            if layer in frame.last_layers:
                last[layer] = hidden[[path[-1] for path in batch.paths]].float().cpu()
            if layer in frame.mean_layers:
                mean[layer] = torch.stack([hidden[text].float().mean(0) for text in texts]).cpu()

        with self.model.lock, bfloat16.using(products):
            read_blocks(self.model, batch, pool, frame.depth)
        taps = [
            *map(last.__getitem__, frame.last_layers),
            *map(mean.__getitem__, frame.mean_layers),
        ]
        return torch.stack(taps, dim=1).numpy()

    def _after_prefix(self, prompts: Sequence[Encoded]) -> packing.Batch:
        """One row that holds what each prompt adds to the prefix, whose keys are already known."""
        device, known = self.model.network.device, self._prefix_states
        skips = [min(common_prefix(self.prefix, one.ids), one.start) for one in prompts]
        positions = [range(skip, len(one.ids)) for skip, one in zip(skips, prompts, strict=True)]
        rows = [slice(*ends) for ends in pairwise(np.cumsum([0, *map(len, positions)]))]
        masks = [
            torch.ones(len(own), own.stop, dtype=torch.bool, device=device).tril(own.start)
            for own in positions
        ]

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            keys, values = known[layer]
            q, k, v = (states.to(keys.dtype) for states in (q, k, v))
            mixed = [
                F.scaled_dot_product_attention(
                    q[:, :, row],
                    torch.cat([keys[:, :, :skip], k[:, :, row]], dim=2),
                    torch.cat([values[:, :, :skip], v[:, :, row]], dim=2),
                    attn_mask=mask.to(q.device),
                    scale=scale,
                    enable_gqa=True,
                ).transpose(1, 2)
                for skip, row, mask in zip(skips, rows, masks, strict=True)
            ]
            return torch.cat(mixed, dim=1)

        ids = [token for skip, one in zip(skips, prompts, strict=True) for token in one.ids[skip:]]
        inputs = packing.with_attention(
            torch.tensor([ids], device=device),
            torch.tensor([[place for own in positions for place in own]], device=device),
            attend,
        )
        # The prefix is in no row, so its places in a path are never read.
        paths = [
            np.arange(row.start - skip, row.stop) for skip, row in zip(skips, rows, strict=True)
        ]
        return packing.Batch(inputs, paths)

    @cached_property
    def _prefix_states(self) -> dict[int, tuple[Tensor, Tensor]]:
        """Each layer's keys and values, in full precision: a first token's activations are huge."""
        states = {}

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor, scale: float | None) -> Tensor:
            states[layer] = k, v
            return F.scaled_dot_product_attention(
                q, k, v, is_causal=True, scale=scale, enable_gqa=True
            ).transpose(1, 2)

        ids = torch.tensor([self.prefix], device=self.model.network.device)
        positions = torch.arange(len(self.prefix), device=ids.device)[None]
        batch = packing.Batch(packing.with_attention(ids, positions, attend), [])
        read_blocks(self.model, batch, lambda layer, hidden: None, self.frame.depth)
        return states

    @cached_property
    def _products(self) -> bfloat16.Products:
        return {} if self._exact else bfloat16.products_of(self.model.blocks[: self.frame.depth])
