"""The classic `Matrix`."""

# ruff: noqa: N802, N803

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import _core
from sampan._runtime.network import REAL
from sampan._swig.vectors import (
    RangeError,
    UnsupportError,
    index_within,
    integers_of,
    owned,
    reals_of,
    size_of,
)

SPARSE_NON_VALUE, SPARSE_VALUE = 0, 1
SPARSE_CSR, SPARSE_CSC = 0, 1


class Entries(NamedTuple):
    """Compressed sparse rows."""

    width: int
    starts: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any] | None  # None stands for ones


class Matrix:
    """Dense or sparse rows of reals in host memory, whatever `useGpu` says."""

    def __init__(self, rows: NDArray[Any] | Entries) -> None:
        self._rows = rows

    @classmethod
    def _of(cls, value: _core.Value, binary: bool = False) -> "Matrix":
        if not value.is_sparse:
            return cls(value.items().reshape(value.rows, value.width))
        values = None if binary else value.view().copy()
        return cls(Entries(value.width, value.entry_starts(), value.ids(), values))

    @classmethod
    def createZero(cls, height: int, width: int, useGpu: bool = False) -> "Matrix":
        """Return a dense matrix of zeros."""
        return cls(np.zeros((size_of("Matrix", height), size_of("Matrix", width)), REAL))

    @classmethod
    def createDense(
        cls, data: ArrayLike, height: int, width: int, useGpu: bool = False
    ) -> "Matrix":
        """Return a dense matrix of a flat list's numbers, row by row, and then zeros."""
        items = reals_of("Matrix", data)
        room = size_of("Matrix", height) * size_of("Matrix", width)
        if len(items) > room:
            raise RangeError(f"Matrix: got {len(items)} numbers for {height} rows of {width}")
        return cls(np.pad(items, (0, room - len(items))).reshape(height, width))

    @classmethod
    def createDenseFromNumpy(
        cls, data: ArrayLike, copy: bool = True, useGpu: bool = False
    ) -> "Matrix":
        """Return a dense matrix with a copy of an array, or else one that shares its memory."""
        return cls(owned("Matrix", reals_of("Matrix", data, 2), data, copy))

    createCpuDenseFromNumpy = createGpuDenseFromNumpy = createDenseFromNumpy  # noqa: N815

    @classmethod
    def createSparse(
        cls,
        height: int,
        width: int,
        nnz: int,
        isNonVal: bool = True,
        trans: bool = False,
        useGpu: bool = False,
    ) -> "Matrix":
        """Return a sparse matrix with no entries, for `sparseCopyFrom`. `nnz` is no limit."""
        if trans:
            raise UnsupportError("Matrix: a sparse matrix cannot be transposed; give it by rows")
        starts = np.zeros(size_of("Matrix", height) + 1, np.int64)
        values = None if isNonVal else np.zeros(0, REAL)
        return cls(Entries(size_of("Matrix", width), starts, starts[:0], values))

    def __repr__(self) -> str:
        kind = "sparse" if self.isSparse() else "dense"
        return f"<Matrix: {kind}, {self.getHeight()} by {self.getWidth()}>"

    def getHeight(self) -> int:
        """Return the number of rows."""
        return len(self._rows.starts) - 1 if isinstance(self._rows, Entries) else len(self._rows)

    def getWidth(self) -> int:
        """Return the number of columns."""
        return self._rows.width if isinstance(self._rows, Entries) else int(self._rows.shape[1])

    def isSparse(self) -> bool:
        """Tell whether only the entries that were given are stored."""
        return isinstance(self._rows, Entries)

    def isGpu(self) -> bool:
        """Return False: the engine moves data to its device by itself."""
        return False

    def get(self, x: int, y: int) -> float:
        """Return the number in row `x` and column `y`."""
        row, column = self._place(x, y)
        if self.isSparse():
            return float(sum(value for at, value in self.getSparseRowColsVal(row) if at == column))
        return float(self._dense("get")[row, column])

    def set(self, x: int, y: int, val: float) -> None:
        """Change the number in row `x` and column `y` of a dense matrix."""
        self._dense("set")[self._place(x, y)] = val

    def getData(self) -> list[float]:
        """Return the stored numbers as a flat list."""
        data: list[float] = self._stored().ravel().tolist()
        return data

    def copyToNumpyMat(self) -> NDArray[Any]:
        """Return a copy of the rows as a dense array."""
        if not isinstance(self._rows, Entries):
            return self._rows.copy()
        dense = np.zeros((self.getHeight(), self.getWidth()), REAL)
        rows = np.repeat(np.arange(len(dense)), np.diff(self._rows.starts))
        np.add.at(dense, (rows, self._rows.columns), self._stored())
        return dense

    def toNumpyMatInplace(self) -> NDArray[Any]:
        """Return an array that shares a dense matrix's memory."""
        return self._dense("toNumpyMatInplace")

    def copyFromNumpyMat(self, data: ArrayLike) -> None:
        """Take a copy of an array of the matrix's shape."""
        rows, given = self._dense("copyFromNumpyMat"), reals_of("Matrix", data, 2)
        if given.shape != rows.shape:
            raise RangeError(f"Matrix: got the shape {given.shape}, but needs {rows.shape}")
        rows[:] = given

    def sparseCopyFrom(self, rows: ArrayLike, cols: ArrayLike, values: ArrayLike = ()) -> None:
        """Fill a sparse matrix: row i has the entries from `rows[i]` up to `rows[i + 1]`."""
        who, old = "Matrix.sparseCopyFrom", self._entries("sparseCopyFrom")
        starts, columns = integers_of(who, rows).copy(), integers_of(who, cols).copy()
        reals = reals_of(who, values).copy()
        if len(starts) != len(old.starts) or not are_offsets(starts, len(columns)):
            raise RangeError(
                f"{who}: rows is {starts}, but must be {len(old.starts)} offsets that start at 0, "
                f"never fall and end at {len(columns)}, the number of cols"
            )
        for column in columns[(columns < 0) | (columns >= old.width)][:1]:
            index_within(who, "column", int(column), old.width)
        if len(reals) != (needed := 0 if old.values is None else len(columns)):
            raise RangeError(
                f"{who}: got {len(reals)} values, but a matrix made with "
                f"isNonVal={old.values is None} needs {needed}"
            )
        self._rows = Entries(old.width, starts, columns, None if old.values is None else reals)

    def getSparseValueType(self) -> int:
        """Return SPARSE_NON_VALUE if every entry is 1, and else SPARSE_VALUE."""
        binary = self._entries("getSparseValueType").values is None
        return SPARSE_NON_VALUE if binary else SPARSE_VALUE

    def getSparseFormat(self) -> int:
        """Return SPARSE_CSR."""
        self._entries("getSparseFormat")
        return SPARSE_CSR

    def getSparseRowCols(self, i: int) -> list[int]:
        """Return the columns of a sparse row's entries."""
        return [column for column, _ in self.getSparseRowColsVal(i)]

    def getSparseRowColsVal(self, i: int) -> list[tuple[int, float]]:
        """Return the column and the value of each of a sparse row's entries."""
        entries = self._entries("getSparseRowCols")
        row = index_within("Matrix", "row", i, self.getHeight())
        part = slice(entries.starts[row], entries.starts[row + 1])
        columns = entries.columns[part].tolist()
        values = [1.0] * len(columns) if entries.values is None else entries.values[part].tolist()
        return list(zip(columns, values, strict=True))

    def _stored(self) -> NDArray[Any]:
        if not isinstance(self._rows, Entries):
            return self._rows
        values = self._rows.values
        return np.ones(len(self._rows.columns), REAL) if values is None else values

    def _place(self, row: int, column: int) -> tuple[int, int]:
        return (
            index_within("Matrix", "row", row, self.getHeight()),
            index_within("Matrix", "column", column, self.getWidth()),
        )

    def _dense(self, method: str) -> NDArray[Any]:
        if isinstance(self._rows, Entries):
            raise UnsupportError(f"Matrix.{method} needs a dense matrix, but this one is sparse")
        return self._rows

    def _entries(self, method: str) -> Entries:
        if not isinstance(self._rows, Entries):
            raise UnsupportError(f"Matrix.{method} needs a sparse matrix, but this one is dense")
        return self._rows


def are_offsets(starts: NDArray[Any], end: int) -> bool:
    """Tell whether numbers start at 0, never fall and end at `end`."""
    return bool(
        len(starts) and starts[0] == 0 and starts[-1] == end and (np.diff(starts) >= 0).all()
    )
