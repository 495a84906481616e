"""What travels between a cluster's processes: JSON fields and arrays of numbers, never a pickle.

On the wire: a mark with the version, the length of a JSON table of contents, that table, and the
arrays' bytes, each padded to a multiple of 8. All is little-endian.
"""

import functools
import json
import math
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import Error
from sampan._runtime.network import REAL, value_of

CHUNK_BYTES = 1 << 20
MAX_TABLE_BYTES = 16 << 20
DEFAULT_LIMIT = 2 << 30

_PREFIX = struct.Struct("<8sQ")
_MARK = b"sampan\x00\x01"
_TYPES = {name: np.dtype(name) for name in ("<f4", "<f8", "<i8", "|u1")}
_TYPE_NAMES = {dtype: name for name, dtype in _TYPES.items()}
_MAX_RANK = 4
_JOINED_BYTES = 1 << 17  # shorter arrays are cheaper to move together than one by one
_CACHED_CONTENTS_LENGTH = 1 << 16

_T = TypeVar("_T")
_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_from_json = json.JSONDecoder().raw_decode


class MessageError(Error, ValueError):
    """A message that is malformed, too large, or that its receiver cannot act on."""


@dataclass(slots=True)
class Message:
    """Fields that JSON can hold, and named arrays of float32, float64, int64 or uint8."""

    fields: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, NDArray[Any]] = field(default_factory=dict)
    # For an array that was received into the engine's memory: that value, and the offset in bytes.
    places: dict[str, tuple[_core.Value, int]] = field(default_factory=dict)

    def get(self, name: str, kind: type[_T]) -> _T:
        """Return a field, which must be there and of this type."""
        value = self.fields.get(name)
        if type(value) is kind:
            return value
        if kind is float and type(value) is int and abs(value) < 2**63:
            return cast(_T, float(value))
        found = "missing" if value is None else f"of type {type(value).__name__}"
        raise MessageError(f"the field {name!r} is {found}, but must be of type {kind.__name__}")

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

    def value(self, name: str) -> _core.Value:
        """Return an array of reals as a flat value of the engine, which may share its memory."""
        array = self.array(name, REAL)
        if name not in self.places:
            return value_of(array.ravel())
        value, offset = self.places[name]
        return value.part(offset // REAL.itemsize, array.size)


class _Block(NamedTuple):
    """Consecutive arrays that are read into one buffer."""

    size: int
    arrays: list[tuple[str, list[int], np.dtype[Any], int]]  # with their offsets in bytes


def encode(message: Message) -> Iterator[bytes | memoryview]:
    """Yield a message's chunks, which may share the arrays' memory."""
    arrays = message.arrays
    contents = [(name, _TYPE_NAMES[array.dtype], array.shape) for name, array in arrays.items()]
    table = _to_json((message.fields, contents)).encode()
    held: list[Any] = [_PREFIX.pack(_MARK, len(table)), table]
    held_bytes = 0
    for array in map(np.ascontiguousarray, arrays.values()):
        size = array.nbytes
        if held and (size >= _JOINED_BYTES or held_bytes >= CHUNK_BYTES):
            yield b"".join(held)
            held, held_bytes = [], 0
        if size >= _JOINED_BYTES:
            yield array.data.cast("B")
        else:
            held.append(array)
            held_bytes += size
        if size % 8:
            held.append(bytes(-size % 8))
    if held:
        yield b"".join(held)


def reader(message: Message, limit: int, into_engine: bool = False) -> Iterator[memoryview]:
    """Read at most `limit` bytes into an empty message. The caller fills each buffer in turn.

    Buffers take memory only as they are filled. Raises MessageError.
    """
    yield memoryview(prefix := bytearray(_PREFIX.size))
    mark, table_bytes = _PREFIX.unpack(prefix)
    if mark != _MARK:
        raise MessageError("the message does not come from Sampan, or from another version of it")
    _require_within("the message's table of contents", table_bytes, min(limit, MAX_TABLE_BYTES))
    yield (table := np.empty(table_bytes, np.uint8).data)
    message.fields, blocks, body_bytes = _parse_table(table)
    _require_within("the message", table_bytes + body_bytes, limit)
    for size, arrays in blocks:
        value = _core.Value.uninitialised(size // REAL.itemsize) if into_engine and size else None
        buffer = np.empty(size, np.uint8) if value is None else value.view()
        yield buffer.data.cast("B")
        for name, shape, dtype, offset in arrays:
            message.arrays[name] = np.ndarray(shape, dtype, buffer, offset)
            if value is not None:
                message.places[name] = value, offset


def decode(chunks: Iterable[bytes | memoryview], limit: int = DEFAULT_LIMIT) -> Message:
    """Read a whole message of at most `limit` bytes. Raises MessageError."""
    message, chunks, rest = Message(), iter(chunks), memoryview(b"")
    for buffer in reader(message, limit):
        target = buffer
        while target:
            if not (rest := rest or memoryview(next(chunks, b""))):
                raise MessageError("the message ends early")
            count = min(len(rest), len(target))
            target[:count] = rest[:count]
            target, rest = target[count:], rest[count:]
    if rest or next(chunks, None) is not None:
        raise MessageError("the message goes on after its last array")
    return message


def _require_within(what: str, size: int, limit: int) -> None:
    if size > limit:
        raise MessageError(f"{what} has {size:,} bytes, but the limit is {limit:,}")


def _parse_table(table: memoryview) -> tuple[dict[str, Any], list[_Block], int]:
    try:
        text = str(table, "utf-8")
        fields, end = _from_json(text, 1)
        if not (isinstance(fields, dict) and text[0] + text[end : end + 1] + text[-1] == "[,]"):
            raise ValueError
        contents = text[end + 1 : -1]
        parse = _cached_blocks if len(contents) <= _CACHED_CONTENTS_LENGTH else _blocks
        return fields, *parse(contents)
    except (ValueError, TypeError, KeyError, RecursionError):
        raise MessageError("the message's table of contents is damaged") from None


def _blocks(contents: str) -> tuple[list[_Block], int]:
    """Return where the arrays lie, and their bytes in all. Each long one has a block to itself."""
    blocks: list[_Block] = []
    names, is_closed = set(), True
    for name, type_name, shape in json.loads(contents):
        if not isinstance(name, str) or name in names or not _is_shape(shape):
            raise ValueError
        names.add(name)
        dtype = _TYPES[type_name]
        size = math.prod(shape) * dtype.itemsize
        is_long = size >= _JOINED_BYTES
        offset, arrays = _Block(0, []) if is_closed or is_long else blocks.pop()
        arrays.append((name, shape, dtype, offset))
        blocks.append(_Block(offset + size + -size % 8, arrays))
        is_closed = is_long
    return blocks, sum(block.size for block in blocks)


# Every step of a job brings the same dense arrays.
_cached_blocks = functools.lru_cache(maxsize=64)(_blocks)


def _is_shape(shape: object) -> bool:
    return (
        isinstance(shape, list)
        and len(shape) <= _MAX_RANK
        and all(type(extent) is int and extent >= 0 for extent in shape)
        and math.prod(max(extent, 1) for extent in shape) < 2**56
    )
