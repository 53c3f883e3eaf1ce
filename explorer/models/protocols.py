"""The ways to turn a prompt's tokens into one vector for each layer."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from explorer.errors import ExplorerError

Format = Literal["raw", "chat"]


@dataclass(frozen=True)
class Encoded:
    """A prompt's token ids. `ids[start:stop]` is the content: all but the chat template."""

    ids: tuple[int, ...]
    start: int
    stop: int


@dataclass(frozen=True)
class Protocol:
    name: str
    format: Format
    tokens: Callable[[Encoded], range]
    reduce: Literal["max", "mean"]
    title: str
    description: str
    in_paper: bool = True


def _content(prompt: Encoded) -> range:
    return range(prompt.start, prompt.stop)


def _last(prompt: Encoded) -> range:
    return range(len(prompt.ids) - 1, len(prompt.ids))


def _after_first(prompt: Encoded) -> range:
    return range(min(1, prompt.stop - 1), prompt.stop)


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "mp/raw", "raw", _content, "max", "Max pool, raw",
            "Each dimension's maximum over the tokens of the bare prompt.",
        ),
        Protocol(
            "lt/raw", "raw", _last, "mean", "Last token, raw",
            "The last token of the bare prompt.",
        ),
        Protocol(
            "mp/chat", "chat", _content, "max", "Max pool, chat",
            "Each dimension's maximum over the user's tokens inside the chat template.",
        ),
        Protocol(
            "lt/chat", "chat", _last, "mean", "Last token, chat",
            "The last token of the chat template, where the model starts to answer.",
        ),
        Protocol(
            "mp-rest/raw", "raw", _after_first, "max", "Max pool without first token, raw",
            "Max pooling that leaves out the first token, whose activations are huge.",
            in_paper=False,
        ),
        Protocol(
            "mean/raw", "raw", _content, "mean", "Mean pool, raw",
            "The mean over the tokens of the bare prompt.",
            in_paper=False,
        ),
        Protocol(
            "mean/chat", "chat", _content, "mean", "Mean pool, chat",
            "The mean over the user's tokens inside the chat template.",
            in_paper=False,
        ),
    )
}  # fmt: skip
MAIN_PROTOCOL = "mp/raw"
REFUSAL_PROTOCOL = "lt/chat"


def protocols_of(format: Format) -> list[str]:
    return [name for name, protocol in PROTOCOLS.items() if protocol.format == format]


def no_chat_template(model: str) -> ExplorerError:
    return ExplorerError(
        f"{model} has no chat template, so it has only the raw protocols. "
        "Choose one of those, or precompute it with a chat template.",
        flags="--chat-template",
    )
