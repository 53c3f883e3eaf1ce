"""Errors in OpenAI's shape. No message quotes a prompt."""

from typing import Any

_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    429: "rate_limit_error",
    500: "server_error",
}


class ApiError(Exception):
    """Of a whole request or, as a value in place of a verdict, of one input."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param

    def to_json(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        return {
            "error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}
        }


def invalid_input(message: str, code: str = "invalid_input") -> ApiError:
    return ApiError(422, code, message, "input")
