"""What travels between a cluster's processes: JSON fields and arrays of numbers, never a pickle.

On the wire: a mark with the version, the length of a JSON table of contents, that table, and the
arrays' bytes, each padded to a multiple of 8. All is little-endian.
"""

import json
import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from sampan._errors import Error

CHUNK_BYTES = 1 << 20
MAX_TABLE_BYTES = 16 << 20
DEFAULT_LIMIT = 2 << 30

_PREFIX = struct.Struct("<8sQ")
_MARK = b"sampan\x00\x01"
_TYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i8", "|u1")}
_MAX_RANK = 4

_T = TypeVar("_T")


class MessageError(Error, ValueError):
    """A message that is malformed, too large, or that its receiver cannot act on."""


@dataclass
class Message:
    """Fields that JSON can hold, and named arrays of float32, float64, int64 or uint8."""

    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)

    def get(self, name: str, kind: type[_T]) -> _T:
        """Return a field, which must be there and of this type."""
        value = self.fields.get(name)
        if kind is float and type(value) is int and abs(value) < 2**63:
            value = float(value)
        if type(value) is not kind:
            found = "missing" if value is None else f"of type {type(value).__name__}"
            raise MessageError(
                f"the field {name!r} is {found}, but must be of type {kind.__name__}"
            )
        return value

    def count(self, name: str, end: int = 2**62) -> int:
        """Return a field that must be a whole number from 0 to `end` - 1."""
        value = self.get(name, int)
        if not 0 <= value < end:
            raise MessageError(f"the field {name!r} is {value}, but must be from 0 to {end - 1}")
        return value

    def array(self, name: str, dtype: Any) -> NDArray[Any]:
        """Return an array, which must be there and of this type."""
        value = self.arrays.get(name)
        if value is None or value.dtype != dtype:
            found = "missing" if value is None else f"of {value.dtype}"
            raise MessageError(f"the array {name!r} is {found}, but must be of {np.dtype(dtype)}")
        return value


def encode(message: Message) -> tuple[int, Iterator[bytes]]:
    """Return a message's size in bytes, and its chunks. The arrays are read as those are taken."""
    contents = [[name, array.dtype.str, array.shape] for name, array in message.arrays.items()]
    table = json.dumps([message.fields, contents], separators=(",", ":")).encode()
    pieces: list[Any] = [_PREFIX.pack(_MARK, len(table)), table]
    for array in message.arrays.values():
        pieces.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        pieces.append(bytes(-array.nbytes % 8))
    return sum(map(len, pieces)), _chunks(pieces)


def _chunks(pieces: list[Any]) -> Iterator[bytes]:
    held: list[memoryview] = []
    room = CHUNK_BYTES
    for whole in pieces:
        piece = memoryview(whole)
        while len(piece) >= room:
            yield b"".join([*held, piece[:room]])
            held, piece, room = [], piece[room:], CHUNK_BYTES
        held.append(piece)
        room -= len(piece)
    if room < CHUNK_BYTES:
        yield b"".join(held)


def decode(chunks: Iterable[bytes], limit: int = DEFAULT_LIMIT) -> Message:
    """Read a whole message of at most `limit` bytes. Raises MessageError."""
    stream = _Stream(chunks)
    mark, table_bytes = _PREFIX.unpack(stream.read(_PREFIX.size).tobytes())
    if mark != _MARK:
        raise MessageError("the message does not come from Sampan, or from another version of it")
    _require_within("the message's table of contents", table_bytes, min(limit, MAX_TABLE_BYTES))
    fields, contents = _parse_table(stream.read(table_bytes).tobytes())
    sizes = [math.prod(shape) * dtype.itemsize for dtype, shape in contents.values()]
    padded = [size + -size % 8 for size in sizes]
    _require_within("the message", table_bytes + sum(padded), limit)
    body = stream.read(sum(padded))
    stream.require_end()
    arrays, start = {}, 0
    for (name, (dtype, shape)), size, room in zip(contents.items(), sizes, padded, strict=True):
        arrays[name] = body[start : start + size].view(dtype).reshape(shape)
        start += room
    return Message(fields, arrays)


def _require_within(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise MessageError(f"{what} has {size:,} bytes, but the limit is {limit:,}")


def _parse_table(text: bytes) -> tuple[dict[str, Any], dict[str, tuple[np.dtype[Any], list[int]]]]:
    try:
        fields, entries = json.loads(text)
        contents = {name: (_TYPES[dtype], shape) for name, dtype, shape in entries}
        sound = isinstance(fields, dict) and len(contents) == len(entries)
    except (ValueError, TypeError, KeyError, RecursionError):
        sound = False
    if not sound or not all(
        isinstance(name, str) and _is_shape(shape) for name, (_, shape) in contents.items()
    ):
        raise MessageError("the message's table of contents is damaged")
    return fields, contents


def _is_shape(shape: object) -> bool:
    return (
        isinstance(shape, list)
        and len(shape) <= _MAX_RANK
        and all(type(extent) is int and extent >= 0 for extent in shape)
        and math.prod(max(extent, 1) for extent in shape) < 2**56
    )


class _Stream:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = iter(chunks)
        self._rest = memoryview(b"")

    def read(self, size: int) -> NDArray[np.uint8]:
        result = np.empty(size, np.uint8)  # it takes memory only as the bytes arrive
        target, done = result.data, 0
        while done < size:
            if not self._rest:
                self._rest = memoryview(next(self._chunks, b""))
                if not self._rest:
                    raise MessageError("the message ends early")
            part, self._rest = self._rest[: size - done], self._rest[size - done :]
            target[done : done + len(part)] = part
            done += len(part)
        return result

    def require_end(self) -> None:
        if self._rest or next(self._chunks, None) is not None:
            raise MessageError("the message goes on after its last array")
