"""A converted batch, read through the classic `Arguments`, `Matrix` and `IVector` methods."""

# ruff: noqa: N802

import numbers
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._errors import ArgumentValueError


class IVector:
    """Ids or offsets."""

    def __init__(self, items: NDArray[Any]) -> None:
        narrow = items.astype(np.int32)
        self._items = narrow if np.array_equal(narrow, items) else items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, index: int) -> int:
        return int(self._items[index])

    def getData(self) -> list[int]:
        """Return the numbers as a list."""
        return [int(item) for item in self._items]

    def copyToNumpyArray(self) -> NDArray[Any]:
        """Return the numbers as int32, or as int64 if one is too large."""
        return self._items.copy()


class Matrix:
    """Dense or sparse rows of reals."""

    def __init__(self, value: _core.Value) -> None:
        self._value = value

    def getHeight(self) -> int:
        """Return the number of rows."""
        return self._value.rows

    def getWidth(self) -> int:
        """Return the number of columns."""
        return self._value.width

    def isSparse(self) -> bool:
        """Tell whether only the entries that were given are stored."""
        return self._value.is_sparse

    def copyToNumpyMat(self) -> NDArray[Any]:
        """Return the rows as a dense array."""
        rows: NDArray[Any] = self._value.items().reshape(self.getHeight(), self.getWidth())
        return rows


class Arguments:
    """A slot for each input. The steps of all sequences lie end to end. Absent parts are None."""

    def __init__(self) -> None:
        self._slots: list[_core.Value] = []

    def getSlotNum(self) -> int:
        """Return the number of slots."""
        return len(self._slots)

    def getBatchSize(self, i: int = 0) -> int:
        """Return a slot's number of rows."""
        return self._slot(i).rows

    def getSlotValue(self, i: int) -> Matrix | None:
        """Return a slot's reals."""
        return None if self._slot(i).holds_ids else Matrix(self._slot(i))

    def getSlotIds(self, i: int) -> IVector | None:
        """Return a slot's ids."""
        return IVector(self._slot(i).items()) if self._slot(i).holds_ids else None

    def getSlotSequenceStartPositions(self, i: int) -> IVector | None:
        """Return the first row of each sequence, and then the number of rows."""
        offsets = self._slot(i).offsets()
        if len(offsets) == 2:
            return IVector(offsets[1][offsets[0]])
        return IVector(offsets[0]) if offsets else None

    def getSlotSubSequenceStartPositions(self, i: int) -> IVector | None:
        """Return the first row of each inner sequence, and then the number of rows."""
        offsets = self._slot(i).offsets()
        return IVector(offsets[1]) if len(offsets) == 2 else None

    def getSlotFrameHeight(self, i: int = 0) -> int:
        """Return the height of a slot's images, or 0 if its samples are flat."""
        return self._slot(i).image_height

    def getSlotFrameWidth(self, i: int = 0) -> int:
        """Return the width of a slot's images, or 0 if its samples are flat."""
        return self._slot(i).image_width

    def _slot(self, i: int) -> _core.Value:
        if not (isinstance(i, numbers.Integral) and 0 <= i < len(self._slots)):
            raise ArgumentValueError(
                f"Arguments: there is no slot {i!r}; the {len(self._slots)} slots count from 0"
            )
        return self._slots[i]
