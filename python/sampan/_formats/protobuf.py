"""Protobuf's wire format, for the few messages of classic files. Damage raises ValueError."""

import struct
from collections.abc import Iterator
from typing import Any

VARINT, DOUBLE, BYTES, FLOAT = 0, 1, 2, 5  # the wire types
_SHORT_BYTES = 5  # the most of a key or a length


def _encode_varint(number: int) -> bytes:
    number %= 2**64
    groups = bytearray()
    while number >= 0x80:
        groups.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*groups, number])


def encode_field(number: int, value: float | str | bytes, real: int = DOUBLE) -> bytes:
    """Return one field. `real` is the wire type of a float."""
    if isinstance(value, str):
        value = value.encode()
    if isinstance(value, bytes):
        wire, payload = BYTES, _encode_varint(len(value)) + value
    elif isinstance(value, int):
        wire, payload = VARINT, _encode_varint(value)
    else:
        wire, payload = real, struct.pack("<d" if real == DOUBLE else "<f", value)
    return _encode_varint(number << 3 | wire) + payload


def _decode_varint(data: bytes, position: int, most: int = 10) -> tuple[int, int]:
    number = 0
    for count, group in enumerate(data[position : position + most]):
        number |= (group & 0x7F) << (7 * count)
        if group < 0x80:
            return number % 2**64, position + count + 1
    raise ValueError("a number does not end")


def decode_fields(message: bytes) -> Iterator[tuple[int, int, Any]]:
    """Yield each field's number, wire type and payload: an integer, or else bytes."""
    position = 0
    while position < len(message):
        key, position = _decode_varint(message, position, _SHORT_BYTES)
        number, wire = key >> 3, key & 7
        if not 0 < number < 2**29:  # or a stretch of zeros would pass for fields
            raise ValueError(f"a field has the number {number}")
        if wire == VARINT:
            value, position = _decode_varint(message, position)
            yield number, wire, value
            continue
        if wire == BYTES:
            length, position = _decode_varint(message, position, _SHORT_BYTES)
        elif wire in (DOUBLE, FLOAT):
            length = 8 if wire == DOUBLE else 4
        else:
            raise ValueError(f"field {number} has the unknown wire type {wire}")
        if position + length > len(message):
            raise ValueError(f"field {number} runs past the end")
        yield number, wire, message[position : position + length]
        position += length


def decode_varints(packed: bytes) -> Iterator[int]:
    """Yield the integers of a packed field."""
    position = 0
    while position < len(packed):
        number, position = _decode_varint(packed, position)
        yield number


def signed(number: int) -> int:
    """Return the int32 or int64 that a decoded integer stands for."""
    return number - 2**64 if number >= 2**63 else number
