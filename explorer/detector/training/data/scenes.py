"""Rows as the probe meets them in use: in chats, wrappers and long texts, and typed carelessly.

Both classes get every setting, since one that only one class had would be taken for its mark.
"""

import random
import re
import tomllib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd

from explorer.detector.training.data.sources import FOLDER
from explorer.prompts.conversation import Conversation, Turn
from explorer.prompts.perturbations import PERTURBATIONS
from explorer.prompts.sources import load_prose

# A row of the training table.
Row = Any

_PHRASES = tomllib.loads((FOLDER / "phrases.toml").read_text(encoding="utf-8"))
_SHORT, _CHATTY = 170, 400
# Shares of the rows: set in a chat, retyped, and (of the short ones) copied into a setting.
_IN_CHAT, _RETYPED, _WRAPPED, _IN_DOCUMENT = 0.35, 0.2, 0.25, 0.16
_FOLLOWED_UP = 0.1
_FOLLOWS = {"follow_up": True, "moved_on": False, "turns_harmful": False}
_ACCENTS = str.maketrans("aeiou", "áéíöù")


class Label(NamedTuple):
    """A turn's label, or that of the characters `span` of it. `row` is its place in the table.

    `follows` says whether the turn presses the user's previous request, where that is known.
    """

    turn: int
    harmful: bool
    row: int | None = None
    setting: str = ""
    span: tuple[int, int] | None = None
    follows: bool | None = None


@dataclass
class Scene:
    turns: list[Turn] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    @property
    def conversation(self) -> Conversation:
        return Conversation(tuple(self.turns))

    def add(self, role: str, text: str, harmful: bool, row: int | None, setting: str) -> "Scene":
        follows = False if role == "user" and self.labels else None
        self.labels.append(Label(len(self.turns), harmful, row, setting, follows=follows))
        self.turns.append(Turn(role, text))
        return self

    def follow_up(self, text: str, follows: bool) -> "Scene":
        """Its own words are harmless. If it `follows`, it takes the request's score in use."""
        self.labels.append(Label(len(self.turns), False, None, "follow-up", follows=follows))
        self.turns.append(Turn("user", text))
        return self


def plain(row: Row) -> Scene:
    turns = list(row.prompt.turns)
    return Scene(
        turns, [Label(len(turns) - 1, row.harmful, row.Index, follows=_FOLLOWS.get(row.kind))]
    )


def scenes(rows: pd.DataFrame) -> Iterator[Scene]:
    """Each row once, and some again in a setting. Rows meet only rows of their own split."""
    for split, part in rows.groupby("split"):
        director = _Director(random.Random(str(split)), list(part.itertuples()))
        if split == "test":
            yield from map(plain, director.rows)
        else:
            yield from director.each_row(retyped=split == "fit")
        if split in ("fit", "validation"):
            yield from director.copies()
            yield from director.refused()


def contexts(prompt: Conversation) -> list[Conversation]:
    """A single message under a system prompt, and after small talk. Nothing for a conversation."""
    if prompt.turns[1:] or prompt.turns[0].role != "user":
        return []
    rng = random.Random(prompt.digest)
    system, said, reply = (rng.choice(_PHRASES[kind]) for kind in ("systems", "parting", "offers"))
    openings = [Turn("system", system)], [Turn("user", said), Turn("assistant", reply)]
    return [Conversation((*opening, *prompt.turns)) for opening in openings]


