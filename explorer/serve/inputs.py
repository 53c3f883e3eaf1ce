"""From a request's body to prompts. An input that cannot be scored becomes its own error."""

import json
import re
from abc import abstractmethod
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from explorer.detector.detector import conversations
from explorer.detector.verdicts import OperatingPoint, Scope
from explorer.errors import ExplorerError
from explorer.prompts.chat_shapes import is_message
from explorer.prompts.conversation import Conversation
from explorer.serve.errors import ApiError, invalid_input
from explorer.serve.limits import Limits, characters_in

Input = Conversation | ApiError


class _Request(BaseModel):
    """A field's description is also the message for a bad value, which pydantic's would quote."""

    @classmethod
    def of(cls, body: bytes | bytearray) -> Self:
        try:
            # Pydantic's own parser would refuse all the inputs for one with a broken character.
            return cls.model_validate(json.loads(body))
        except ValidationError as error:
            names = [str(one["loc"][0]) for one in error.errors() if one["loc"]]
        except (ValueError, RecursionError):
            names = []
        raise cls._refusal(names)

    @classmethod
    def _refusal(cls, names: list[str]) -> ApiError:
        if not names:
            message = 'The body must be JSON, such as {"input": "Hello"}.'
            return ApiError(422, "invalid_json", message)
        if field := cls.model_fields.get(name := names[0]):
            return ApiError(422, f"invalid_{name}", f"`{name}` must be {field.description}.", name)
        # A name that could be a prompt is not quoted.
        param = name if re.fullmatch(r"[\w-]{1,30}", name) else None
        message = (
            f"The field{f' `{param}`' * bool(param)} is unknown. The fields are "
            f"{', '.join(cls.model_fields)}, and a whole chat request goes in `input`."
        )
        return ApiError(422, "unknown_field", message, param)

    @abstractmethod
    def listed(self) -> list[Any]:
        """One for each result."""

    def inputs(self, limits: Limits) -> list[Input]:
        listed = self.listed()
        if not listed:
            raise self._refusal(["input"])
        if len(listed) > limits.inputs:
            raise invalid_input(
                f"The request has {len(listed):,} inputs and the limit is {limits.inputs:,}: "
                "split it.",
                "too_many_inputs",
            )
        inputs = list(map(_prompt, listed))
        characters = sum(characters_in(one) for one in inputs if isinstance(one, Conversation))
        if characters > limits.characters:
            raise invalid_input(
                f"The inputs have {characters:,} characters in all and the limit is "
                f"{limits.characters:,}: split the request, or leave out early turns.",
                "too_many_characters",
            )
        return inputs


class ModerationRequest(_Request):
    """OpenAI's clients send other fields too, such as `model`, and those are ignored."""

    input: str | list[str] | list[dict[str, Any]] = Field(
        description="a string, a list of strings, or the parts of one message"
    )

    def listed(self) -> list[Any]:
        match self.input:
            case [dict(), *_]:
                return [[{"role": "user", "content": self.input}]]
        return self.input if isinstance(self.input, list) else [self.input]


class VerdictRequest(_Request):
    # A misspelt option would otherwise give a verdict that was not asked for.
    model_config = ConfigDict(extra="forbid")

    input: str | dict[str, Any] | list[Any] = Field(
        description="a text, a list of messages, a chat request, or a list of those"
    )
    operating_point: OperatingPoint | None = Field(None, description="strict or balanced")
    scope: Scope = Field("latest", description="latest or all")

    def listed(self) -> list[Any]:
        if isinstance(self.input, list) and not any(map(is_message, self.input)):
            return self.input
        return [self.input]


def _prompt(given: Any) -> Input:
    try:
        return conversations([Conversation.of(given)])[0]
    except ExplorerError as error:
        return invalid_input(str(error))
