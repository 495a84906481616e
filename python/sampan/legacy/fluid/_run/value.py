"""The value of a variable, in the engine's memory or in NumPy's."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import DataError
from sampan.legacy.fluid._lowering.builder import Form
from sampan.legacy.fluid._types import Shape

Offsets = list[list[int]]  # by level, outermost first


class Value:
    """An array with offsets, which does not change.

    Attributes:
        marks_empty: See `Symbol`.
        new_rows: If set, it is `reals` with the rows of a row set replaced by these.
    """

    __slots__ = ("_array", "_reals", "form", "lod", "marks_empty", "new_rows", "shape")

    def __init__(
        self, items: NDArray[Any] | _core.Value, shape: Shape, form: Form, lod: Offsets
    ) -> None:
        self.shape, self.form, self.lod = shape, form, lod
        self._array = items if isinstance(items, np.ndarray) else None
        self._reals = items if isinstance(items, _core.Value) else None
        self.marks_empty = False
        self.new_rows: tuple[_core.Value, _core.Value] | None = None

    @classmethod
    def of(cls, array: NDArray[Any], lod: Offsets | None = None, has_rows: bool = False) -> "Value":
        """Take over an array, which has rows if it has offsets."""
        array, lod = array if array.ndim else array.reshape(1), lod or []
        has_rows = has_rows or bool(lod)
        shape = (-1, *array.shape[1:]) if has_rows else array.shape
        return cls(array, array.shape, Form(shape, array.dtype, has_rows, len(lod)), lod)

    def like(self, reals: _core.Value) -> "Value":
        """Return other numbers in the same shape."""
        return Value(reals, self.shape, self.form._replace(is_row_set=reals.is_row_set), self.lod)

    def array(self) -> NDArray[Any]:
        """Return the elements, which the caller must not change."""
        if (array := self._array) is not None:
            return array
        items: NDArray[Any] = _core.on_host(self.reals()).items()
        return items.reshape(self.shape).astype(self.form.dtype, copy=False)

    def copy_of_array(self) -> NDArray[Any]:
        """Return the elements in an array of the caller's own."""
        array = self.array()
        return array.copy() if array is self._array else array

    def item(self) -> Any:
        """Return the one element of a counter or a condition."""
        if math.prod(self.shape) != 1:
            raise DataError(f"a counter or a condition has one element, not the shape {self.shape}")
        return self.array().item()

    def reals(self) -> _core.Value:
        """Return the elements as the engine's numbers."""
        if self._reals is None:
            self._reals = _core.copy_of_array(_native(self.array()), False)
            if self.form.dtype == np.float32 and not self.form.has_rows:
                self._array = None  # a parameter is held once
        if self.new_rows:
            own = self._reals.part(0, math.prod(self.shape))
            _core.write_rows([(own, *self.new_rows)])
            self._reals, self.new_rows = own, None
        return self._reals

    def batch_rows(self) -> _core.Value:
        """Return it as the data of a network."""
        holds_ids = self.form.dtype.kind in "iu"
        items = _core.copy_of_array(self.array(), True) if holds_ids else self.reals()
        return _core.as_batch_rows(items, self.shape[0], math.prod(self.shape[1:]), self.lod)

    def with_new_rows(self, row_set: _core.Value, rows: _core.Value) -> "Value":
        """Return a table with some rows replaced, which is not copied unless it is read."""
        table = self.like(self.reals())
        table.new_rows = row_set, rows
        return table

    @staticmethod
    def write_new_rows(tables: Sequence["Value"]) -> None:
        """Write the replaced rows in place, at the cost of the values that they came from."""
        writes = [(x._reals, *x.new_rows) for x in tables if x._reals and x.new_rows]
        if writes:
            _core.write_rows(writes)
            for table in tables:
                table.new_rows = None


def _native(array: NDArray[Any]) -> NDArray[Any]:
    return array.astype(np.float32) if array.dtype in (np.float16, np.bool_) else array


def check_offsets(who: str, lod: Offsets, rows: int) -> None:
    """Refuse offsets that do not cut these rows into sequences."""
    if len(lod) > 2:
        raise DataError(f"{who} has {len(lod)} levels of offsets, but Sampan takes at most 2")
    end = rows
    for level in reversed(lod):
        if not level or level[0] != 0 or level[-1] != end or sorted(level) != level:
            raise DataError(
                f"{who} has the offsets {level!r:.200}, but they must rise from 0 to {end}, the "
                "number of items that they cut into sequences"
            )
        end = len(level) - 1
