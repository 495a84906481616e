"""Feeds a whole column at once: an array, a Ragged, a SciPy matrix or an Arrow array."""

import reprlib
from collections.abc import Iterable, Iterator, Mapping, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import ArgumentTypeError, DataError
from sampan._feed import arrow
from sampan._feed.arrow import sample_of
from sampan._feed.ragged import Ragged

_Offsets = list[NDArray[Any]]
_ARROW_ITEMS = 1024  # converted at a time


class Input(NamedTuple):
    """A data layer's type, and the converter's record of it."""

    name: str
    kind: str
    level: int
    dim: int
    slot: _core.InputSpec


def names_of(table: Any) -> list[Any] | None:
    """Return the column names of an Arrow table or a data frame, and None for anything else."""
    kind = type(table)  # a data frame's own attributes include its columns
    if not hasattr(kind, "shape"):
        return None
    held = getattr(table, "column_names" if hasattr(kind, "column_names") else "columns", None)
    return list(held) if isinstance(held, Iterable) else None


def as_columns(batch: Any, names: Iterable[str]) -> Any:
    """Return an Arrow table or a data frame as a dict of columns, and any other batch as it is.

    Iterating over one gives its columns or their names, which would be taken for samples.
    """
    if (held := names_of(batch)) is None:
        return batch
    wanted = set(names)
    return {name: arrow.unwrapped(batch[name]) if name in wanted else None for name in held}


def items_of(who: str, name: str, column: Any) -> Iterator[Any]:
    """Iterate over a list, a generator or a table's column, with Arrow's items as Python's."""
    if type(column) is list:
        return iter(column)
    if isinstance(column, str | bytes):
        raise ArgumentTypeError(
            f"{who}: {name} is the single {type(column).__name__} {reprlib.repr(column)}, but must "
            "be a list; put it in brackets"
        )
    if arrow.is_array(column):
        parts = (column.slice(i, _ARROW_ITEMS) for i in range(0, len(column), _ARROW_ITEMS))
        return (item for part in parts for item in part.to_pylist())
    is_no_column = isinstance(column, Mapping | Set) or hasattr(column, "columns")
    if is_no_column or not isinstance(column, Iterable) or getattr(column, "ndim", 1) == 0:
        raise ArgumentTypeError(
            f"{who}: {name} is a {type(column).__name__}, but must be a list or one column"
        )
    return iter(column)


def add_column(batch: _core.Batch, layer: Input, column: Any) -> int:
    """Add a data layer's column to a batch, and return its number of samples."""
    if hasattr(column, "tocsr"):
        return _add_matrix(batch, layer, column)
    offsets: _Offsets = []
    if isinstance(column, Ragged):
        values, offsets = column.values, list(column.offsets)
    elif arrow.is_array(column):
        values, offsets = arrow.unpack(column, f"data layer {layer.name!r}")
    elif hasattr(column, "__array__") and np.ndim(column) > 0:
        values = np.asarray(column)
        _refuse_masked(layer, column)
    elif isinstance(column, Iterable) and not isinstance(
        column, str | bytes | Mapping | np.ndarray
    ):
        return batch.add_cells(layer.slot, list(column))
    else:
        raise DataError(
            f"data layer {layer.name!r}: the column is {reprlib.repr(column)}, but must be an "
            "array, a Ragged, a SciPy matrix, an Arrow array or a list"
        )
    if values.dtype.kind not in "biuf":
        if not offsets:  # an array of lists, for one
            return batch.add_cells(layer.slot, list(values))
        if values.size:
            layer.slot.refuse(sample_of(0, offsets), f"has items of type {values.dtype}")
        values = np.empty(values.shape)
    return _add_nested(batch, layer, _native(values), offsets)


def _refuse_masked(layer: Input, column: Any) -> None:
    if type(column) is not np.ndarray and np.ma.is_masked(column):
        sample = int(np.argwhere(np.ma.getmaskarray(column))[0, 0])
        layer.slot.refuse(sample, "has a masked value")


def _native(values: NDArray[Any]) -> NDArray[Any]:
    """Return numbers in a type that the converter reads."""
    if values.dtype.kind == "f" and values.dtype.itemsize not in (4, 8):
        return values.astype(np.float64)
    return values.astype(values.dtype.newbyteorder("="), copy=False)


def _add_nested(batch: _core.Batch, layer: Input, values: NDArray[Any], offsets: _Offsets) -> int:
    """Add values whose offsets may stand for axes of the layer's type, or the reverse."""
    levels = layer.level + layer.kind.startswith("sparse")
    while len(offsets) < levels and values.ndim > 1:
        rows, length = values.shape[:2]
        offsets.append(np.arange(rows + 1) * length)
        values = values.reshape(rows * length, *values.shape[2:])
    while len(offsets) > levels:
        values = _stack_innermost(layer, values, offsets)
    if len(offsets) < levels:
        if len(values):
            layer.slot.refuse(sample_of(0, offsets), f"has {values[0]} where a list is needed")
        offsets += [np.zeros(1, np.int64)] * (levels - len(offsets))
    if layer.kind != "sparse_float":
        return batch.add_column(layer.slot, offsets, values, ())
    if len(values) and values.shape[1:] != (2,):
        found = reprlib.repr(values[0].tolist())
        layer.slot.refuse(sample_of(0, offsets), f"has {found} where a pair is needed")
    pairs = values.reshape(-1, 2)
    return batch.add_column(layer.slot, offsets, pairs[:, 0], pairs[:, 1])


def _stack_innermost(layer: Input, values: NDArray[Any], offsets: _Offsets) -> NDArray[Any]:
    """Turn the last level of `offsets`, whose lists must be of one length, into an axis."""
    lengths = np.diff(offsets.pop())
    usual = {"dense": layer.dim, "sparse_float": 2}.get(layer.kind, 1)
    length = usual if len(lengths) == 0 or usual in lengths else int(lengths[0])
    odd = np.flatnonzero(lengths != length)
    if len(odd):
        problem = f"has a list of length {lengths[odd[0]]} among lists of length {length}"
        layer.slot.refuse(sample_of(odd[0], offsets), problem)
    return values.reshape(len(lengths), length, *values.shape[1:])


def _add_matrix(batch: _core.Batch, layer: Input, matrix: Any) -> int:
    if layer.level > 0 or layer.kind == "index" or matrix.shape[1:] != (layer.dim,):
        raise DataError(
            f"data layer {layer.name!r}: the column is a sparse matrix of shape {matrix.shape}, "
            "which feeds only a vector type that is no sequence and has the matrix's width; the "
            f"layer is {layer.kind}, of level {layer.level} and size {layer.dim}"
        )
    if matrix.dtype.kind not in "biuf":
        raise DataError(f"data layer {layer.name!r}: the matrix holds {matrix.dtype}, not reals")
    if layer.kind == "dense":
        return _add_nested(batch, layer, _native(matrix.toarray()), [])
    matrix = matrix.tocsr()
    entries = matrix.indptr[-1]  # SciPy allows spare room behind them
    weights = _native(matrix.data[:entries])
    if layer.kind == "sparse_binary":
        odd = np.flatnonzero(weights != 1)
        if len(odd):
            problem = f"stores the value {weights[odd[0]]}, not 1, in its row of the matrix"
            layer.slot.refuse(sample_of(odd[0], [matrix.indptr]), problem)
    return batch.add_column(layer.slot, [matrix.indptr], matrix.indices[:entries], weights)
