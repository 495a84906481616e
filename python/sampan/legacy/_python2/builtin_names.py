"""The `__builtins__` of translated code. Python 3's own are left as they are."""

import builtins
import functools
import importlib
import itertools
import numbers
import sys
from collections.abc import Iterable
from types import ModuleType
from typing import Any

from sampan.legacy._python2 import classes, files, modules, operators, printing, runtime, strings
from sampan.legacy._python2.syntax import RUNTIME


class _Virtual(type):
    """The metaclass of types that are gone: `make` answers a call, and `holds` isinstance."""

    make: Any
    holds: Any

    def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
        return cls.make(*arguments, **keywords)

    def __instancecheck__(cls, value: object) -> bool:
        return bool(cls.holds(value))


def _to_unicode(value: Any = "", encoding: Any = None, errors: str = "strict") -> Any:
    if hasattr(value, "__unicode__"):
        value = value.__unicode__()
    text = printing.show(value)
    return text if strings.is_wide(text) else strings.decode(text, encoding, errors)


# ASCII text is both a `str` and a `unicode`: either way, it behaves the same.
_unicode = _Virtual(
    "unicode",
    (str,),
    {"make": _to_unicode, "holds": lambda x: isinstance(x, str) and not strings.has_escapes(x)},
)
_basestring = _Virtual("basestring", (), {"holds": lambda x: isinstance(x, (str, bytes))})
_memoryview = _Virtual(
    "memoryview",
    (),
    {"make": lambda x: memoryview(strings.to_bytes(x)), "holds": lambda x: type(x) is memoryview},
)
_file = _Virtual(
    "file", (), {"make": files.open_file, "holds": lambda x: isinstance(x, files.File)}
)


def _isinstance(value: Any, kind: Any) -> bool:
    if kind is str:
        return isinstance(value, bytes) or (isinstance(value, str) and not strings.is_wide(value))
    if kind is int:  # NumPy's default integer was an `int`
        return isinstance(value, int) or (
            isinstance(value, numbers.Integral) and getattr(value, "dtype", None) == "int64"
        )
    if kind is _xrange:
        return isinstance(value, range)
    if type(kind) is tuple:
        return any(_isinstance(value, each) for each in kind)
    return isinstance(value, kind)


def _map(function: Any, *iterables: Iterable[Any]) -> list[Any]:
    if len(iterables) > 1:
        rows = itertools.zip_longest(*iterables)
        return list(rows if function is None else itertools.starmap(function, rows))
    if function is None:
        return list(*iterables)
    items: list[Any] = list(*iterables)
    if function is int or function is float:
        try:
            return list(map(function, items))  # the usual case, at full speed
        except TypeError:
            pass
    function = runtime.conversion(function)
    # Unlike `map`, a comprehension does not take the function's StopIteration for the end.
    return [function(item) for item in items]


def _filter(function: Any, iterable: Iterable[Any]) -> Any:
    kept = filter(function, iterable)
    if isinstance(iterable, str):
        return "".join(kept)
    return tuple(kept) if isinstance(iterable, tuple) else list(kept)


def _xrange(*bounds: Any) -> range:
    return range(*map(operators.scalar, bounds))


def _ord(character: Any) -> int:
    code = ord(character)
    return code - 0xDC00 if 0xDC80 <= code <= 0xDCFF else code


def _reload(module: ModuleType) -> ModuleType:
    return module if isinstance(module, modules.View) else importlib.reload(module)


NAMES: dict[str, Any] = {
    **vars(builtins),
    RUNTIME: runtime,
    "StandardError": Exception,
    "__build_class__": classes.build_class,
    "__import__": modules.import_module,
    "apply": lambda function, arguments=(), keywords={}: function(*arguments, **keywords),
    "basestring": _basestring,
    "buffer": strings.to_buffer,
    "bytes": str,
    "chr": lambda code: strings.from_bytes(bytes([code])),
    "cmp": operators.compare,
    "compile": runtime.compile_source,
    "eval": runtime.evaluate,
    "execfile": runtime.execute_file,
    "file": _file,
    "filter": _filter,
    "hash": operators.stable_hash,
    "input": runtime.read_value,
    "intern": sys.intern,
    "isinstance": _isinstance,
    "long": int,
    "map": _map,
    "max": operators.extreme(max),
    "memoryview": _memoryview,
    "min": operators.extreme(min),
    "open": files.open_file,
    "ord": _ord,
    "print": printing.print_function,
    "range": lambda *bounds: list(_xrange(*bounds)),
    "raw_input": runtime.read_line,
    "reduce": functools.reduce,
    "reload": _reload,
    "repr": printing.to_repr,
    "round": operators.round_away,
    "sorted": operators.sort_copy,
    "unichr": chr,
    "unicode": _unicode,
    "xrange": _xrange,
    "zip": lambda *iterables: list(zip(*iterables, strict=False)),
}
