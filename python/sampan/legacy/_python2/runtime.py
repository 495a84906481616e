"""What translated code calls, under the name `__py2__`."""

import operator
import os
import sys
from types import CodeType, FrameType, TracebackType
from typing import Any

from sampan.legacy._python2 import files, operators, strings, translation
from sampan.legacy._python2.attributes import GETTERS
from sampan.legacy._python2.operators import (
    divide,
    divide_attribute,
    divide_in_place,
    divide_item,
    store_item,
    to_float,
    to_int,
)
from sampan.legacy._python2.printing import modulo, print_statement, to_repr, to_str
from sampan.legacy._python2.strings import over_bytes

__all__ = [
    "GETTERS",
    "divide",
    "divide_attribute",
    "divide_in_place",
    "divide_item",
    "modulo",
    "over_bytes",
    "print_statement",
    "store_item",
    "to_repr",
]

less = operators.ordering(operator.lt)
at_most = operators.ordering(operator.le)
greater = operators.ordering(operator.gt)
at_least = operators.ordering(operator.ge)


class _Key:
    def __getitem__(self, key: Any) -> Any:
        return key


KEY = _Key()


def to_bytearray(source: Any = b"", *arguments: Any) -> bytearray:
    """Do `bytearray(source)`."""
    return bytearray(source if arguments else strings.to_bytes(source), *arguments)


def conversion(function: Any) -> Any:
    """Return Python 2's version of `function` if it is a type such as `str`, or else itself."""
    return _CONVERSIONS.get(function, function) if type(function) is type else function


_CONVERSIONS = {bytearray: to_bytearray, float: to_float, int: to_int, str: to_str}


def exception(kind: Any, value: Any = None, traceback: TracebackType | None = None) -> Any:
    """Return what `raise kind, value, traceback` raises."""
    if isinstance(kind, BaseException):
        error = kind
    elif isinstance(value, kind):
        error = value
    else:
        error = kind(*value) if isinstance(value, tuple) else kind(*[value][value is None :])
    return error.with_traceback(traceback) if traceback else error


def compile_source(
    source: Any, filename: str, mode: str, flags: int = 0, dont_inherit: int = 0
) -> CodeType:
    """Do `compile`, which here never inherits the caller's `__future__` imports."""
    if flags:
        raise ValueError(
            "compile: flags are not translated; put the __future__ import in the source"
        )
    text, encoding = translation.read_source(strings.to_bytes(source), filename)
    text = text.lstrip(" \t") if mode == "eval" else text
    return translation.compile_text(text, encoding, filename, mode)


def _run(code: Any, mode: str, caller: FrameType, scope: Any, local_scope: Any) -> Any:
    if not isinstance(code, CodeType):
        source = code.read() if hasattr(code, "read") else code
        code = compile_source(source, getattr(code, "name", "<string>"), mode)
    if scope is None:
        scope, local_scope = caller.f_globals, caller.f_locals
    scope.setdefault("__builtins__", caller.f_builtins)
    return eval(code, scope, local_scope)


def execute(code: Any, scope: Any = None, local_scope: Any = None) -> None:
    """Do `exec code in scope, local_scope`, and `exec(code, scope, local_scope)`."""
    if isinstance(code, tuple):
        code, scope, local_scope = (*code, None)[:3]
    _run(code, "exec", sys._getframe(1), scope, local_scope)


def execute_file(filename: str, scope: Any = None, local_scope: Any = None) -> None:
    """Do `execfile`."""
    with open(filename, "rb") as file:
        _run(file, "exec", sys._getframe(1), scope, local_scope)


def evaluate(code: Any, scope: Any = None, local_scope: Any = None) -> Any:
    """Do `eval`."""
    return _run(code, "eval", sys._getframe(1), scope, local_scope)


def read_line(prompt: Any = "") -> Any:
    """Do `raw_input`."""
    if sys.stdin is sys.__stdin__ and os.isatty(0):
        return strings.native(input(strings.to_text(to_str(prompt))))
    output = files.adapt(sys.stdout)
    output.write(to_str(prompt))
    output.flush()
    if line := files.adapt(sys.stdin).readline():
        return strings.from_bytes(line).removesuffix("\n")
    raise EOFError("EOF when reading a line")


def read_value(prompt: Any = "") -> Any:
    """Do `input`, which evaluated the line."""
    return _run(read_line(prompt), "eval", sys._getframe(1), None, None)
