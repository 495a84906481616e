"""The JSON of requests, responses and errors."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.responses import Response

from sampan._base.checks import show
from sampan._server.limits import MOST_NESTING, Limits

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
NUMBER: Schema = {"type": "number"}
INTEGER: Schema = {"type": "integer"}

_TYPES = {str: "string", bool: "boolean", int: "integer", list: "array", type(None): "null"}
# As text-embeddings-inference names them.
_ERROR_TYPES = {429: "Overloaded", 500: "Backend", 503: "Overloaded"}


class Argument(NamedTuple):
    """A member of a request's object. For an optional one, null stands for the default."""

    schema: Schema  # of which `read_arguments` checks the type
    accepted: str
    description: str
    required: bool = False
    default: Any = None


def array(items: Schema, **more: Any) -> Schema:
    """Return the schema of a list."""
    return {"type": "array", "items": items, **more}


def record(**properties: Schema) -> Schema:
    """Return the schema of an object that has all these members."""
    return {"type": "object", "properties": properties, "required": list(properties)}


def read_arguments(body: bytes | bytearray, arguments: Mapping[str, Argument]) -> dict[str, Any]:
    """Parse a body, and return a value for each argument."""
    required = " and ".join(repr(name) for name, one in arguments.items() if one.required)
    needs = f"must be a JSON object with {required}"
    try:
        given = json.loads(body)
    except RecursionError:
        raise HTTPException(400, f"the body is nested too deeply; it {needs}") from None
    except ValueError as error:
        raise HTTPException(400, f"the body is not JSON ({error}); it {needs}") from None
    if not isinstance(given, dict):
        raise HTTPException(400, f"the body is {show(given)}, but {needs}")
    if (unknown := next((name for name in given if name not in arguments), None)) is not None:
        raise HTTPException(
            400, f"there is no argument {show(unknown)}, but only {', '.join(arguments)}"
        )
    values = {}
    for name, argument in arguments.items():
        if argument.required and name not in given:
            raise HTTPException(400, f"{name} is missing; it must be {argument.accepted}")
        if (value := given.get(name)) is None and not argument.required:
            value = argument.default
        elif not _fits(value, argument.schema):
            raise HTTPException(400, f"{name} is {show(value)}, but must be {argument.accepted}")
        values[name] = value
    return values


def _fits(value: Any, schema: Schema) -> bool:
    types = schema["type"] if isinstance(schema["type"], list) else [schema["type"]]
    return (
        _TYPES.get(type(value)) in types
        and value in schema.get("enum", [value])
        and ("minimum" not in schema or schema["minimum"] <= value <= schema.get("maximum", value))
        and (not isinstance(value, list) or len(value) >= schema.get("minItems", 0))
    )


def check_inputs(name: str, inputs: list[Any], limits: Limits) -> None:
    """Refuse too many inputs, too long a text and too deep a nest."""
    if len(inputs) > limits.inputs:
        raise HTTPException(
            413,
            f"{name} has {len(inputs):,} items, but the limit is {limits.inputs:,} (--max-inputs); "
            "send them in several requests",
        )
    for number, item in enumerate(inputs):
        check_size(f"{name}[{number}]", item, limits)


def check_size(name: str, value: Any, limits: Limits, depth: int = 0) -> None:
    """Refuse too long a text and too deep a nest, anywhere in a value."""
    if isinstance(value, str) and len(value) > limits.characters:
        raise HTTPException(
            413,
            f"{name} has a text of {len(value):,} characters, but the limit is "
            f"{limits.characters:,} (--max-characters)",
        )
    if isinstance(value, list | dict):
        if depth == MOST_NESTING:
            raise HTTPException(400, f"{name} is nested more than {MOST_NESTING} levels deep")
        members: Collection[Any] = value.values() if isinstance(value, dict) else value
        if not {str, list, dict}.isdisjoint(map(type, members)):  # a row of numbers is long
            for member in members:
                check_size(name, member, limits, depth + 1)


def json_response(
    content: Any, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    """Return JSON in ASCII, which can also spell a lone surrogate that a client sent."""
    text = json.dumps(content, allow_nan=False, separators=(",", ":"))
    return Response(text, status, headers, "application/json")


def error_response(path: str, error: HTTPException) -> Response:
    """Return an error as the clients of a route expect it."""
    status = error.status_code
    content: dict[str, Any]
    if path.startswith("/v1/"):
        kind = "server_error" if status >= 500 else "invalid_request_error"
        content = {"error": {"message": error.detail, "type": kind, "param": None, "code": None}}
    else:
        content = {"error": error.detail, "error_type": _ERROR_TYPES.get(status, "Validation")}
    return json_response(content, status, error.headers)


def error_schema(path: str) -> Schema:
    """Return the schema of what `error_response` gives."""
    if path.startswith("/v1/"):
        return record(error=record(message=TEXT, type=TEXT))
    return record(error=TEXT, error_type=TEXT)
