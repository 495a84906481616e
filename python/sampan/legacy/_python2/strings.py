"""Python 2's byte strings.

One is held as a `str` with a character for each byte: ASCII as itself, the other bytes as surrogate
escapes. So lengths, slices, order and `split` are those of bytes, while file names and all ASCII
text suit Python 3's libraries as they are. A `unicode` is an ordinary `str`.
"""

import codecs
import re
from collections.abc import Callable
from typing import Any

_ESCAPE = re.compile("[\udc80-\udcff]")
_WIDE = re.compile("[^\x00-\x7f\udc80-\udcff]")
_default_encoding = "utf-8"  # it was ASCII, which programs changed to this


def default_encoding() -> str:
    """Do `sys.getdefaultencoding`."""
    return _default_encoding


def set_default_encoding(encoding: str) -> None:
    """Do `sys.setdefaultencoding`."""
    global _default_encoding  # noqa: PLW0603
    _default_encoding = codecs.lookup(encoding).name


def from_bytes(value: Any) -> Any:
    """Turn bytes into a byte string, and leave anything else."""
    return value.decode("ascii", "surrogateescape") if isinstance(value, bytes) else value


def to_bytes(value: Any) -> Any:
    """Turn a byte string into bytes (and Unicode into UTF-8), and leave anything else."""
    return value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value


def to_text(value: Any) -> Any:
    """Read a byte string as UTF-8, keeping the escapes of bytes that are not."""
    if isinstance(value, (str, bytes)):
        return to_bytes(value).decode("utf-8", "surrogateescape")
    return value


def to_buffer(data: Any, offset: int = 0, size: int = -1) -> memoryview:
    """Do `buffer`."""
    rest = memoryview(to_bytes(data)).cast("B")[offset:]
    return rest if size < 0 else rest[:size]


def native(value: Any) -> Any:
    """Turn bytes, or Unicode that a Python 3 library made of them, into a byte string."""
    if isinstance(value, str) and value.isascii():
        return value
    return from_bytes(to_bytes(value))


def _is_text_codec(name: str) -> bool:
    return codecs.lookup(name)._is_text_encoding


def _is_string_escape(name: str) -> bool:
    return name.lower().replace("-", "_") == "string_escape"


def decode(text: Any, encoding: str | None = None, errors: str = "strict") -> Any:
    """Do `str.decode`, whose codecs included such as `hex` and `zlib`."""
    data, encoding = to_bytes(text), encoding or _default_encoding
    if _is_string_escape(encoding):
        return from_bytes(codecs.escape_decode(data)[0])
    if _is_text_codec(encoding):
        return data.decode(encoding, errors)
    return from_bytes(codecs.decode(text if "rot" in encoding else data, encoding))


def encode(text: str, encoding: str | None = None, errors: str = "strict") -> Any:
    """Do `str.encode` and `unicode.encode`."""
    encoding = encoding or _default_encoding
    if _is_string_escape(encoding):
        return from_bytes(codecs.escape_encode(to_bytes(text))[0])
    if not _is_text_codec(encoding):
        return from_bytes(codecs.encode(text if "rot" in encoding else to_bytes(text), encoding))
    if has_escapes(text):  # bytes were decoded first
        text = decode(text)
    return from_bytes(text.encode(encoding, errors))


def has_escapes(text: str) -> bool:
    """Tell whether `text` holds bytes beyond ASCII, and so is no `unicode`."""
    return not text.isascii() and _ESCAPE.search(text) is not None


def is_wide(text: str) -> bool:
    """Tell whether `text` holds characters beyond ASCII, and so is no byte string."""
    return not text.isascii() and _WIDE.search(text) is not None


def translate(text: str, table: Any, deletechars: str = "") -> Any:
    """Do `str.translate`, whose table was 256 bytes or None."""
    if table is None or isinstance(table, (str, bytes)):
        return from_bytes(to_bytes(text).translate(to_bytes(table), to_bytes(deletechars)))
    return text.translate(table)


def over_bytes(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adapt a function that takes and gives bytes to byte strings."""

    def adapted(*arguments: Any, **keywords: Any) -> Any:
        named = {name: to_bytes(value) for name, value in keywords.items()}
        result = function(*map(to_bytes, arguments), **named)
        return tuple(map(from_bytes, result)) if type(result) is tuple else from_bytes(result)

    return adapted
