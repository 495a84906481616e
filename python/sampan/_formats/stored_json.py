"""Checks of the JSON in a file's metadata. Call them while `interpreting` the file."""

import dataclasses
import types
import typing
from typing import Any

from sampan._base.checks import show


def typed(value: Any, kind: Any) -> Any:
    """Return a value that has the type of an annotation, with its dataclasses made of dicts."""
    origin, parts = typing.get_origin(kind) or kind, typing.get_args(kind)
    if kind is Any or (origin is types.UnionType and type(value) in parts):
        return value
    if dataclasses.is_dataclass(kind) and isinstance(kind, type) and isinstance(value, dict):
        hints = typing.get_type_hints(kind)
        return kind(**{name: typed(item, hints[name]) for name, item in value.items()})
    if kind is float and type(value) is int:
        return float(value)
    if type(value) is not origin:
        raise TypeError(f"it has {show(value)} in place of a {getattr(kind, '__name__', kind)}")
    return [typed(item, parts[0]) for item in value] if origin is list else value


def need(condition: object, parts: str) -> None:
    """Refuse parts that do not fit each other, or the network."""
    if not condition:
        raise ValueError(f"its {parts} do not fit the network")


def output_size(description: dict[str, Any]) -> Any:
    """Return the size of a network's only output."""
    (name,) = description["outputs"]
    return next(one["size"] for one in description["layers"] if one["name"] == name)
