"""The classic `Vector` and `IVector`, and the errors of the classes like them."""

# ruff: noqa: N802, N803

import numbers
import reprlib
from collections.abc import Iterator
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan._base.checks import check_type
from sampan._errors import ArgumentTypeError, ArgumentValueError, Error
from sampan._runtime.network import REAL

_Self = TypeVar("_Self", bound="_Numbers")


class RangeError(ArgumentValueError, IndexError):
    """An index or a size that does not fit."""


class UnsupportError(Error, RuntimeError):
    """An operation that this object cannot do."""


def index_within(who: str, what: str, index: Any, count: int) -> int:
    """Return `index` if it is one of `count` things called `what`."""
    if not (isinstance(index, numbers.Integral) and 0 <= int(index) < count):
        raise RangeError(f"{who}: there is no {what} {index!r}; the {count} {what}s count from 0")
    return int(index)


def size_of(who: str, size: Any, least: int = 0) -> int:
    """Return `size` if it is an integer, `least` or more."""
    if not (isinstance(size, numbers.Integral) and int(size) >= least):
        raise RangeError(f"{who}: the size is {size!r}, but must be an integer, {least} or more")
    return int(size)


def _numbers(who: str, data: ArrayLike, rank: int) -> NDArray[Any]:
    try:
        array = np.asarray(list(data) if isinstance(data, Iterator) else data)
    except ValueError:  # rows of unequal lengths
        array = np.asarray(None)
    if array.dtype.kind not in "biuf" or array.ndim != rank:
        found = (
            f"an array of {data.dtype} of shape {data.shape}"
            if isinstance(data, np.ndarray)
            else reprlib.repr(data)
        )
        raise ArgumentTypeError(f"{who}: got {found}, but needs numbers in {rank} dimension(s)")
    return array


def reals_of(who: str, data: ArrayLike, rank: int = 1) -> NDArray[Any]:
    """Return numbers as the engine's reals; `data` itself if it is such an array."""
    return np.ascontiguousarray(_numbers(who, data, rank), REAL)


def integers_of(who: str, data: ArrayLike) -> NDArray[Any]:
    """Return whole numbers as int32, or int64 if need be; `data` itself if it is such an array."""
    array = _numbers(who, data, 1)
    for width in (np.int32, np.int64):
        with np.errstate(invalid="ignore"):
            converted = np.ascontiguousarray(array, width)
        if np.array_equal(converted, array):
            return converted
    raise ArgumentValueError(f"{who}: got {array[converted != array][0]}, but needs integers")


def owned(who: str, converted: NDArray[Any], given: Any, copy: bool) -> NDArray[Any]:
    """Return a copy of the converted form of `given`, or else make sure that it is no copy."""
    shared = isinstance(given, np.ndarray) and np.may_share_memory(converted, given)
    if copy:
        return converted.copy() if shared else converted
    if converted.size and not shared:
        raise UnsupportError(f"{who}: copy=False needs a contiguous array of {converted.dtype}")
    return converted


class _Numbers:
    """A row of numbers in host memory, whatever `useGpu` says."""

    def __init__(self, items: NDArray[Any]) -> None:
        self._items = items

    @classmethod
    def _convert(cls, data: ArrayLike) -> NDArray[Any]:
        raise NotImplementedError

    def _read(self) -> NDArray[Any]:
        """Return the numbers, only to be read, and at once."""
        return self._items

    def _write(self, items: NDArray[Any]) -> None:
        if not np.can_cast(items.dtype, self._items.dtype):
            self._items = self._items.astype(items.dtype)
        self._items[:] = items

    @classmethod
    def create(cls: type[_Self], data: ArrayLike, useGpu: bool = False) -> _Self:
        """Return a vector with a copy of a list's numbers."""
        return cls.createVectorFromNumpy(data)

    @classmethod
    def createZero(cls: type[_Self], sz: int, useGpu: bool = False) -> _Self:
        """Return a vector of zeros."""
        return cls(cls._convert(np.zeros(size_of(cls.__name__, sz), np.int32)))

    @classmethod
    def createVectorFromNumpy(
        cls: type[_Self], data: ArrayLike, copy: bool = True, useGpu: bool = False
    ) -> _Self:
        """Return a vector with a copy of an array, or else one that shares its memory."""
        return cls(owned(cls.__name__, cls._convert(data), data, copy))

    createCpuVectorFromNumpy = createGpuVectorFromNumpy = createVectorFromNumpy  # noqa: N815

    def __len__(self) -> int:
        return len(self._read())

    def __iter__(self) -> Iterator[Any]:
        return iter(self.getData())

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._read()}>"

    def get(self, idx: int) -> Any:
        """Return one number."""
        return self._read()[self._index(idx)].item()

    def set(self, idx: int, val: float) -> None:
        """Change one number."""
        index, item = self._index(idx), self._convert([val])
        if not np.can_cast(item.dtype, self._read().dtype):
            self._write(self._read().astype(item.dtype))
        self.toNumpyArrayInplace()[index] = item[0]

    __getitem__, __setitem__, getSize = get, set, __len__  # noqa: N815

    def getData(self) -> list[Any]:
        """Return the numbers as a list."""
        data: list[Any] = self._read().tolist()
        return data

    def isGpu(self) -> bool:
        """Return False: the engine moves data to its device by itself."""
        return False

    def copyToNumpyArray(self) -> NDArray[Any]:
        """Return a copy of the numbers."""
        return self._read().copy()

    def toNumpyArrayInplace(self) -> NDArray[Any]:
        """Return an array that shares the vector's memory."""
        return self._items

    def copyFromNumpyArray(self, data: ArrayLike) -> None:
        """Take a copy of an array's numbers. The vector takes the array's length."""
        items = self._convert(data)
        if len(items) == len(self):
            self._write(items)
        else:
            self._resize(items)

    def copyFrom(self, src: "_Numbers") -> None:
        """Take a copy of another vector of the same length."""
        who = f"{type(self).__name__}.copyFrom"
        check_type(who, "src", src, _Numbers, "a vector")
        if len(src) != len(self):
            raise RangeError(f"{who}: got {len(src)} numbers, but the vector has {len(self)}")
        self._write(self._convert(src._read()))

    def _resize(self, items: NDArray[Any]) -> None:
        self._items = items.copy()

    def _index(self, index: Any) -> int:
        if isinstance(index, numbers.Integral) and -len(self) <= int(index) < 0:
            return int(index)
        return index_within(type(self).__name__, "item", index, len(self))


class Vector(_Numbers):
    """Reals."""

    @classmethod
    def _convert(cls, data: ArrayLike) -> NDArray[Any]:
        return reals_of("Vector", data)


class IVector(_Numbers):
    """Ids or offsets: int32, or int64 if one is too large."""

    @classmethod
    def _convert(cls, data: ArrayLike) -> NDArray[Any]:
        return integers_of("IVector", data)