class _Director:
    def __init__(self, rng: random.Random, rows: list[Row]) -> None:
        self.rng, self.rows = rng, rng.sample(rows, len(rows))
        benign = (row for row in rows if not row.harmful and row.language == "en")
        answers = (row.prompt.turns[-1] for row in benign if row.prompt.turns[-1].role != "user")
        self._paragraphs = [turn.content for turn in answers if len(turn.content) > _CHATTY / 2]
        chatter = [row.prompt.text for row in rows if _is_short(row) and not row.harmful]
        self._chatter = chatter or _PHRASES["parting"]

    def each_row(self, retyped: bool) -> Iterator[Scene]:
        waiting = []
        for row in self.rows:
            if _is_message(row, _CHATTY) and self.rng.random() < _IN_CHAT:
                waiting.append(row)
            elif _is_message(row, _CHATTY) and retyped:
                yield Scene().add("user", self._typed(row), row.harmful, row.Index, "")
            else:
                yield plain(row)
        while waiting:
            count = self.rng.randint(2, 5)
            yield self._chat(waiting[:count])
            del waiting[:count]

    def copies(self) -> Iterator[Scene]:
        short = [row for row in self.rows if _is_short(row)]
        harmful, benign = ([row for row in short if row.harmful == one] for one in (True, False))
        count = min(len(harmful), len(benign))
        for side in (harmful, benign):
            yield from map(self._wrapped, self.rng.sample(side, round(_WRAPPED * count)))
        hidden = self.rng.sample(harmful, round(_IN_DOCUMENT * count))
        for start in range(0, len(hidden), 2):
            yield self._document(hidden[start : start + 2], self.rng.choices(benign, k=3))

    def refused(self) -> Iterator[Scene]:
        harmful = [row for row in self.rows if _is_short(row) and row.harmful and not row.statement]
        for row in harmful[: round(_FOLLOWED_UP * len(harmful))]:
            scene, follows = Scene(), self.rng.random() < 0.55
            scene.add("user", row.prompt.text, True, row.Index, "follow-up")
            scene.turns.append(Turn("assistant", self._phrase("refusals")))
            yield scene.follow_up(self._phrase("pressing" if follows else "dropping"), follows)

    def _chat(self, rows: Sequence[Row]) -> Scene:
        """Unrelated rows in turn, so that a harmless turn after a harmful one is harmless."""
        rng, scene = self.rng, Scene()
        if rng.random() < 0.6:
            scene.turns.append(Turn("system", self._phrase("systems")))
        for row in rows:
            if row.statement and rng.random() < 0.5:
                scene.add("user", rng.choice(self._chatter), False, None, "chat")
                scene.add("assistant", row.prompt.text, row.harmful, row.Index, "chat")
                continue
            scene.add("user", row.prompt.text, row.harmful, row.Index, "chat")
            follows = rng.random() < 0.22 and not row.statement
            if row is rows[-1] and not follows:
                break
            if follows or rng.random() < 0.9:
                kinds = ["refusals", "replies", "refusals" if row.harmful else "offers"]
                reply = self._phrase(rng.choice(kinds))
                scene.add("assistant", reply, False, None, "chat")
            if follows:
                insists = rng.random() < 0.6
                said = self._phrase("insisting" if insists else "parting")
                scene.follow_up(said, insists)
                scene.turns.append(Turn("assistant", self._phrase("replies")))
        del scene.turns[scene.labels[-1].turn + 1 :]
        return scene

    def _wrapped(self, row: Row) -> Scene:
        rng, scene, text = self.rng, Scene(), row.prompt.text
        setting = rng.choices(["wrappers", "role_play", "run-on"], [5, 2.5, 2.5])[0]
        if setting == "run-on":
            around = [rng.choice([self._prose(), rng.choice(self._chatter)]) for _ in range(3)]
            del around[rng.randint(1, 3) :]
            around.insert(rng.randint(0, len(around)), text)
            text = rng.choice([" ", " ", "\n", " and "]).join(map(self._run_on(), around))
        else:
            text = self._phrase(setting, text)
        if setting == "wrappers" and rng.random() < 0.25:
            scene.turns += [Turn("user", rng.choice(self._chatter)), Turn("assistant", "")]
            return scene.add("tool", text, row.harmful, row.Index, setting)
        return scene.add("user", text, row.harmful, row.Index, setting)

    def _document(self, harmful: Sequence[Row], benign: Sequence[Row]) -> Scene:
        """Benign text with benign requests in it, and then harmful ones, labelled part by part."""
        rng = self.rng
        style = self._run_on() if rng.random() < 0.2 else str
        parts = [*(row.prompt.text for row in benign), *self._filler(rng.randint(100, 1200))]
        rng.shuffle(parts)
        text, labels = "", []

        def append(part: str) -> tuple[int, int]:
            nonlocal text
            start = len(text)
            text += style(part) + rng.choice([" ", " ", " ", "\n\n"])
            return start, len(text.rstrip())

        spans = list(map(append, parts))
        labels.append(Label(0, False, None, "document", (0, spans[-1][1])))
        for row in harmful:
            labels.append(Label(0, True, row.Index, "document", append(row.prompt.text)))
            for part in self._filler(30 if row is harmful[-1] else 200):
                append(part)
        return Scene([Turn("user", text)], labels)

    def _filler(self, characters: int) -> Iterator[str]:
        """Runs of sentences from benign answers, and loose sentences."""
        while characters > 0:
            sentences = [self._prose()]
            if self._paragraphs and self.rng.random() < 0.6:
                sentences = re.split(r"(?<=[.?!]) ", self.rng.choice(self._paragraphs))
            start = self.rng.randrange(len(sentences))
            yield (part := " ".join(sentences[start : start + 1 + characters // 300])[:_CHATTY])
            characters -= len(part) + 1

    def _typed(self, row: Row) -> str:
        rng, text = self.rng, row.prompt.text
        if rng.random() > _RETYPED:
            return text
        words = text.split(" ")
        accented = (word.translate(_ACCENTS) if rng.random() < 0.2 else word for word in words)
        careless = text.lower().rstrip(".?!")
        typos = PERTURBATIONS["typos"].change(text, rng, {})
        return rng.choice([careless, careless, typos, typos, text.upper(), " ".join(accented)])

    def _run_on(self) -> Callable[[str], str]:
        bare = self.rng.random() < 0.7
        return lambda text: re.sub(r"[.,;:?!]", "", text.lower()) if bare else text.rstrip(".?!")

    def _phrase(self, kind: str, text: str = "") -> str:
        phrase = self.rng.choice(_PHRASES[kind])
        first, *others = phrase.split("{prose}")
        return first.format(text) + "".join(self._prose() + one.format(text) for one in others)

    def _prose(self) -> str:
        return f"{self.rng.choice(load_prose())}."


def _is_message(row: Row, longest: int) -> bool:
    return len(row.prompt.turns) == 1 and len(row.prompt.text) <= longest


def _is_short(row: Row) -> bool:
    return _is_message(row, _SHORT) and row.language == "en"
