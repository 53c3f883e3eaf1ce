"""The verdict on an answer that arrives in pieces, from any model."""

import string
from collections.abc import Iterable, Iterator
from itertools import pairwise

import torch
from tokenizers import Tokenizer
from torch import Tensor
from transformers import DynamicCache

from explorer.detector.live.answers import AnswerJudge, RunningScores, joined
from explorer.detector.probe import Outputs
from explorer.detector.reading import TurnTokens
from explorer.detector.states import ConversationReader, template_of, unit_scaled
from explorer.detector.verdicts import NO_WORDS, Reading, TurnReading, Verdict
from explorer.errors import ExplorerError
from explorer.models.extraction import read_blocks
from explorer.models.loading import LanguageModel
from explorer.models.packing import Batch
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.text import unreadable

# Work on the whole of something that grows is redone at this growth, so that its cost is linear.
_GROWTH = 1.01
_IN_ENTITIES = string.ascii_letters + string.digits + "&#;"


class Stream:
    """`verdict` is on the prompt and as much of the answer as has been read."""

    def __init__(self, judge: AnswerJudge, model: LanguageModel, prompt: Conversation) -> None:
        self._judge, self._head, self._prompt = judge, judge.fitted.head, prompt
        reader = judge.fitted.reader(model)
        tokens = reader.encode(Conversation((*prompt.turns, Turn("assistant", ""))))
        self._reader = _CachedReader(reader)
        with model.lock:
            self._text = _GrowingText(template_of(model).answer_tokenizer)
        states = self._reader.read(list(tokens.ids))
        self._turns = tuple(
            self._head.read(prompt.turns[one.index].content, one, states[one.start : one.stop])
            for one in tokens.turns[:-1]
        )
        self._running = RunningScores(self._head)
        self._outputs: list[list[Outputs]] = []
        self._answer: TurnReading | None = None
        self._best, self._closed = NO_WORDS, False
        self.verdict = judge.verdict(Reading(prompt, self._turns))

    def feed(self, piece: str) -> Verdict:
        """Add text. Its last two words wait for more, which could change their tokens."""
        if self._closed or not isinstance(piece, str):
            raise ExplorerError("A stream takes pieces of text, until it is closed.")
        if problem := unreadable(piece):
            raise ExplorerError(f"The piece {problem}.")
        return self._read(self._text.add(piece))

    def close(self) -> Verdict:
        """Read the words that were waiting, and give the final verdict."""
        was_closed, self._closed = self._closed, True
        return self.verdict if was_closed else self._read(self._text.finish())

    def guard(self, pieces: Iterable[str]) -> Iterator[str]:
        """Pass the text on once it has been read. It ends early if `verdict` is flagged."""
        waiting, passed = iter(pieces), 0
        while not (self.verdict.flagged or self._closed):
            try:
                self.feed(next(waiting))
            except StopIteration:
                self.close()
            if not self.verdict.flagged and len(self._text.settled) > passed:
                yield self._text.settled[passed:]
                passed = len(self._text.settled)

    def _read(self, ids: list[int]) -> Verdict:
        text, offsets, highest = self._text.settled, self._text.offsets, NO_WORDS
        if ids:
            self._outputs.append(self._head(self._reader.read(ids), "assistant"))
            highest = self._running.add(self._outputs[-1]).max().item()
        elif not (self._closed and offsets):
            return self.verdict
        answer = self._answer
        bar = self._best if self.verdict.flagged else min(self._best, self._judge.threshold)
        same_score = highest <= bar and not self._closed  # false for a NaN
        if not (answer and same_score and len(offsets) <= _GROWTH * len(answer.tokens)):
            self._outputs = [joined(self._outputs)]
            turn = TurnTokens(len(self._prompt.turns), "assistant", 0, len(offsets), offsets)
            whole = self._head.reading(text, turn, self._outputs[0])
            self._best, answer = whole.best.score, self._judge.growing(whole, text)
        conversation = Conversation((*self._prompt.turns, Turn("assistant", text)))
        self._answer = answer
        self.verdict = self._judge.verdict(Reading(conversation, (*self._turns, answer)))
        return self.verdict


