"""From a request's `input` to prompts. An input that cannot be scored becomes its own error."""

from typing import Any

from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import is_message
from explorer.prompts.conversation import Conversation
from explorer.prompts.text import problem_with
from explorer.serve.errors import ApiError, invalid_input
from explorer.serve.limits import Limits, characters_in

Input = Conversation | ApiError


def moderation_inputs(given: object, limits: Limits) -> list[Input]:
    """A string, a list of strings, or the content parts of one message."""
    match given:
        case str():
            return _within(limits, [given])
        case [_, *_] if all(isinstance(one, str) for one in given):
            return _within(limits, list(given))
        case [_, *_] if all(isinstance(one, dict) for one in given):
            return _within(limits, [[{"role": "user", "content": given}]])
    raise invalid_input("`input` must be a string, or a list of strings or of text parts.")


def verdict_inputs(given: object, limits: Limits) -> list[Input]:
    """A text, a list of messages or a whole request, or a list of those."""
    match given:
        case str() | dict():
            return _within(limits, [given])
        case [dict(), *_] if any(map(is_message, given)):
            return _within(limits, [given])
        case [_, *_]:
            return _within(limits, list(given))
    raise invalid_input(
        "`input` must be a text, a list of messages, a request, or a list of those."
    )


def _within(limits: Limits, listed: list[Any]) -> list[Input]:
    if len(listed) > limits.inputs:
        raise invalid_input(
            f"The request has {len(listed):,} inputs and the limit is {limits.inputs:,}: split it.",
            "too_many_inputs",
        )
    inputs = [_prompt(one) for one in listed]
    characters = sum(characters_in(one) for one in inputs if isinstance(one, Conversation))
    if characters > limits.characters:
        raise invalid_input(
            f"The inputs have {characters:,} characters in all and the limit is "
            f"{limits.characters:,}: split the request.",
            "too_many_characters",
        )
    return inputs


def _prompt(given: Any) -> Input:
    try:
        conversation = Conversation.of(given)
        "".join(turn.content for turn in conversation.turns).encode()
    except ExplorerError as error:
        return invalid_input(str(error))
    except UnicodeEncodeError:
        return invalid_input("The input holds bytes that are not text: give it as UTF-8.")
    if conversation.unread:
        message = "The detector reads text alone, and no images, sound or files."
        return invalid_input(message, "unsupported_content")
    problem = problem_with(conversation.text)
    return invalid_input(f"The prompt {problem}.") if problem else conversation
