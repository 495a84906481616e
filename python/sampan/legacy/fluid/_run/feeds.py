"""Turning what a program feeds into values, and values into what it fetches."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import ArgumentTypeError, DataError
from sampan.legacy.fluid._run.host_ops import TensorArray
from sampan.legacy.fluid._run.scope import LoDTensor
from sampan.legacy.fluid._run.value import Offsets, Value, check_offsets
from sampan.legacy.fluid._types import ELEMENTS, DType, numpy_type
from sampan.legacy.fluid.framework import Block, Variable


def as_numbers(who: str, given: Any, dtype: DType, keeps_integers: bool = False) -> NDArray[Any]:
    """Return an array of the declared type. Only whole numbers become integers."""
    try:
        array = np.asarray(given)
    except ValueError as error:
        raise DataError(f"{who} is not one array of numbers: {error}") from None
    if array.dtype == dtype:
        return array
    if array.dtype.kind not in "biuf":
        odd = next((x for x in array.flat if not isinstance(x, int | float)), array.dtype)
        raise DataError(f"{who} must hold numbers, but has {odd!r:.80}")
    with np.errstate(invalid="ignore", over="ignore"):
        converted = array.astype(dtype)
    if dtype.kind != "f" and (lost := converted != array).any():
        if keeps_integers and array.dtype.kind in "iu" and array.dtype in ELEMENTS.values():
            return array
        raise DataError(f"{who} is declared as {dtype}, which cannot hold {array[lost][0]}")
    return converted


def fed_value(var: Variable, given: Any, lod: Offsets | None = None) -> Value:
    """Check one item of a feed. Its shape need not be the declared one."""
    who, lod = f"the feed {var.name!r}", lod or []
    if isinstance(given, LoDTensor):
        given, lod = given.value.array(), given.value.lod
    array = np.atleast_1d(as_numbers(who, given, numpy_type(var.dtype), keeps_integers=True))
    check_offsets(who, lod, len(array))
    is_whole = (var.persistable and not var.is_data) or (var.shape == array.shape == (1,))
    value = Value.of(array.copy() if var.persistable else array, lod, has_rows=not is_whole)
    if var.shape[:1] == array.shape[:1]:  # an op may then move or multiply along the first axis
        value.form = value.form._replace(shape=array.shape)
    return value


def fed_values(block: Block, feed: Any) -> dict[str, Value]:
    """Check a feed. What the program does not declare is left out."""
    if not isinstance(feed, Mapping):
        raise ArgumentTypeError(f"a feed is a dict by name, but got {type(feed).__name__}")
    return {name: fed_value(block.vars[name], x) for name, x in feed.items() if name in block.vars}


def _samples(value: Value) -> int:
    return len(value.lod[0]) - 1 if value.lod else value.shape[0]


def _slice(value: Value, first: int, end: int) -> Value:
    lod = []
    for level in value.lod:
        lod.append([offset - level[first] for offset in level[first : end + 1]])
        first, end = level[first], level[end]
    return Value.of(value.array()[first:end], lod, has_rows=True)


def shares_of(feed: dict[str, Value], places: int) -> list[dict[str, Value]]:
    """Cut a batch into consecutive shares. A small one leaves some places without."""
    counts = {name: _samples(value) for name, value in feed.items() if value.form.has_rows}
    if places == 1 or not counts:
        return [feed] * places
    if len(set(counts.values())) > 1:
        raise DataError(f"the feed cannot be cut into shares: its numbers of samples are {counts}")
    total = max(counts.values())
    bounds = [*range(0, max(total, 1), max(-(-total // places), 1)), total]
    return [
        {name: _slice(x, first, end) if name in counts else x for name, x in feed.items()}
        for first, end in itertools.pairwise(bounds)
    ]


def joined(pieces: Sequence[Value]) -> Value:
    """Join the results of several places along their first axis."""
    if len(pieces) == 1:
        return pieces[0]
    lod: Offsets = [[0] for _ in pieces[0].lod]
    for piece in pieces:
        for level, own in zip(lod, piece.lod, strict=True):
            level += [level[-1] + offset for offset in own[1:]]
    value = Value.of(np.concatenate([piece.array() for piece in pieces]), lod)
    value.marks_empty = pieces[0].marks_empty
    return value


def fetched(value: Value | TensorArray | None, as_array: bool) -> Any:
    """Return a copy as an array or a `LoDTensor`, and an array variable as a list of those."""
    if value is None or isinstance(value, TensorArray):
        return value and [fetched(item, as_array) for item in value.items]
    array = value.copy_of_array()
    if value.marks_empty and not len(array):
        array = np.full((1, 1), -1, array.dtype)
    return array if as_array else LoDTensor.over({"": Value.of(array, value.lod)})
