"""How Python 2 turned values into text, and its `print`."""

import atexit
import contextlib
import logging
import re
import string
import sys
from collections.abc import Mapping
from typing import Any

from sampan.legacy._python2 import files, strings
from sampan.legacy._python2.operators import is_numpy, scalar
from sampan.legacy._python2.strings import from_bytes, is_wide, native, to_bytes, to_text

_FIELD = re.compile(r"%(?:\(([^)]*)\))?([-+ #0]*(?:\*|\d*)(?:\.(?:\*|\d*))?)[hlL]?(.)", re.DOTALL)
_BRACKETS: dict[type, tuple[str, str]] = {
    list: ("[", "]"),
    tuple: ("(", ")"),
    dict: ("{", "}"),
    set: ("set([", "])"),
}
_SHOWN_AS_EVER = frozenset([str, int, bool, type(None)])


def show(value: Any) -> str:
    """Return the text that `print` and `%s` give for `value`."""
    kind = type(value)
    if kind in _SHOWN_AS_EVER:
        return str(value)
    if kind is float:
        return format(value, ".12")
    if kind in _BRACKETS:
        return to_repr(value)
    return str(from_bytes(bytes(value) if kind in (bytearray, memoryview) else value))


def to_str(value: Any = "") -> Any:
    """Do `str(value)`."""
    text = show(value)
    if strings.default_encoding() != "utf-8" and strings.is_wide(text):
        return strings.encode(text)
    return native(text)


def to_repr(value: Any, _within: tuple[int, ...] = ()) -> str:
    """Do `repr(value)`."""
    kind = type(value)
    if kind is str or kind is bytes:
        return "u" + ascii(value) if kind is str and is_wide(value) else repr(to_bytes(value))[1:]
    if kind not in _BRACKETS:
        return to_repr(value.item()) if _is_numpy_text(value) else _plain_repr(value)
    opening, closing = _BRACKETS[kind]
    if id(value) in _within:
        return f"{opening}...{closing}"
    within = (*_within, id(value))
    if kind is dict:
        items = [f"{to_repr(key, within)}: {to_repr(value[key], within)}" for key in value]
    else:
        items = [to_repr(item, within) for item in value]
    return opening + ", ".join(items) + "," * (kind is tuple and len(items) == 1) + closing


def _is_numpy_text(value: Any) -> bool:
    return isinstance(value, (str, bytes)) and is_numpy(value)


def _plain_repr(value: Any) -> str:
    # NumPy 2 writes a scalar as `np.float32(0.5)`.
    is_scalar = is_numpy(value) and isinstance(value, sys.modules["numpy"].generic)
    return str(value) if is_scalar else repr(value)


def modulo(left: Any, right: Any) -> Any:
    """Do `left % right`."""
    if type(left) is not str:
        return left % right
    values = right if isinstance(right, tuple) else (right,)
    if _SHOWN_AS_EVER.issuperset(map(type, values)) and "r" not in left:
        return left % right
    fields = [field for field in _FIELD.finditer(left) if field[3] != "%"]
    if isinstance(right, Mapping) and any(field[1] is not None for field in fields):
        return _FIELD.sub(lambda field: _named_field(field, right), left)
    kinds = "".join("*" * field[2].count("*") + field[3] for field in fields)
    if len(kinds) != len(values):
        return left % right
    return left % tuple(map(_field_value, kinds, values))


def _named_field(field: re.Match[str], values: Mapping[str, Any]) -> str:
    if field[1] is None:
        return field[0] % ()
    return f"%{field[2]}{field[3]}" % (_field_value(field[3], values[field[1]]),)


class _Verbatim(str):
    __repr__ = str.__str__


def _field_value(kind: str, value: Any) -> Any:
    if kind == "s":
        return show(value)
    if kind == "r":
        return _Verbatim(to_repr(value))
    value = scalar(value)
    return int(value) if kind in "xXo" and isinstance(value, float) else value


class _Formatter(string.Formatter):
    def convert_field(self, value: Any, conversion: str | None) -> Any:
        if conversion in ("r", "s"):
            return to_repr(value) if conversion == "r" else show(value)
        return super().convert_field(value, conversion)

    def format_field(self, value: Any, format_spec: str) -> Any:
        # An object with no format of its own was formatted as its text.
        if not format_spec or value.__class__.__format__ is object.__format__:
            value = show(value)
        return format(from_bytes(scalar(value)), format_spec)


format_text = _Formatter().format


def _destination(file: Any) -> Any:
    return files.adapt(sys.stdout if file is None else file)


def print_statement(file: Any, ends_line: bool, *values: Any) -> None:
    """Do `print >> file, values`; a trailing comma leaves a space owing."""
    file = _destination(file)
    owes_space = bool(getattr(file, "softspace", False))
    parts = []
    for value in values:
        text = show(value)
        parts.append(" " * owes_space + text)
        owes_space = not (isinstance(value, str) and text.endswith(tuple("\t\n\v\f\r")))
    file.write("".join(parts) + "\n" * ends_line)
    with contextlib.suppress(AttributeError):
        file.softspace = owes_space and not ends_line


def print_function(
    *values: Any, sep: Any = None, end: Any = None, file: Any = None, flush: bool = False
) -> None:
    """Do `print(...)` after `from __future__ import print_function`."""
    print(*map(show, values), sep=sep, end=end, file=_destination(file), flush=flush)


@atexit.register
def _end_line() -> None:
    if getattr(files.adapt(sys.stdout), "softspace", False):
        with contextlib.suppress(OSError, ValueError):
            print_statement(None, True)


class LogRecord(logging.LogRecord):
    """A record whose message is formatted as `%` was, and which any handler can write."""

    def getMessage(self) -> str:  # noqa: N802
        """Return the message with its arguments put in."""
        text = show(self.msg)
        return str(to_text(modulo(text, self.args) if self.args else text))
