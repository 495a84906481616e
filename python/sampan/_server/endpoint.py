"""What the routes that run the model have in common."""

from collections.abc import Awaitable
from typing import Any, Protocol

from sampan._server.batching import Function
from sampan._server.messages import Argument, Schema


class Run(Protocol):
    """An endpoint's way to the model."""

    def __call__(self, function: Function, inputs: list[Any], size: int = 0) -> Awaitable[Any]:
        """Queue inputs, and give their outputs. `size` is theirs in bytes, if above the body's."""


class Endpoint:
    """A route that takes a JSON object by POST. Its docstring is its summary in OpenAPI."""

    path: str
    arguments: dict[str, Argument]
    response: Schema
    overloaded = 503  # the status for a full queue

    async def answer(self, given: dict[str, Any], run: Run) -> Any:
        """Return the response to arguments whose types have been checked."""
        raise NotImplementedError
