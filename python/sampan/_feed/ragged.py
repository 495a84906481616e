"""Sequences of any lengths, packed into one array."""

import itertools
import operator
import reprlib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan._errors import ArgumentTypeError, DataError
from sampan._feed import arrow

_Starts = NDArray[np.int64]
_LISTS = (list, tuple, range)


class Ragged:
    """Sequences, or sequences of sequences, without padding.

    Args:
        values: The rows of all sequences, end to end. An array is kept, not copied.
        offsets: One or two arrays, outermost first. Each starts at 0 and gives the boundaries of
            its lists in the next level: sequence `i` is `values[offsets[-1][i]:offsets[-1][i+1]]`.
    """

    __module__ = "sampan"
    __slots__ = ("_offsets", "_values")

    def __init__(self, values: ArrayLike, offsets: Sequence[ArrayLike]) -> None:
        self._values = _array(values, "values")
        if self._values.ndim == 0:
            raise DataError(f"Ragged: values is {values!r}, but must be an array of rows")
        if not isinstance(offsets, list | tuple) or len(offsets) not in (1, 2):
            raise ArgumentTypeError(
                f"Ragged: offsets is {reprlib.repr(offsets)}, but must be a tuple of one or two "
                "arrays, such as ([0, 2, 5],)"
            )
        levels: list[_Starts] = []
        for starts in reversed(offsets):
            levels.insert(0, _checked(starts, len(levels[0]) - 1 if levels else len(self._values)))
        self._offsets = tuple(levels)

    @classmethod
    def _unchecked(cls, values: NDArray[Any], offsets: tuple[_Starts, ...]) -> "Ragged":
        """Wrap the engine's own arrays, which need no checks and no copies."""
        result = cls.__new__(cls)
        result._values, result._offsets = values, offsets
        for starts in offsets:
            starts.flags.writeable = False
        return result

    @property
    def values(self) -> NDArray[Any]:
        """The rows of all sequences, end to end."""
        return self._values

    @property
    def offsets(self) -> tuple[_Starts, ...]:
        """The boundaries of each level, outermost first; read-only."""
        return self._offsets

    @property
    def lengths(self) -> _Starts:
        """The length of each outermost list."""
        return np.diff(self._offsets[0])

    @classmethod
    def from_lists(cls, x: Iterable[Any]) -> "Ragged":
        """Pack a list of sequences.

        A sequence holds numbers, rows or sequences. Its items are rows if they are all arrays or
        lists of one length that hold reals; lists of integers are sequences.
        """
        sequences = list(x)
        starts = [_starts_of(sequences)]
        if sequences and all(isinstance(item, np.ndarray) for item in sequences):
            return cls(_concatenate(sequences), starts)
        items = list(itertools.chain.from_iterable(sequences))
        if not any(map(_is_list, items)):
            return cls(_rows(items), starts)
        inner = _starts_of(items)
        values = _rows(list(itertools.chain.from_iterable(items)))
        lengths = np.diff(inner)
        if values.dtype.kind == "f" and values.ndim == 1 and np.all(lengths == lengths[0]):
            return cls(values.reshape(len(items), -1), starts)
        return cls(values, [*starts, inner])

    def to_lists(self) -> list[Any]:
        """Return nested Python lists."""
        items: list[Any] = self._values.tolist()
        for starts in reversed(self._offsets):
            items = [items[begin:end] for begin, end in itertools.pairwise(starts.tolist())]
        return items

    @classmethod
    def from_arrow(cls, array: Any) -> "Ragged":
        """Wrap an Arrow array of lists, or of lists of lists. Fixed-size lists within are rows."""
        if not arrow.is_array(array):
            raise ArgumentTypeError(
                f"Ragged.from_arrow got a {type(array).__name__}, but needs a pyarrow array"
            )
        values, offsets = arrow.unpack(array, "Ragged.from_arrow")
        if not offsets and values.ndim > 1:
            rows, length = values.shape[:2]
            offsets = [np.arange(rows + 1) * length]
            values = values.reshape(rows * length, *values.shape[2:])
        if len(offsets) not in (1, 2):
            raise DataError(
                f"Ragged.from_arrow: the type {array.type} has {len(offsets)} levels of lists, but "
                "must have one or two"
            )
        return cls(values, offsets)

    def to_arrow(self) -> Any:
        """Return a `pyarrow.LargeListArray`; rows become fixed-size lists."""
        return arrow.pack(self._values, self._offsets)

    def __len__(self) -> int:
        return len(self._offsets[0]) - 1

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Any:
        """An integer gives one sample; a slice, positions or a mask give a Ragged of samples."""
        if isinstance(key, slice):
            chosen = range(len(self))[key]
            if chosen.step == 1:
                return Ragged(*self._span(chosen.start, chosen.start + len(chosen)))
            return self._take(np.arange(chosen.start, chosen.stop, chosen.step))
        if isinstance(key, list | np.ndarray) and np.ndim(key) == 1:
            return self._take(key if len(key) else np.zeros(0, np.int64))
        index = operator.index(key)
        if not -len(self) <= index < len(self):
            raise IndexError(f"index {index} is out of range for a Ragged of {len(self)} samples")
        index %= len(self)
        values, offsets = self._span(index, index + 1)
        return values if len(offsets) == 1 else Ragged(values, offsets[1:])

    def __reduce__(self) -> tuple[Any, ...]:
        return Ragged, (self._values, self._offsets)

    def __repr__(self) -> str:
        return f"Ragged(values={self._values!r}, offsets={self._offsets!r})"

    def _span(self, begin: int, end: int) -> tuple[NDArray[Any], list[_Starts]]:
        offsets = []
        for starts in self._offsets:
            offsets.append(starts[begin : end + 1] - starts[begin])
            begin, end = int(starts[begin]), int(starts[end])
        return self._values[begin:end], offsets

    def _take(self, chosen: Any) -> "Ragged":
        offsets = []
        for starts in self._offsets:
            begins = starts[:-1][chosen]
            lengths = starts[1:][chosen] - begins
            packed = np.concatenate([[0], np.cumsum(lengths)])
            offsets.append(packed)
            chosen = np.repeat(begins - packed[:-1], lengths) + np.arange(packed[-1])
        return Ragged(self._values[chosen], offsets)


