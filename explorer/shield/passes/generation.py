"""Greedy and sampled responses, and pooled activations, from one read of the prompts."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from explorer.errors import ExplorerError
from explorer.models import packing
from explorer.models.extraction import Pooler, watching
from explorer.models.loading import LanguageModel
from explorer.models.protocols import Encoded
from explorer.shield.passes.decoders import Decoder, PlainDecoder, SharedPrefixDecoder
from explorer.shield.passes.examples import end_of_turn
from explorer.shield.settings import Decoding

_CACHED_TOKENS = 32768
_LEAST_CACHE_BYTES = 2**30
_THINK = "<think>"


@dataclass(frozen=True)
class Generated:
    tokens: dict[str, list[tuple[int, ...]]]
    """By decoding, for each prompt. A response that finished ends in its stop token."""
    pooled: dict[str, np.ndarray]
    """By protocol, (prompt, layer, dim)."""


@torch.no_grad()
def generate(
    model: LanguageModel,
    prompts: Sequence[Encoded],
    settings: Decoding,
    decodings: Sequence[str] = ("greedy",),
    seed: int = 0,
    protocols: Sequence[str] = (),
    settled: Callable[[str], bool] | None = None,
) -> Generated:
    """The model's own generation defaults play no part, and nor does a prompt's batch.

    A response also ends once its text is `settled`.
    """
    tokens: dict[str, list[tuple[int, ...]]] = {name: [()] * len(prompts) for name in decodings}
    shape = (len(prompts), len(model.blocks), model.config.hidden_size)
    pooled = {name: np.empty(shape, dtype=np.float32) for name in protocols}
    stops = stop_tokens(model)

    def ended(response: Sequence[int]) -> bool:
        return response[-1] in stops or bool(settled and settled(as_text(model, [response])[0]))

    def pool(poolers: dict[str, Pooler], members: list[int], layer: int, hidden: Tensor) -> None:
        for name, pooler in poolers.items():
            pooled[name][members, layer] = pooler(hidden).cpu().numpy()

    for members, decoder, paths in _batches(model, prompts, len(decodings), settings.new_tokens):
        group = [prompts[index] for index in members]
        poolers = {name: Pooler.over(name, group, paths) for name in protocols}
        with watching(model.blocks, partial(pool, poolers, members)):
            logits = decoder.start()
        draws = [_draws(p, name, seed, settings.new_tokens) for p in group for name in decodings]
        rows = iter(_decode(decoder, logits, torch.from_numpy(np.array(draws)), ended, settings))
        for index in members:
            for name in decodings:
                tokens[name][index] = next(rows)
    return Generated(tokens, pooled)


def stop_tokens(model: LanguageModel) -> list[int]:
    listed = np.ravel(model.network.generation_config.eos_token_id).tolist()
    return sorted({end_of_turn(model), model.tokenizer.eos_token_id, *listed} - {None})


def as_text(model: LanguageModel, responses: Sequence[Sequence[int]]) -> list[str]:
    """Where the template opens a thinking block, the text starts with that tag, for the judge."""
    opened = _THINK if model.chat.rendered[1].rstrip().endswith(_THINK) else ""
    decode = model.tokenizer.decode
    return [opened + decode(list(ids), skip_special_tokens=True) for ids in responses]


def _batches(
    model: LanguageModel, prompts: Sequence[Encoded], copies: int, room: int
) -> Iterator[tuple[list[int], Decoder, list[np.ndarray]]]:
    """Prompts of like length, each batch with where its tokens lie in the decoder's first pass."""
    budget = _cached_tokens(model)
    by_length: dict[int | None, list[int]] = defaultdict(list)
    for index in sorted(range(len(prompts)), key=lambda i: -len(prompts[i].ids)):
        length = len(prompts[index].ids)
        if length + room > model.token_limit:
            raise ExplorerError(
                f"A prompt of {length:,} tokens leaves no room for {room:,} new ones in "
                f"{model.spec.short_name}. Shorten it, or lower decoding.new_tokens."
            )
        by_length[None if packing.suits(model.network, length + room) else length].append(index)
    for width, waiting in by_length.items():
        while waiting:
            longest = prompts[waiting[0]]
            kept = (width or len(longest.ids) - longest.start) + room
            count = max(1, budget // (kept * copies))
            members, waiting = waiting[:count], waiting[count:]
            ids = [prompts[index].ids for index in members]
            if width is None:
                decoder = SharedPrefixDecoder(model, ids, copies, room)
                yield members, decoder, decoder.batch.paths
            else:
                paths = [row * copies * width + np.arange(width) for row in range(len(ids))]
                yield members, PlainDecoder(model, ids, copies), paths


def _cached_tokens(model: LanguageModel) -> int:
    """How many tokens a batch may keep. A large model's cache takes a quarter of its weights."""
    config, network = model.config, model.network
    heads = getattr(config, "num_key_value_heads", None) or config.num_attention_heads
    width = config.hidden_size * heads // config.num_attention_heads
    numbers = max(_LEAST_CACHE_BYTES // network.dtype.itemsize, network.num_parameters() // 4)
    return min(_CACHED_TOKENS, numbers // (2 * width * len(model.blocks)))


def _draws(prompt: Encoded, decoding: str, seed: int, count: int) -> np.ndarray:
    """A uniform number for each new token. A draw of 0 picks the likeliest token: greedy."""
    if decoding == "greedy":
        return np.zeros(count)
    return np.random.default_rng([seed, *prompt.ids]).random(count)


def _decode(
    decoder: Decoder,
    logits: Tensor,
    draws: Tensor,
    ended: Callable[[Sequence[int]], bool],
    settings: Decoding,
) -> list[tuple[int, ...]]:
    responses: list[list[int]] = [[] for _ in draws]
    rows = torch.arange(len(draws))
    for step in range(settings.new_tokens):
        tokens = _choose(logits, draws[rows, step], settings)
        for row, token in zip(rows.tolist(), tokens.tolist(), strict=True):
            responses[row].append(token)
        going = torch.tensor([not ended(responses[row]) for row in rows.tolist()])
        rows = rows[going]
        if not len(rows) or step + 1 == settings.new_tokens:
            break
        logits = decoder.step(rows, tokens[going])
    return [tuple(response) for response in responses]


def _choose(logits: Tensor, draws: Tensor, settings: Decoding) -> Tensor:
    """Top-k, then top-p, then the token at which the cumulative probability passes the draw."""
    top = logits.topk(min(settings.top_k, logits.shape[-1]) if draws.any() else 1)
    chances = (top.values.cpu().double() / settings.temperature).softmax(dim=-1)
    chances[chances.cumsum(dim=-1) - chances >= settings.top_p] = 0
    totals = chances.cumsum(dim=-1)
    places = (totals < draws[:, None] * totals[:, -1:]).sum(dim=-1, keepdim=True)
    return top.indices.cpu().gather(1, places)[:, 0]
