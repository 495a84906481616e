"""Arrow's nested lists as values and offsets, and back. pyarrow is imported only when needed."""

import contextlib
import importlib.util
import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base.extras import require
from sampan._errors import DataError

_LISTS = (list, tuple, set, frozenset)


def _pyarrow() -> Any:
    return require("pyarrow", "tables", "An Arrow array")


def is_array(candidate: object) -> bool:
    """Tell whether this is an Arrow array, chunked or not."""
    if not type(candidate).__module__.startswith("pyarrow"):
        return False
    arrow = _pyarrow()
    return isinstance(candidate, arrow.Array | arrow.ChunkedArray)


def unwrapped(column: Any) -> Any:
    """Return a data frame's column of lists as the Arrow array that it holds, if it holds one.

    NumPy would make an object of each list.
    """
    kind = str(getattr(column, "dtype", "")).lower()
    if not kind.startswith(("list", "large_list")) or importlib.util.find_spec("pyarrow") is None:
        return column
    return column.to_arrow() if hasattr(type(column), "to_arrow") else _pyarrow().array(column)


def whole(array: Any) -> Any:
    """Return an array in one chunk, with its values in place of a dictionary's positions."""
    arrow = _pyarrow()
    if isinstance(array, arrow.ChunkedArray):
        array = array.combine_chunks()
    if arrow.types.is_dictionary(array.type):
        return whole(array.dictionary).take(array.indices)
    return array.cast(arrow.large_string()) if str(array.type) == "string_view" else array


def is_text(array: Any) -> bool:
    """Tell whether an array holds strings."""
    return str(array.type) in ("string", "large_string")


def bytes_of(strings: Any) -> tuple[bytes, NDArray[Any]]:
    """Return the UTF-8 of an array's strings, end to end, and their offsets."""
    if not len(strings):
        return b"", np.zeros(1, np.int64)
    strings = strings.fill_null("") if strings.null_count else strings
    _, offsets, data = strings.buffers()
    size = 8 if _pyarrow().types.is_large_string(strings.type) else 4
    starts = np.frombuffer(offsets, f"i{size}", len(strings) + 1, size * strings.offset).astype(int)
    return bytes(memoryview(data or b"")[starts[0] : starts[-1]]), starts - starts[0]


def from_cells(cells: Any) -> Any:
    """Return Python's values as an array. If they differ in type, it has their texts."""
    arrow = _pyarrow()
    with contextlib.suppress(arrow.ArrowException, OverflowError, TypeError, UnicodeError):
        array = arrow.array(cells, from_pandas=True)
        # Beside numbers, truth values would become numbers too, and beside dates, numbers dates.
        if str(array.type) in ("string", "int64") or len(set(map(type, cells))) < 2:
            return array
        kinds = {type(cell) for cell in cells if not _is_gap(cell)}
        if len(kinds) < 2 or kinds == {int, float}:
            return array
    cells = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in cells]
    if not any(isinstance(cell, _LISTS) for cell in cells):
        return _texts(cells)
    lists = [cell if isinstance(cell, _LISTS) else [cell] * (not _is_gap(cell)) for cell in cells]
    offsets = np.cumsum([0, *map(len, lists)])
    return arrow.ListArray.from_arrays(offsets, _texts([item for row in lists for item in row]))


def float_texts(floats: Any) -> Any:
    """Return strings, in which a whole number has no point and NaN is null."""
    compute = require("pyarrow.compute", "tables", "An Arrow array")
    values = floats.cast("float64").to_numpy(zero_copy_only=False)
    is_whole = (np.abs(values) < 2**63) & (values == np.round(values))
    integers = _pyarrow().array(np.where(is_whole, values, 0).astype(np.int64)).cast("string")
    strings = compute.if_else(is_whole, integers, floats.cast("string"))
    return compute.if_else(np.isnan(values), None, strings)


def _texts(cells: list[Any]) -> Any:
    """Spell each cell as a column of its own type would, so that its neighbours do not matter."""
    arrow = _pyarrow()
    floats = arrow.array([cell for cell in cells if isinstance(cell, float)], arrow.float64())
    spelt = iter(float_texts(floats).to_pylist())
    texts = [next(spelt) if isinstance(cell, float) else _text(cell) for cell in cells]
    return arrow.array(texts, arrow.string())


def _is_gap(cell: Any) -> bool:
    is_nan = isinstance(cell, float) and cell != cell
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")


def _text(cell: Any) -> str | None:
    if isinstance(cell, (dict, *_LISTS)):
        raise DataError(f"{reprlib.repr(cell)} is among cells that are texts or numbers")
    if isinstance(cell, bytes):
        return cell.decode(errors="replace")
    return None if _is_gap(cell) else str(cell).encode(errors="replace").decode()


def distinct(array: Any) -> tuple[list[Any], NDArray[Any]]:
    """Return the distinct values, None among them, and the position of each item's value."""
    encoded = whole(array).dictionary_encode(null_encoding="encode")
    return encoded.dictionary.to_pylist(), encoded.indices.to_numpy()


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
