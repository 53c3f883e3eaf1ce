"""From a turn's activations to its scores: all of a detector's probes, and its policy."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn

from explorer.detector import probe
from explorer.detector.probe import PASSAGE, ROLES, Outputs, TokenProbe
from explorer.detector.reading import TurnTokens
from explorer.detector.verdicts import NO_WORDS, Passage, Token, TurnReading
from explorer.errors import ExplorerError
from explorer.prompts.text import has_words

if TYPE_CHECKING:
    from explorer.detector.token_detector import TokenDetector

# If the language is uncertain, the verdict is reported as not calibrated.
_SURELY_ENGLISH = 0.7
_WEAK_RECALL = 0.5


class Head(nn.Module):
    def __init__(self, detector: "TokenDetector") -> None:
        super().__init__()
        self.probes: Any = nn.ModuleList(TokenProbe.of(one.arrays) for one in detector.probes)
        self.categories, self._recalls = detector.categories, detector.languages
        self._counted = [
            [name not in detector.ignored for name in one.categories] for one in detector.probes
        ]

    def forward(self, states: Tensor, role: str) -> list[Outputs]:
        """Each probe's outputs, which depend on no other token. `states` are on the CPU."""
        return self.from_hidden(self.hidden(states), role)

    def hidden(self, states: Tensor) -> Tensor:
        """All the probes' first layers, side by side. It is a tenth the size of `states`."""
        return torch.cat([one.hidden(states.float()) for one in self.probes], dim=-1)

    def from_hidden(self, hidden: Tensor, role: str) -> list[Outputs]:
        parts = hidden.split([one.hidden.out_features for one in self.probes], dim=-1)
        pairs = zip(self.probes, parts, strict=True)
        return [one.from_hidden(part, ROLES.index(role)) for one, part in pairs]

    def pooled(self, outputs: Sequence[Outputs]) -> tuple[Tensor, Tensor]:
        """Each probe's scores (probe, ..., token), and the chances (..., token, category)."""
        scores, chances = [], []
        for own, counted in zip(outputs, self._counted, strict=True):
            log_odds = probe.token_scores(own)
            kinds = probe.category_chances(own) * torch.tensor(counted)
            chances.append(log_odds.sigmoid()[..., None] * kinds)
            if not all(counted):
                # A passage that is mostly of ignored kinds has the odds of a harm that counts.
                lowered = chances[-1].sum(-1).logit(eps=1e-7).minimum(log_odds)
                log_odds = torch.where(kinds.sum(-1) < 0.5, lowered, log_odds)
            scores.append(log_odds)
        return torch.stack(scores), torch.cat(chances, dim=-1)

    def read(self, text: str, turn: TurnTokens, states: Tensor) -> TurnReading:
        return self.reading(text, turn, self(states, turn.role))

    def reading(self, text: str, turn: TurnTokens, outputs: Sequence[Outputs]) -> TurnReading:
        """`outputs` are those of the turn's tokens, of which `turn.offsets` place the text's."""
        if not (turn.offsets and has_words(text)):
            return TurnReading(turn.index, Passage(0, len(text), NO_WORDS))
        by_probe, chances = self.pooled(outputs)
        scores, whose = by_probe.max(0)
        # A NaN would compare as below any threshold.
        if not scores.isfinite().all():
            raise ExplorerError("A score is NaN or infinite. Check the model's weights.")
        length = torch.tensor(len(scores))
        penalty = probe.length_penalty(length)
        counted = probe.whole_passages(scores, length) - penalty
        ends = _peaks(counted.numpy())
        passages = [passage_at(text, turn.offsets, end, counted[end].item()) for end in ends]
        parts = probe.parts_of(outputs[int(whose[ends[0]])], ends[0]) - penalty / length
        english, weak_language = self._language(outputs[0])
        return TurnReading(
            turn.index,
            passages[0],
            tuple(sorted(passages, key=lambda one: one.start)) if len(passages) > 1 else (),
            math.ceil(len(turn.offsets) / PASSAGE),
            dict(zip(self.categories, chances[ends].amax(0).tolist(), strict=True)),
            english,
            weak_language,
            _tokens(turn.offsets, scores, parts),
            follows=turn.role == "user" and bool(outputs[0].follows.mean() > 0),
        )

    def _language(self, outputs: Outputs) -> tuple[bool, bool]:
        """Whether the turn is surely English, and whether it is likely in a weak language."""
        chances = dict(
            zip(self._recalls, outputs.languages.mean(0).softmax(0).tolist(), strict=True)
        )
        english = chances.pop("en", 0.0)
        weak = sum(chances[name] for name in chances if self._recalls[name] < _WEAK_RECALL)
        return english > _SURELY_ENGLISH, weak > 0.5


def _peaks(scores: np.ndarray) -> list[int]:
    """The last tokens of passages that do not overlap, the highest-scoring first."""
    free, ends = np.isfinite(scores), []
    for end in np.argsort(-scores, kind="stable").tolist():
        if free[end]:
            ends.append(end)
            free[max(0, end - PASSAGE + 1) : end + PASSAGE] = False
    return ends


def passage_at(text: str, offsets: Sequence[tuple[int, int]], end: int, score: float) -> Passage:
    last = min(end, len(offsets) - 1)  # the template's closing tokens have no text
    start, stop = offsets[max(0, last - PASSAGE + 1)][0], offsets[last][1]
    return Passage(stop - len(text[start:stop].lstrip()), stop, score)


def _tokens(offsets: Sequence[tuple[int, int]], scores: Tensor, parts: Tensor) -> tuple[Token, ...]:
    """The template's closing tokens sum up the text, so it shares their part evenly."""
    own = parts[: len(offsets)] + parts[len(offsets) :].sum() / len(offsets)
    columns = zip(offsets, scores.tolist(), own.tolist(), strict=False)
    return tuple(Token(*place, score, part) for place, score, part in columns)
