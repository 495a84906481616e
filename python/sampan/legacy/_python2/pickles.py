"""Reads pickles so that Python 2's strings come back as byte strings, and arrays whole."""

import io
import pickle
import sys
from typing import Any, ClassVar

from sampan.legacy._python2.strings import from_bytes, to_bytes

_STRINGS: dict[str, Any] = {"encoding": "ascii", "errors": "surrogateescape"}
# The packages whose objects are pickled as raw bytes in a string.
_RAW = ("numpy", "datetime")
_STEPS: dict[int, Any] = pickle._Unpickler.dispatch


class _HoldsRawBytesError(Exception):
    pass


class _Quick(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] in _RAW:
            raise _HoldsRawBytesError
        return super().find_class(module, name)


class _Careful(pickle._Unpickler):
    """The unpickler that is written in Python, and so can be told which strings are bytes."""

    dispatch: ClassVar[dict[int, Any]] = dict(_STEPS)
    stack: list[Any]

    def find_class(self, module: str, name: str) -> Any:
        if module == "numpy.core.multiarray" and "numpy._core" in sys.modules:
            module = "numpy._core.multiarray"
        return super().find_class(module, name)

    def _reduce(self) -> None:
        function, arguments = self.stack[-2:]
        package = (getattr(function, "__module__", None) or "").partition(".")[0]
        if package == "datetime" or (package == "numpy" and function.__name__ == "scalar"):
            self.stack[-1] = tuple(map(to_bytes, arguments))
        _STEPS[pickle.REDUCE[0]](self)

    def _build(self) -> None:
        target, state = self.stack[-2:]
        if "numpy" in sys.modules and isinstance(target, sys.modules["numpy"].ndarray):
            self.stack[-1] = (*state[:4], *map(to_bytes, state[4:]))
        _STEPS[pickle.BUILD[0]](self)

    dispatch[pickle.REDUCE[0]] = _reduce
    dispatch[pickle.BUILD[0]] = _build


def load(file: Any, **_ignored: Any) -> Any:
    """Read one object from a binary file, whichever Python pickled it."""
    if getattr(file, "seekable", bool)():
        start = file.tell()
        try:
            return _Quick(file, **_STRINGS).load()
        except _HoldsRawBytesError:
            file.seek(start)
    return _Careful(file, **_STRINGS).load()


def loads(data: Any, **_ignored: Any) -> Any:
    """Read one object from bytes or a byte string."""
    return load(io.BytesIO(to_bytes(data)))


def dump(obj: Any, file: Any, protocol: int | None = 0) -> None:
    """Write one object. The default protocol is the text one, which programs send by lines."""
    pickle.dump(obj, file, protocol or 0)


def dumps(obj: Any, protocol: int | None = 0) -> Any:
    """Return one object's pickle as a byte string."""
    return from_bytes(pickle.dumps(obj, protocol or 0))


class Pickler(pickle.Pickler):
    """`pickle.Pickler`, with the default protocol of `dump`."""

    def __init__(self, file: Any, protocol: int | None = 0) -> None:
        super().__init__(file, protocol or 0)


class Unpickler(_Careful):
    """`pickle.Unpickler`."""

    def __init__(self, file: Any) -> None:
        super().__init__(file, **_STRINGS)
