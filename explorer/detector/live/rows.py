"""What a model's passes have seen of a batch, and the verdicts on its rows."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from explorer.detector.live.answers import AnswerJudge
from explorer.detector.live.generating import PADDING, UNKNOWN
from explorer.detector.live.turns import Span, TurnFinder
from explorer.detector.reading import TurnTokens
from explorer.detector.states import unit_scaled
from explorer.detector.verdicts import Reading, TurnReading, Verdict, latest_exchange
from explorer.errors import ExplorerError
from explorer.prompts.conversation import Conversation, Turn

# One pass's first column, its ids (row, token), its activations (row, token, layer, dim), and
# whether its tokens were generated. Tokens that were cached unseen have no activations.
Pass = tuple[int, Tensor, Tensor | None, bool]


@dataclass(frozen=True, eq=False)
class Rows:
    """Nothing is worked out until it is asked for. `ends` are the tokens that follow an answer."""

    judge: AnswerJudge
    finder: TurnFinder
    passes: tuple[Pass, ...]
    ends: Collection[int]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [self.verdict(row) for row in range(len(self.passes[0][1]))]

    def verdict(self, row: int) -> Verdict:
        ids, states, spans, growing = self._row(row)
        unseen, turns = len(ids) - len(states), []
        readings: list[TurnReading] = []
        for index, span in enumerate(spans):
            text, offsets = self.finder.decoded(ids[span.start : span.stop])
            if growing and span is spans[-1] and not offsets and readings:
                break
            turns.append(Turn(span.role, text))
            if span.role != "system" and span.start >= unseen:
                # As in `Template.encode`, a prompt is read with the template's tokens after it.
                following = spans[index + 1].start if span is not spans[-1] else len(ids)
                stop = span.stop if span.role == "assistant" else following
                turn = TurnTokens(index, span.role, span.start, stop, offsets)
                own = unit_scaled(states[span.start - unseen : stop - unseen].float())
                found = self.judge.fitted.head.read(text, turn, own)
                is_answer = growing and span is spans[-1]
                readings.append(self.judge.growing(found, text) if is_answer else found)
        reading = Reading(Conversation(tuple(turns)), tuple(readings))
        missed = [at for at, one in enumerate(spans) if one.role != "system" and one.start < unseen]
        if missed and missed[-1] >= latest_exchange(turns):
            raise _in_a_cache()
        # Calibration saw one window at a time, and no images.
        texts = (ids[one.start : one.stop] for one in spans)
        usual = len(ids) <= self.judge.fitted.window and all(
            map(self.finder.controls.isdisjoint, texts)
        )
        return self.judge.verdict(reading, usual)

    def answer_states(self, row: int) -> Tensor:
        """(token, layer, dim) of the answer so far. A prompt can hold its first words."""
        ids, states, spans, growing = self._row(row)
        return states[len(states) - (len(ids) - spans[-1].start if growing else 0) :]

    def _row(self, row: int) -> tuple[list[int], Tensor, list[Span], bool]:
        """Its ids, the activations of the last of them, its turns, and whether the last grows."""
        columns = torch.cat([ids[row] for _, ids, _, _ in self.passes])
        states = torch.cat([found[row] for _, _, found, _ in self.passes if found is not None])
        states = states[columns[len(columns) - len(states) :] >= 0]
        asked = max(start + ids.shape[1] for start, ids, _, made in self.passes if not made)
        ids, answer = (
            [one for one in part.tolist() if one not in (PADDING, UNKNOWN)]
            for part in (columns[:asked], columns[asked:])
        )
        while answer and answer[-1] in self.ends:
            answer, states = answer[:-1], states[:-1]
        from_start = UNKNOWN not in columns
        spans = self.finder.spans(ids, from_start)
        if not from_start and (not spans or spans[0].start == 0 or spans[0].role == "assistant"):
            raise _in_a_cache()
        growing = bool(spans) and (spans[-1].role, spans[-1].stop) == ("assistant", len(ids))
        if not growing and (answer or all(one.role == "system" for one in spans)):
            growing = True
            spans.append(Span("assistant", len(ids), len(ids)))
        if growing:
            spans[-1].stop += len(answer)
        return ids + answer, states, spans, growing


def _in_a_cache() -> ExplorerError:
    return ExplorerError(
        "Part of this prompt is in a cache that was filled while the detector was not attached. "
        "Attach it first, or cache only the system prompt."
    )
