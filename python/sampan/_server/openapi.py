"""The OpenAPI document of the routes that the served model has."""

from collections.abc import Iterable
from typing import Any

from sampan._server.endpoint import Endpoint
from sampan._server.messages import TEXT, Argument, Schema, array, error_schema, record
from sampan._version import __version__

_ERRORS = {
    "400": "The request is malformed, or the model refuses an input.",
    "413": "The request is beyond a limit.",
    "default": "Any other refusal or failure.",
}


def document(name: str, kind: str, endpoints: Iterable[Endpoint], has_key: bool) -> dict[str, Any]:
    """Return the document. The page builds its form from it."""
    paths = {endpoint.path: {"post": _operation(endpoint)} for endpoint in endpoints}
    models = record(object={"const": "list"}, data=array(record(id=TEXT)))
    paths["/v1/models"] = _get("Give the name of the served model.", _json(models))
    paths["/health"] = _get("Tell that the server is ready.", _json(record(status=TEXT)))
    paths["/metrics"] = _get("Give Prometheus's metrics.", {"text/plain": {"schema": TEXT}})
    found = {
        "openapi": "3.1.0",
        "info": {"title": name, "summary": kind, "version": __version__},
        "paths": paths,
    }
    if has_key:
        paths["/health"]["get"]["security"] = []
        schemes = {"key": {"type": "http", "scheme": "bearer"}}
        return found | {"components": {"securitySchemes": schemes}, "security": [{"key": []}]}
    return found


def _json(schema: Schema) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _get(summary: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"get": {"summary": summary, "responses": {"200": _response("Done.", content)}}}


def _response(description: str, content: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": content}


def _operation(endpoint: Endpoint) -> dict[str, Any]:
    body = {
        "type": "object",
        "properties": {name: _property(one) for name, one in endpoint.arguments.items()},
        "required": [name for name, one in endpoint.arguments.items() if one.required],
        "additionalProperties": False,
    }
    error = _json(error_schema(endpoint.path))
    errors = _ERRORS | {str(endpoint.overloaded): "The queue is full."}
    return {
        "operationId": endpoint.path.rpartition("/")[2],
        "summary": endpoint.__doc__ or "",
        "requestBody": {"required": True, "content": _json(body)},
        "responses": {"200": _response("Done.", _json(endpoint.response))}
        | {status: _response(text, error) for status, text in sorted(errors.items())},
    }


def _property(argument: Argument) -> Schema:
    default = {} if argument.default is None else {"default": argument.default}
    return {**argument.schema, "description": argument.description, **default}
