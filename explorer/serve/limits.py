"""How much the service accepts."""

import unicodedata
from dataclasses import dataclass

from explorer.prompts.conversation import Conversation

# The chat template spends about this many characters' worth of tokens on a turn.
PER_TURN = 20


@dataclass(frozen=True)
class Limits:
    """`inputs` and `characters` are a request's. The `queued_` ones are the queue's."""

    body_bytes: int = 2**20
    body_seconds: float = 10
    inputs: int = 128
    characters: int = 200_000
    queued_inputs: int = 256
    queued_characters: int = 200_000


def characters_in(prompt: Conversation) -> int:
    return len(_as_read(prompt))


def bytes_in(prompt: Conversation) -> int:
    """The measure of its work, known before it is tokenised: other scripts take more tokens."""
    return len(_as_read(prompt).encode()) + PER_TURN


def _as_read(prompt: Conversation) -> str:
    """Every turn is read, even an empty one, and a ligature may stand for 18 characters."""
    text = (" " * PER_TURN).join(turn.content for turn in prompt.turns)
    # One character at a time, because sorting a long run of accents takes quadratic time.
    return text if text.isascii() else "".join(unicodedata.normalize("NFKC", one) for one in text)
