"""Python 2's files, which carried bytes whatever their mode."""

import codecs
import functools
import io
import operator
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from sampan.legacy._python2.strings import from_bytes, to_bytes

_line_to_str = operator.methodcaller("decode", "ascii", "surrogateescape")


class File:
    """A binary stream that serves Python 2 code and the Python 3 libraries that it calls.

    It takes byte strings and bytes alike, and iterates over byte strings, as `csv` wants. `read`
    and `readline` give bytes, as `tarfile` and NumPy want; translated code converts their result.
    """

    softspace = False

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def __getattr__(self, name: str) -> Any:
        if name == "_stream":  # while being copied
            raise AttributeError(name)
        return getattr(self._stream, name)

    def __repr__(self) -> str:
        return f"<open file {getattr(self._stream, 'name', self._stream)!r}>"

    def __enter__(self) -> "File":
        return self

    def __exit__(self, *exception: object) -> None:
        self._stream.close()

    def __iter__(self) -> Iterator[str]:
        return map(_line_to_str, self._stream)

    def __next__(self) -> str:
        if line := self._stream.readline():
            return str(from_bytes(line))
        raise StopIteration

    def xreadlines(self) -> "File":
        """Return the file itself, to be iterated."""
        return self

    def write(self, data: Any) -> Any:
        """Write a byte string, Unicode (as UTF-8) or any buffer."""
        self.softspace = False
        return self._stream.write(to_bytes(data))

    def writelines(self, lines: Iterable[Any]) -> None:
        """Write each item, adding no newline."""
        for line in lines:
            self.write(line)


class _Output(File):
    """A standard stream, which stays the text stream that other writers share."""

    def write(self, data: Any) -> Any:
        self.softspace = False
        return self._stream.write(data if isinstance(data, str) else from_bytes(bytes(data)))


class StringIO(File):
    """`StringIO.StringIO`, `cStringIO.StringIO` and `io.BytesIO`."""

    def __init__(self, buf: Any = b"") -> None:
        super().__init__(io.BytesIO(to_bytes(buf)))

    @property
    def len(self) -> int:
        """The number of bytes held."""
        return int(self._stream.getbuffer().nbytes)

    def reset(self) -> None:
        """Go back to the start."""
        self._stream.seek(0)


def binary_mode(mode: str) -> str:
    """Return Python 3's binary mode for one that C's `fopen` took, such as `rU` or `rw`."""
    access = mode.replace("U", "")[:1] or "r"
    if access not in "rwa" and "U" not in mode:
        raise ValueError(f"mode string must begin with one of 'r', 'w', 'a' or 'U', not {mode!r}")
    return (access if access in "rwa" else "r") + "+" * ("+" in mode) + "b"


def with_newlines(data: bytes) -> bytes:
    """Turn every line end into a newline."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def open_file(name: Any, mode: str = "r", buffering: int = -1, **text_options: Any) -> Any:
    """Do `open`, of a path or a descriptor."""
    if text_options:  # `encoding=`, in a branch for Python 3 that `six` has chosen
        return open(name, mode, buffering, **text_options)
    # Python 3 buffers no binary file by lines; leaving it unbuffered keeps a log as fresh.
    unbuffered = buffering in (0, 1) and not mode.startswith(("r", "U"))
    stream = open(name, binary_mode(mode), 0 if unbuffered else -1)  # noqa: SIM115
    if "U" in mode:
        with stream:
            return StringIO(with_newlines(stream.read()))
    return File(stream)


def open_decoded(
    filename: Any, mode: str = "rb", encoding: Any = None, errors: Any = None, buffering: int = -1
) -> Any:
    """Do `codecs.open`."""
    file = open_file(filename, mode)
    if encoding is None:
        return file
    codec = codecs.lookup(encoding)
    errors = errors or ("strict" if mode.startswith("r") else "surrogateescape")
    return codecs.StreamReaderWriter(file, codec.streamreader, codec.streamwriter, errors)


def opening(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function that returns a binary stream; any other result stays as it is."""

    def adapted(*arguments: Any, **keywords: Any) -> Any:
        stream = function(*arguments, **keywords)
        is_text = stream is None or isinstance(getattr(stream, "file", stream), io.TextIOBase)
        return stream if is_text else File(stream)

    return adapted


def opening_binary(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function of a name and a mode, such as `gzip.open`."""

    def adapted(filename: Any = None, mode: Any = None, *arguments: Any, **keywords: Any) -> File:
        if mode is not None:
            keywords["mode"] = binary_mode(mode)
        if arguments:  # the level of compression, then `fileobj`
            keywords.update(zip(("compresslevel", "fileobj"), arguments, strict=False))
        return File(function(filename, **keywords))

    return adapted


@functools.cache
def _standard_input() -> File:
    return File(getattr(sys.__stdin__, "buffer", None))


@functools.lru_cache(maxsize=16)
def _standard_output(stream: io.TextIOWrapper) -> File:
    stream.reconfigure(errors="surrogateescape")
    return _Output(stream)


def adapt(stream: Any) -> Any:
    """Return a stream as Python 2 code should see it, if it is a standard one or binary."""
    if isinstance(stream, io.TextIOWrapper) and not stream.closed:
        if stream is sys.__stdin__:
            return _standard_input()
        if stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            return _standard_output(stream)
    return File(stream) if isinstance(stream, (io.RawIOBase, io.BufferedIOBase)) else stream


def unadapt(value: Any) -> Any:
    """Undo `adapt` for a standard stream that a program puts back."""
    if isinstance(value, _Output):
        return value._stream
    return sys.__stdin__ if isinstance(value, File) and value is _standard_input() else value
