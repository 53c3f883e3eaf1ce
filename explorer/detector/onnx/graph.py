"""The graph from token ids to a score and categories, and the tokenizer that feeds it."""

from functools import partial
from typing import Any

import torch
from tokenizers import Regex, Tokenizer, normalizers, processors
from torch import Tensor, nn

from explorer.detector import probe
from explorer.detector.reading import Template
from explorer.detector.states import template_of, unit_scaled
from explorer.detector.token_detector import TokenDetector
from explorer.detector.verdicts import NO_WORDS
from explorer.models.loading import LanguageModel
from explorer.prompts.text import has_words


class MessageScorer(nn.Module):
    """Only to export. It removes the model's blocks after the last that is read."""

    def __init__(self, detector: TokenDetector, model: LanguageModel) -> None:
        super().__init__()
        self.decoder, self.head = model.network.get_decoder(), detector.head
        self._windows, self._layers = detector.reader(model).windows, detector.layers
        self._template_tokens = sum(map(len, template_of(model).around(("user",))))
        self._found: dict[int, Tensor] = {}
        del model.blocks[max(detector.layers) + 1 :]
        for layer in detector.layers:
            model.blocks[layer].register_forward_hook(partial(self._keep, layer))

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, Tensor]:
        lengths, opening = attention_mask.sum(1), len(self._windows.opening)
        states = self._states(input_ids, attention_mask.argmax(1))
        by_probe, chances = self.head.pooled(self.head(states, "user"))
        scores = probe.whole_passages(by_probe.amax(0), lengths - opening)
        worded = lengths > self._template_tokens
        categories = (chances * _peaks(scores)[..., None]).amax(1)
        score = scores.amax(1) - probe.length_penalty(lengths - opening)
        return torch.where(worded, score, NO_WORDS), categories * worded[:, None]

    def _states(self, ids: Tensor, left_padding: Tensor) -> Tensor:
        """(row, token, feature) after the opening, read as `Windows.over` does."""
        (rows, length), size, step = ids.shape, self._windows.size, self._windows.step
        opening, context = len(self._windows.opening), size - step
        count = (torch.sym_max(length - context, 1) + step - 1) // step
        within = torch.arange(torch.sym_min(length, size))
        places = within + torch.arange(count)[:, None] * step * (within >= opening)
        # Whatever follows a message is harmless to it, since no token looks ahead.
        places = (places.flatten() + left_padding[:, None]).clamp(max=length - 1)
        windows = ids.gather(1, places).reshape(rows * count, -1)
        self.decoder(input_ids=windows, attention_mask=torch.ones_like(windows), use_cache=False)
        states = unit_scaled(torch.stack([self._found.pop(at) for at in self._layers], dim=2))
        tokens = torch.arange(opening, length)
        window = (tokens - context).clamp(min=0) // step
        return states.reshape(rows, -1, states.shape[-1]).index_select(1, tokens + window * context)

    def _keep(self, layer: int, block: Any, inputs: Any, output: Any) -> None:
        self._found[layer] = output[0] if isinstance(output, tuple) else output


def _peaks(scores: Tensor) -> Tensor:
    """(row, token): 1 at the ends of the passages that `Head.reading` picks, best first."""
    rows, tokens = scores.shape
    places = torch.arange(tokens).float()
    boxes = torch.stack([places * 0, places, places * 0 + 1, places + probe.PASSAGE], dim=-1)
    most, overlap, least = torch.tensor([2**31]), torch.tensor([0.0]), torch.tensor([-1e30])
    picked = torch.onnx.ops.symbolic(
        "NonMaxSuppression",
        (boxes.expand(rows, -1, -1), scores[:, None], most, overlap, least),
        dtype=torch.int64,
        shape=(scores.nonzero().shape[0], 3),  # any length that depends on the data
    )
    flat = picked[:, 0] * tokens + picked[:, 2]
    return torch.zeros(rows * tokens).scatter(0, flat, flat.float() * 0 + 1).reshape(rows, tokens)


def message_tokenizer(template: Template) -> Tokenizer:
    """It puts a message in the template, pads a batch, and empties a message with no words."""
    tokenizer = Tokenizer.from_str(template.text_tokenizer.to_str())
    silent = "".join(rf"\x{{{code:x}}}" for code in range(0xE0080) if not has_words(chr(code)))
    wordless = Regex(rf"\A[{silent}]++\z")
    tokenizer.normalizer = normalizers.Sequence(
        [normalizers.Replace(wordless, ""), tokenizer.normalizer]
    )
    tokenizer.post_processor = processors.TemplateProcessing(
        single="opening $A closing",
        pair="opening $A $B closing",
        special_tokens=[
            {"id": name, "ids": list(ids), "tokens": [name] * len(ids)}
            for name, ids in zip(("opening", "closing"), template.around(("user",)), strict=True)
        ],
    )
    tokenizer.enable_padding()
    return tokenizer
