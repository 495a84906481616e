"""The engine's values as padded tensors.

Rows are [batch, width], and sequences [steps, batch, width], which is the order that ONNX's loops
take and lets rows broadcast over steps. Ids lack the last axis, and a value without rows is the
engine's matrix. Padding may hold anything, NaN too, so whatever looks along a sequence selects
with the mask and never multiplies by it.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from sampan._onnx.graph import FLOAT, INT64, Array, Port, Tensor, op


class Steps:
    """Where the real steps of a padded sequence are. `count`, the padded length, is at least 1."""

    def __init__(self, lengths: Tensor, count: Tensor) -> None:
        self.lengths, self.count = lengths, count
        self.samples = Value(lengths, ())  # stands for one row of each sample
        self.positions = op("Unsqueeze", op("Range", 0, count, 1), [1])
        self.live = self.positions < lengths  # [steps, batch]
        self.mask = op("Unsqueeze", self.live, [2])


class Affine(NamedTuple):
    """How a value was computed: the sum of some rows times their matrices, plus a bias."""

    terms: tuple[tuple[Tensor, Array], ...]
    bias: Array | float = 0.0


@dataclass(frozen=True, eq=False)
class Value:
    """A tensor and its meaning."""

    tensor: Tensor
    # Of one row: none for ids, a width, or channels and an extent. Images stay in that shape
    # between image ops, with steps and samples folded into the first axis.
    shape: tuple[int, ...]
    steps: Steps | None = None
    entries: tuple[Tensor, Tensor | None] | None = None  # sparse columns (-1 for none) and values
    affine: Affine | None = None  # lets a recurrent operator do the input projection itself
    channels_last: bool = False  # in the engine, though not in the tensor

    @property
    def width(self) -> int:
        """The count of numbers in a row."""
        return math.prod(self.shape)

    @property
    def axis(self) -> int:
        """That of the columns, when it is flat."""
        return 2 if self.steps else 1

    @property
    def port(self) -> Port:
        """The tensor with its element type."""
        return Port(self.tensor, FLOAT if self.shape else INT64)

    def like(self, tensor: Tensor, *shape: int) -> "Value":
        """Return another tensor with the same steps, and by default the same shape."""
        return Value(tensor, shape or self.shape, self.steps)

    def extents(self, *shape: int) -> Tensor:
        """Return the shape of a tensor that has as many rows, each of the given shape."""
        source = self.steps.live if self.steps else (self.entries or [self.tensor])[0]
        rows = op("Shape", source, end=self.axis)
        return op("Concat", rows, shape, axis=0) if shape else rows

    def filled(self, number: float, *shape: int) -> "Value":
        """Return as many rows of one number or, without a shape, ids."""
        number = float(number) if shape else int(number)
        return Value(op("Expand", number, self.extents(*shape)), shape, self.steps)

    def flat(self) -> "Value":
        """Return images as rows in the engine's order, and anything else as it is."""
        if len(self.shape) < 2:
            return self
        x = self.tensor
        x = (
            op("Transpose", x, perm=[0, *range(2, len(self.shape) + 1), 1])
            if self.channels_last
            else x
        )
        y = op("Reshape", x, self.extents(self.width)) if self.steps else op("Flatten", x)
        return self.like(y, self.width)

    def shaped(self, *shape: int) -> "Value":
        """Return rows as images of two or more axes."""
        x = self.flat() if self.channels_last else self
        return x if x.shape == shape else x.like(op("Reshape", x.tensor, [-1, *shape]), *shape)

    def where(self, live: Tensor, otherwise: Any = None) -> Tensor:
        """Return the rows or ids where `live` is true, and elsewhere `otherwise` or zeros."""
        if self.shape:
            return op("Where", op("Unsqueeze", live, [-1]), self.tensor, otherwise or 0.0)
        return op("Where", live, self.tensor, otherwise or 0)

    def at(self, positions: Tensor) -> Tensor:
        """Return the steps of a sequence at `positions`, which is [any number, batch]."""
        if self.shape:
            positions = op("Expand", op("Unsqueeze", positions, [2]), [1, 1, self.width])
        return op("GatherElements", self.tensor, positions, axis=0)


def columns(x: Tensor, start: int, count: int) -> Tensor:
    """Return a run of columns."""
    return op("Slice", x, [start], [start + count], [-1])


def in_range(ids: Tensor, count: int, lowest: int = -1) -> Tensor:
    """Prepare ids to index `count` items and a spare one for -1, so that all others are errors."""
    return op("Where", (ids < lowest) | (ids >= count), count + 1, ids)


def dense_form(places: Tensor, values: Tensor | None, width: int, lowest: int = -1) -> Tensor:
    """Return sparse rows as dense ones. Without values, each entry is 1."""
    zeros = op("ConstantOfShape", op("Concat", op("Shape", places, end=-1), [width + 1], axis=0))
    values, places = (
        values or op("Expand", 1.0, op("Shape", places)),
        in_range(places, width, lowest),
    )
    return columns(op("ScatterElements", zeros, places, values, axis=-1, reduction="add"), 0, width)
