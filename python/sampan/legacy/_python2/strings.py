"""Python 2's byte strings.

One is held as a `str` with a character for each byte: ASCII as itself, the other bytes as surrogate
escapes. So lengths, slices, order and `split` are those of bytes, while file names and all ASCII
text suit Python 3's libraries as they are. A `unicode` is an ordinary `str`.
"""

from typing import Any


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
