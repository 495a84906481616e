"""Arrow's nested lists as values and offsets, and back. pyarrow is imported only when needed."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base.extras import require
from sampan._errors import DataError


def _pyarrow() -> Any:
    return require("pyarrow", "tables", "An Arrow array")


def is_array(candidate: object) -> bool:
    """Tell whether this is an Arrow array, chunked or not."""
    if not type(candidate).__module__.startswith("pyarrow"):
        return False
    arrow = _pyarrow()
    return isinstance(candidate, arrow.Array | arrow.ChunkedArray)


def sample_of(item: Any, offsets: Sequence[NDArray[Any]]) -> int:
    """Return the outermost list that holds an innermost item."""
    for starts in reversed(offsets):
        item = np.searchsorted(starts, item, side="right") - 1
    return int(item)


def unpack(array: Any, owner: str) -> tuple[NDArray[Any], list[NDArray[Any]]]:
    """Return the values and the offsets of each list level, outermost first.

    Innermost lists of a fixed size become axes of the values, and so do structs of numbers.
    """
    arrow = _pyarrow()
    if isinstance(array, arrow.ChunkedArray):
        array = array.combine_chunks()
    offsets: list[NDArray[Any]] = []
    fixed: list[int] = []  # the sizes of the innermost run of fixed-size levels

    def refuse_nulls(items: Any) -> None:
        if items.null_count:
            first = np.argmax(items.is_null().to_numpy(zero_copy_only=False))
            raise DataError(
                f"{owner}: sample {sample_of(first, offsets)} has a null; fill or drop nulls first"
            )

    while True:
        refuse_nulls(array)
        if arrow.types.is_fixed_size_list(array.type):
            fixed.append(array.type.list_size)
            offsets.append(np.arange(len(array) + 1) * fixed[-1])
        elif arrow.types.is_list(array.type) or arrow.types.is_large_list(array.type):
            fixed.clear()
            starts = array.offsets.to_numpy() if len(array) else np.zeros(1, np.int64)
            offsets.append(starts.astype(np.int64) - starts[0])  # a slice starts anywhere
        else:
            break
        array = array.flatten()

    if arrow.types.is_struct(array.type) and array.type.num_fields:
        members = array.flatten()
        for member in members:
            refuse_nulls(member)
        values = np.column_stack([member.to_numpy(zero_copy_only=False) for member in members])
    else:
        values = array.to_numpy(zero_copy_only=False)
    for size in reversed(fixed):
        values = values.reshape(len(offsets.pop()) - 1, size, *values.shape[1:])
    return values, offsets


def pack(values: NDArray[Any], offsets: Sequence[NDArray[Any]]) -> Any:
    """Return large lists of the rows, whose own axes become lists of a fixed size."""
    arrow = _pyarrow()
    array = arrow.array(values.reshape(-1))
    for size in reversed(values.shape[1:]):
        array = arrow.FixedSizeListArray.from_arrays(array, size)
    for starts in reversed(offsets):
        array = arrow.LargeListArray.from_arrays(arrow.array(starts), array)
    return array