def _array(items: Any, what: str) -> NDArray[Any]:
    try:
        return np.asarray(items)
    except ValueError as error:
        raise DataError(f"Ragged: the {what} {reprlib.repr(items)} differ in shape") from error


def _checked(offsets: ArrayLike, total: int) -> _Starts:
    given = _array(offsets, "offsets")
    if given.ndim == 1 and len(given) and given.dtype.kind in "iu":
        starts = given.astype(np.int64)
        if starts[0] == 0 and starts[-1] == total and np.all(starts[1:] >= starts[:-1]):
            starts.flags.writeable = False
            return starts
    raise DataError(
        f"Ragged: the offsets {reprlib.repr(offsets)} must be an array of integers that start at "
        f"0, never fall and end at {total}"
    )


def _is_list(item: object) -> bool:
    return isinstance(item, _LISTS) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _starts_of(lists: list[Any]) -> _Starts:
    for item in lists:
        if not _is_list(item):
            raise DataError(f"Ragged.from_lists: found {reprlib.repr(item)} where a list is needed")
    return np.cumsum([0, *map(len, lists)], dtype=np.int64)


def _rows(items: list[Any]) -> NDArray[Any]:
    return _array(items, "rows") if items else np.zeros(0, np.int64)


def _concatenate(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    filled = [array for array in arrays if len(array)] or arrays[:1]  # np.array([]) is float
    shapes = {array.shape[1:] for array in filled}
    if len(shapes) > 1:
        raise DataError(f"Ragged.from_lists: rows must have one shape, but have {sorted(shapes)}")
    return np.concatenate(filled)
