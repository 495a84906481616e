"""Reading pickles of arrays and plain containers, without running any code of theirs.

Allowing NumPy's own constructors would not do: with them a pickle can have bytes of its choice
taken for pointers. So arrays and their types are made here, from what the pickle says of them.
"""

import collections
import datetime
import io
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO, Any, ClassVar

import numpy as np

from sampan._errors import FormatError

# Python 2's byte strings come back as `sampan run` holds them.
_STRINGS: dict[str, Any] = {"encoding": "ascii", "errors": "surrogateescape"}
IF_TRUSTED = "if you trust the file, pass allow_pickle=True"


def load_plain(stream: IO[bytes], source: str, cure: str) -> Any:
    """Read one pickle. A refusal names `source`, and ends with `cure` if code was the reason."""
    try:
        if stream.seekable():
            start = stream.tell()
            try:
                return _WithoutNames(stream, **_STRINGS).load()
            except _RefusedError:
                stream.seek(start)
        return _Unpickler(stream).load()
    except _RefusedError as error:
        raise FormatError(
            f"{source}: holds a pickled value that needs {error}, which could run code; {cure}"
        ) from None
    except Exception as error:  # a damaged pickle can raise nearly anything
        raise FormatError(f"{source}: the pickle is damaged, or is none ({error!r})") from None


def loads_plain(data: bytes | memoryview, source: str, cure: str) -> Any:
    """Do `load_plain` on bytes."""
    return load_plain(io.BytesIO(data), source, cure)


class _RefusedError(Exception):
    pass


class _WithoutNames(pickle.Unpickler):
    """The quick unpickler, which is enough for lists, tuples, dicts, numbers and strings."""

    def find_class(self, module: str, name: str) -> Any:
        raise _RefusedError


def _raw(data: Any) -> bytes | bytearray:
    if isinstance(data, str):
        return data.encode(**_STRINGS)
    if not isinstance(data, bytes | bytearray):
        raise TypeError(f"expected bytes, got {type(data).__name__}")
    return data


@dataclass(slots=True)
class _Unfinished:
    """An array or a dtype whose state is still to come."""

    finish: Callable[[Any], Any]
    result: Any = None


def _dtype(code: str, *_: object) -> _Unfinished:
    def finish(state: tuple[Any, ...]) -> Any:
        _, order, subarray, names, fields, size, *rest = state
        if subarray is not None:
            return np.dtype(subarray)
        if names is not None:
            formats, offsets = ([fields[name][k] for name in names] for k in (0, 1))
            return np.dtype(
                {"names": names, "formats": formats, "offsets": offsets, "itemsize": size}
            )
        if code in ("M8", "m8"):
            unit, count = rest[2][1][:2]
            return np.dtype(f"{order}{code}[{count}{_raw(unit).decode()}]")
        return np.dtype(order + code.replace("O4", "O").replace("O8", "O"))

    return _Unfinished(finish)


def _array(kind: str, *_: object) -> _Unfinished:
    def finish(state: tuple[Any, ...]) -> Any:
        shape, dtype, by_column, data = state[-4:]
        if not dtype.hasobject:
            data = bytes(_raw(data))
        elif len(data) != math.prod(shape):
            raise ValueError(f"an array of shape {shape} has {len(data)} items")
        array: Any = np.empty(0).view({"ndarray": np.ndarray, "matrix": np.matrix}[kind])
        array.__setstate__((1, shape, dtype, by_column, data))
        return array

    return _Unfinished(finish)


def _array_over(data: Any, dtype: Any, shape: Any, order: Any, axes: Any = None) -> Any:
    flat = np.frombuffer(_raw(data), dtype)
    return flat.reshape(shape, order=order) if axes is None else flat.reshape(shape).transpose(axes)


def _scalar(dtype: Any, data: Any = b"") -> Any:
    return np.frombuffer(_raw(data), dtype)[0] if dtype.itemsize else dtype.type()


def _from_raw(kind: type) -> Callable[..., Any]:
    return lambda state, *zone: kind(_raw(state), *zone)


_NUMPY = {
    "_frombuffer": _array_over,
    "_reconstruct": _array,
    "dtype": _dtype,
    "matrix": "matrix",  # only ever an argument of `_array`
    "ndarray": "ndarray",
    "scalar": _scalar,
}
_BUILT_IN = (bool, bytearray, bytes, complex, dict, float, frozenset, int, list, range, set, str)
_BUILT_IN_NAMES = {kind.__name__: kind for kind in (*_BUILT_IN, tuple)}
_ALLOWED: dict[str, dict[str, Any]] = {
    "__builtin__": _BUILT_IN_NAMES | {"long": int, "unicode": str, "xrange": range},
    "_codecs": {"encode": str.encode},  # how Python 3 writes bytes for Python 2
    "builtins": _BUILT_IN_NAMES,
    "collections": {
        name: getattr(collections, name)
        for name in ("Counter", "OrderedDict", "defaultdict", "deque")
    },
    "datetime": {
        **{name: _from_raw(getattr(datetime, name)) for name in ("date", "datetime", "time")},
        "timedelta": datetime.timedelta,
        "timezone": datetime.timezone,
    },
    "numpy": _NUMPY,
}


class _Memo(dict[int, Any]):
    def __getitem__(self, key: int) -> Any:
        value = super().__getitem__(key)
        return value.result if isinstance(value, _Unfinished) else value


class _Unpickler(pickle._Unpickler):
    """The unpickler that is written in Python, in which the setting of states can be replaced."""

    dispatch: ClassVar[dict[int, Any]] = dict(pickle._Unpickler.dispatch)
    stack: list[Any]

    def __init__(self, stream: IO[bytes]) -> None:
        super().__init__(stream, **_STRINGS)
        self.memo = _Memo()

    def find_class(self, module: str, name: str) -> Any:
        found = _ALLOWED.get("numpy" if module.startswith("numpy.") else module, {}).get(name)
        if found is None:
            raise _RefusedError(repr(f"{module}.{name}")[1:-1])
        return found

    def _build(self) -> None:
        state, target = self.stack.pop(), self.stack.pop()
        if not isinstance(target, _Unfinished):
            raise _RefusedError(f"attributes to be set on a {type(target).__name__}")
        target.result = target.finish(state)
        self.stack.append(target.result)

    dispatch[pickle.BUILD[0]] = _build