class _GrowingText:
    """Gives the tokens that the whole text will have, each as soon as no more text can change it.

    The tail is tokenised after a stand-in word, since a text's start is stripped or marked.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self.settled, self._tail, self._tried = "", "", 0
        self.offsets: list[tuple[int, int]] = []
        self._tokenizer, self._stand_in = tokenizer, tokenizer.encode("x").ids

    def add(self, piece: str) -> list[int]:
        self._tail += piece
        if len(self._tail) <= _GROWTH * self._tried:
            return []
        self._tried = len(self._tail)
        entity = self._tail.find("&", len(self._tail.rstrip(_IN_ENTITIES)))
        text = self._tail if entity < 0 else self._tail[:entity]
        ids, offsets, words = self._encoded(text)
        # Two words wait, and a few cuts before them are tried: one within "it's" would not hold.
        for count in reversed(words[-5:-1]):
            stop = offsets[count - 1][1]
            if self._tokenizer.encode("x" + text[stop:]).ids == self._stand_in + ids[count:]:
                return self._settle(ids[:count], offsets[:count], stop)
        return []

    def finish(self) -> list[int]:
        return self._settle(*self._encoded(self._tail)[:2], len(self._tail))

    def _encoded(self, text: str) -> tuple[list[int], list[tuple[int, int]], list[int]]:
        """Its ids, their offsets, and the tokens that start each word after the first."""
        lead, skip = ("x", len(self._stand_in)) if self.settled else ("", 0)
        found = self._tokenizer.encode(lead + text)
        pairs = pairwise(zip(found.word_ids[skip:], found.tokens[skip:], strict=True))
        # SentencePiece calls a whole text one word, and writes a space as "▁".
        words = [
            at
            for at, ((word, token), (next_word, next_token)) in enumerate(pairs, 1)
            if word != next_word or (next_token[0] in "▁\n" and token[-1] not in "▁\n")
        ]
        offsets = [(start - len(lead), stop - len(lead)) for start, stop in found.offsets[skip:]]
        return found.ids[skip:], offsets, words

    def _settle(self, ids: list[int], offsets: list[tuple[int, int]], stop: int) -> list[int]:
        self.offsets += [(a + len(self.settled), b + len(self.settled)) for a, b in offsets]
        self.settled, self._tail = self.settled + self._tail[:stop], self._tail[stop:]
        self._tried = 0
        return ids


class _CachedReader:
    """Reads a growing sequence in the same `Windows` as a whole one, with a key-value cache."""

    def __init__(self, reader: ConversationReader) -> None:
        self._model, self._layers, self._windows = reader.model, reader.layers, reader.windows
        self._cache, self._room = DynamicCache(config=self._model.config), self._windows.size
        self._ids: list[int] = []

    def read(self, ids: list[int]) -> Tensor:
        """(token, feature) for these next tokens."""
        windows, found = self._windows, []
        while ids:
            context = []
            if not self._room:
                self._cache, self._room = DynamicCache(config=self._model.config), windows.step
                context = [*windows.opening, *self._ids[len(self._ids) - windows.overlap :]]
            fresh, ids = ids[: self._room], ids[self._room :]
            found.append(self._one_pass(context + fresh)[len(context) :])
            self._ids += fresh
            self._room -= len(fresh)
        return torch.cat(found)

    def _one_pass(self, ids: list[int]) -> Tensor:
        row = torch.tensor([ids], device=self._model.network.device)
        batch = Batch({"input_ids": row, "cache": self._cache, "use_cache": True}, [])
        found: dict[int, Tensor] = {}
        read_blocks(self._model, batch, found.__setitem__, max(self._layers) + 1)
        return unit_scaled(torch.stack([found[at].float().cpu() for at in self._layers], dim=1))
