"""The classic `Arguments`: a batch, or a network's outputs, with a slot for each layer."""

# ruff: noqa: N802, N803

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan import _core
from sampan._base.checks import check_type
from sampan._swig.matrix import Matrix
from sampan._swig.vectors import IVector, index_within, size_of


@dataclass
class Argument:
    """What one layer is given, or gives. Both levels of offsets count rows."""

    value: Matrix | None = None
    ids: IVector | None = None
    prob: Matrix | None = None
    gradient: Matrix | None = None
    starts: IVector | None = None
    inner_starts: IVector | None = None
    sequence_dims: IVector | None = None
    height: int = 0
    width: int = 0
    # Each sample's first inner sequence. Rows cannot say to which sample an empty one belongs.
    first_parts: NDArray[Any] | None = None

    @classmethod
    def of(cls, value: _core.Value, binary: bool = False) -> "Argument":
        """Copy a value of the engine. `binary` says that its sparse entries are all 1."""
        slot = cls(height=value.image_height, width=value.image_width)
        if value.holds_ids:
            slot.ids = IVector.create(value.items())
        else:
            slot.value = Matrix._of(value, binary)
        offsets = value.offsets()
        if len(offsets) == 2:
            slot.first_parts, slot.inner_starts = offsets[0], IVector.create(offsets[1])
            offsets = [offsets[1][offsets[0]]]
        if offsets:
            slot.starts = IVector.create(offsets[0])
        return slot

    def rows(self) -> int:
        """Return the number of rows."""
        return len(self.ids or ()) if self.value is None else self.value.getHeight()


class Arguments:
    """A slot for each input or output. The steps of all sequences lie end to end.

    A slot holds the very matrices and vectors that it is given. Absent parts are None.
    """

    def __init__(self) -> None:
        self.slots: list[Argument] = []

    @classmethod
    def createArguments(cls, slotNum: int) -> "Arguments":
        """Return that many empty slots."""
        arguments = cls()
        arguments.resize(slotNum)
        return arguments

    def resize(self, slotNum: int) -> None:
        """Drop the last slots, or add empty ones."""
        count = size_of("Arguments", slotNum)
        self.slots = self.slots[:count] + [Argument() for _ in range(len(self.slots), count)]

    def getSlotNum(self) -> int:
        """Return the number of slots."""
        return len(self.slots)

    def getBatchSize(self, i: int = 0) -> int:
        """Return a slot's number of rows."""
        return self._slot(i).rows()

    def sum(self) -> float:
        """Return the sum of the reals of all slots, such as the total cost."""
        matrices = [slot.value for slot in self.slots if slot.value is not None]
        return float(sum(matrix._stored().sum(dtype=np.float64) for matrix in matrices))

    def getSlotValue(self, i: int) -> Matrix | None:
        """Return a slot's reals."""
        return self._slot(i).value

    def setSlotValue(self, i: int, mat: Matrix) -> None:
        """Give a slot reals."""
        self._slot(i).value = check_type("Arguments", "mat", mat, Matrix)

    def getSlotIds(self, i: int) -> IVector | None:
        """Return a slot's ids."""
        return self._slot(i).ids

    def setSlotIds(self, i: int, vec: IVector) -> None:
        """Give a slot ids."""
        self._slot(i).ids = check_type("Arguments", "vec", vec, IVector)

    def getSlotIn(self, i: int) -> Matrix | None:
        """Return the probabilities or scores that go with a slot's ids."""
        return self._slot(i).prob

    def setSlotIn(self, i: int, mat: Matrix) -> None:
        """Set what `getSlotIn` returns."""
        self._slot(i).prob = check_type("Arguments", "mat", mat, Matrix)

    def getSlotGrad(self, i: int) -> Matrix | None:
        """Return what `setSlotGrad` set. No network reads or writes it."""
        return self._slot(i).gradient

    def setSlotGrad(self, i: int, mat: Matrix) -> None:
        """Set what `getSlotGrad` returns."""
        self._slot(i).gradient = check_type("Arguments", "mat", mat, Matrix)

    def getSlotSequenceStartPositions(self, i: int) -> IVector | None:
        """Return the first row of each sequence, and then the number of rows."""
        return self._slot(i).starts

    def setSlotSequenceStartPositions(self, i: int, vec: IVector) -> None:
        """Make a slot's rows sequences."""
        self._slot(i).starts = check_type("Arguments", "vec", vec, IVector)

    def getSlotSubSequenceStartPositions(self, i: int) -> IVector | None:
        """Return the first row of each inner sequence, and then the number of rows."""
        return self._slot(i).inner_starts

    def setSlotSubSequenceStartPositions(self, i: int, vec: IVector) -> None:
        """Make a slot's sequences nested."""
        self._slot(i).inner_starts = check_type("Arguments", "vec", vec, IVector)

    def getSlotSequenceDim(self, i: int) -> IVector | None:
        """Return what `setSlotSequenceDim` set. No layer reads it."""
        return self._slot(i).sequence_dims

    def setSlotSequenceDim(self, i: int, vec: IVector) -> None:
        """Set what `getSlotSequenceDim` returns."""
        self._slot(i).sequence_dims = check_type("Arguments", "vec", vec, IVector)

    def getSlotFrameHeight(self, i: int = 0) -> int:
        """Return the height of a slot's images, or 0 if its samples are flat."""
        return self._slot(i).height

    def setSlotFrameHeight(self, i: int, h: int) -> None:
        """Give the height of a slot's images."""
        self._slot(i).height = size_of("Arguments", h)

    def getSlotFrameWidth(self, i: int = 0) -> int:
        """Return the width of a slot's images, or 0 if its samples are flat."""
        return self._slot(i).width

    def setSlotFrameWidth(self, i: int, w: int) -> None:
        """Give the width of a slot's images."""
        self._slot(i).width = size_of("Arguments", w)

    def _slot(self, i: int) -> Argument:
        return self.slots[index_within("Arguments", "slot", i, len(self.slots))]
