"""Turning lists of samples into feeds."""

import contextlib
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._errors import DataError, ModelTypeError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._run.feeds import as_numbers
from sampan.legacy.fluid._run.scope import LoDTensor, offsets_of
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import DType, numpy_type
from sampan.legacy.fluid.framework import Program, Variable, default_main_program

__all__ = ["DataFeeder"]


class DataFeeder:
    """Knows the variables, given as such or by name, in the order of a sample's items."""

    def __init__(
        self, feed_list: Iterable[Variable | str], place: Any = None, program: Program | None = None
    ) -> None:
        block = (program or default_main_program()).global_block()
        self._variables = [block.var(x) if isinstance(x, str) else x for x in feed_list]
        for var in self._variables:
            if not isinstance(var, Variable):
                raise ModelTypeError(f"DataFeeder takes variables or names, but got {var!r:.80}")
        self.feed_names = [var.name for var in self._variables]

    def feed(self, iterable: Iterable[Sequence[Any]]) -> dict[str, LoDTensor]:
        """Return a tensor for each variable, with its levels flattened and its declared shape."""
        samples = list(iterable)
        for number, sample in enumerate(samples):
            if not hasattr(sample, "__len__") or len(sample) != len(self._variables):
                raise DataError(
                    f"DataFeeder: sample {number} is {sample!r:.80}, but must have an item for "
                    f"each of {self.feed_names}"
                )
        columns = [[sample[i] for sample in samples] for i in range(len(self._variables))]
        return {var.name: _tensor(var, x) for var, x in zip(self._variables, columns, strict=True)}


def _numbers(who: str, items: list[Any], dtype: DType) -> NDArray[Any]:
    """Readers may give the fields of a line as they are, which the original converted."""
    given: Any = items
    with contextlib.suppress(ValueError, OverflowError):  # `as_numbers` says what is wrong
        given = np.asarray(items)
        if given.dtype.kind in "SU" and dtype.kind != "b":
            given = given.astype(dtype)
    return as_numbers(who, given, dtype)


def _tensor(var: Variable, items: list[Any]) -> LoDTensor:
    who, lengths = f"the data for {var.name!r}", []
    try:
        for _ in range(var.lod_level):
            lengths.append(list(map(len, items)))
            items = [item for sequence in items for item in sequence]
    except TypeError:
        raise DataError(
            f"{who} must be sequences, since its lod_level is {var.lod_level}"
        ) from None
    array, row = _numbers(who, items, numpy_type(var.dtype)), var.shape[1:]
    if not lengths and array.ndim > len(var.shape) > 1 and array.shape[-len(row) :] == row:
        array = array.reshape(-1, *row)  # each sample is several rows
    # Samples that have the declared number of axes keep their own sizes, as images of any width do.
    if array.ndim != len(var.shape) and var.shape.count(-1) <= 1:
        is_flat = var.shape == (-1,) and not lengths
        known = math.prod(size for size in row if size > 0) * len(items)
        if not is_flat and (array.size != known if -1 not in row else array.size % max(known, 1)):
            raise DataError(f"{who} has items of the shape {array.shape[1:]}, but must fit {row}")
        array = array.reshape(-1) if is_flat else array.reshape(len(items), *row)
    return LoDTensor.over({"": Value.of(array, offsets_of(lengths))})


__getattr__ = missing_names(__name__)
