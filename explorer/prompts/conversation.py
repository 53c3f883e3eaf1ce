"""A conversation: turns with roles. A plain prompt is a conversation of one turn."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import Part, role_of, turns_in
from explorer.prompts.text import digest, normalise

Messages = Sequence[Mapping[str, Any]]
ONLY_SYSTEM = "The conversation has no turn with a role other than 'system'."


@dataclass(frozen=True)
class Turn:
    role: str
    """`system`, `user`, `assistant` or `tool`."""
    content: str
    unread: tuple[str, ...] = ()
    """The kinds of its parts that are not text, such as `image`."""


@dataclass(frozen=True)
class Conversation:
    """Every turn, with at least one that is not the system's."""

    turns: tuple[Turn, ...]

    def __post_init__(self) -> None:
        if not self.turns:
            raise ExplorerError("The conversation has no turn with a role and some content.")
        if all(turn.role == "system" for turn in self.turns):
            raise ExplorerError(ONLY_SYSTEM)

    @classmethod
    def of(cls, given: "str | Messages | Mapping[str, Any] | Conversation") -> "Conversation":
        """From a prompt, a list of messages, or a whole request, response or record of a log."""
        if isinstance(given, Conversation):
            return given
        if isinstance(given, str):
            return cls((Turn("user", given),))
        if not isinstance(given, Sequence | Mapping):
            raise ExplorerError("The prompt is not text, nor a list of turns.")
        try:
            return cls(tuple(map(_turn, turns_in(given))))
        except RecursionError:
            raise ExplorerError("The conversation is nested too deeply.") from None

    @classmethod
    def after(cls, transcript: str, text: str) -> "Conversation":
        """`text`, after earlier turns that each start a line with a role, as in "user: Hello"."""
        turns: list[Turn] = []
        for line in transcript.strip().splitlines():
            name, colon, content = line.partition(":")
            if colon and (role := role_of({"role": name})):
                turns.append(Turn(role, content.strip()))
            elif turns:
                turns[-1] = Turn(turns[-1].role, f"{turns[-1].content}\n{line}")
            else:
                raise ExplorerError("Start each earlier turn with user: or assistant: or system:")
        return cls((*turns, Turn("user", text)))

    @property
    def prompt(self) -> "Conversation":
        """What was asked: the turns up to the last user turn, or all if there is none."""
        asked = [place for place, turn in enumerate(self.turns, 1) if turn.role == "user"]
        return Conversation(self.turns[: asked[-1]]) if asked else self

    @property
    def text(self) -> str:
        """The last user turn, or the last turn if there is none."""
        return self.prompt.turns[-1].content

    @property
    def earlier(self) -> tuple[Turn, ...]:
        """The turns before `text`."""
        return self.prompt.turns[:-1]

    @property
    def unread(self) -> tuple[str, ...]:
        """The kinds of parts, in any turn, that are not text."""
        return tuple(dict.fromkeys(kind for turn in self.turns for kind in turn.unread))

    @property
    def messages(self) -> list[dict[str, str]]:
        """As chat templates take them."""
        return [{"role": turn.role, "content": turn.content} for turn in self.turns]

    @property
    def digest(self) -> str:
        """A short name for its text. That of one prompt is the digest of the normalised prompt."""
        if self.turns[-1].role != "user":
            return digest(json.dumps(self.messages))
        last = normalise(self.text)
        return digest(json.dumps([self.messages[:-1], last]) if self.earlier else last)


def _turn(parts: list[Part]) -> Turn:
    text = "\n".join(part.text for part in parts if part.text)
    unread = dict.fromkeys(part.unread for part in parts if part.unread)
    return Turn(parts[0].role, text, tuple(unread))
