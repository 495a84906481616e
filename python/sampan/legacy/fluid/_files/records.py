"""The record of one tensor. Damage raises ValueError, before any memory is taken for it."""

import math
import struct
from typing import IO

import numpy as np

from sampan.legacy.fluid._files.messages import Message, encoded
from sampan.legacy.fluid._run.value import Value, check_offsets
from sampan.legacy.fluid._types import ELEMENTS, DType, Shape, element_type, numpy_type
from sampan.legacy.fluid.framework import Variable

_MOST_AXES = 9
_LONGEST_DESCRIPTION = 1024


def encode_description(dtype: DType, shape: Shape) -> bytes:
    """Return a TensorDesc."""
    return encoded((1, int(element_type(dtype))), (2, shape))


def decode_description(message: Message) -> tuple[DType, Shape]:
    """Return the type and the shape in a TensorDesc."""
    number, shape = message.integer(1), tuple(message.integers(2))
    if number not in ELEMENTS:
        raise ValueError(f"a tensor has the unknown type {number}")
    if len(shape) > _MOST_AXES:
        raise ValueError(f"a tensor has {len(shape)} axes; the limit is {_MOST_AXES}")
    return ELEMENTS[number], shape


def write(stream: IO[bytes], value: Value) -> None:
    """Write a record."""
    array = value.array()
    stream.write(struct.pack("<IQ", 0, len(value.lod)))
    for level in value.lod:
        stream.write(struct.pack(f"<Q{len(level)}Q", 8 * len(level), *level))
    description = encode_description(array.dtype, array.shape)
    stream.write(struct.pack("<Ii", 0, len(description)) + description)
    stream.write(
        np.ascontiguousarray(array, array.dtype.newbyteorder("<")).ravel().view(np.uint8).data
    )


def read(stream: IO[bytes], end: int, var: Variable) -> Value:
    """Read a variable's record from a file of `end` bytes."""

    def take(size: int) -> bytes:
        if not 0 <= size <= end - stream.tell() or len(found := stream.read(size)) < size:
            raise ValueError(f"it ends before the record of {var.name!r} does")
        return found

    version, levels = struct.unpack("<IQ", take(12))
    if version != 0 or levels > 2:
        raise ValueError(f"the record of {var.name!r} does not begin as that of a Fluid tensor")
    packed = [take(*struct.unpack("<Q", take(8))) for _ in range(levels)]
    version, size = struct.unpack("<Ii", take(8))
    if version != 0 or size > _LONGEST_DESCRIPTION:
        raise ValueError(f"the record of {var.name!r} has no description of its tensor")
    dtype, shape = decode_description(Message(take(size)))
    fits = not var.shape or (
        len(shape) == len(var.shape)
        and all(n in (m, -1) for n, m in zip(var.shape, shape, strict=True))
    )
    if not fits or min(shape, default=-1) < 0 or dtype != numpy_type(var.dtype):
        raise ValueError(
            f"it holds {dtype} of the shape {shape} for {var.name!r}, but the program has "
            f"{numpy_type(var.dtype)} of {var.shape}"
        )
    lod = [np.frombuffer(level, "<i8").tolist() for level in packed]
    check_offsets(repr(var.name), lod, shape[0])
    items = np.frombuffer(take(math.prod(shape) * dtype.itemsize), dtype.newbyteorder("<"))
    return Value.of(items.astype(dtype, copy=False).reshape(shape), lod)
