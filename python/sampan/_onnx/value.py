"""A layer's output as padded tensors.

Rows are [batch, width], and sequences [steps, batch, width], which is the order that ONNX's loops
take and lets rows broadcast over steps. Ids lack the last axis. Padding may hold anything, NaN
too, so whatever looks along a sequence selects with the mask and never multiplies by it.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from sampan._onnx.graph import FLOAT, INT64, Array, Graph, Tensor


class Steps:
    """Where the real steps of a padded sequence are.

    Attributes:
        lengths: [batch], int64.
        count: The padded length, a scalar of at least 1.
        positions: [steps, 1].
        live: [steps, batch], true at real steps.
        mask: The same as [steps, batch, 1].
    """

    def __init__(self, graph: Graph, lengths: str, count: str) -> None:
        self.lengths = lengths
        self.count = count
        self.positions = graph.op("Unsqueeze", graph.op("Range", 0, count, 1), [1])
        self.live = graph.op("Less", self.positions, lengths)
        self.mask = graph.op("Unsqueeze", self.live, [2])


class Affine(NamedTuple):
    """How a value was computed: the sources side by side, times a matrix, plus a bias."""

    sources: tuple["Value", ...]
    matrices: tuple[Array, ...]
    bias: Array | float = 0.0


@dataclass(frozen=True)
class Value:
    """A tensor and its meaning.

    Attributes:
        name: The tensor.
        shape: That of one row: none for ids, a width, or channels and an extent. Images stay in
            that shape between image layers, with steps and samples folded into the first axis.
        steps: Absent unless it is a sequence.
        entries: For sparse rows, their columns (-1 for none) and values, if they have any.
        affine: Lets a recurrent operator do the input projection itself.
        state: The cell of an LSTM step.
    """

    name: str
    shape: tuple[int, ...]
    steps: Steps | None = None
    entries: tuple[str, str | None] | None = None
    affine: Affine | None = None
    state: "Value | None" = None

    @property
    def width(self) -> int:
        """The count of numbers in a row."""
        return math.prod(self.shape)

    @property
    def tensor(self) -> Tensor:
        """The name with its element type."""
        return Tensor(self.name, FLOAT if self.shape else INT64)

    def like(self, name: str, *shape: int) -> "Value":
        """Return another tensor with the same steps, and by default the same shape."""
        return Value(name, shape or self.shape, self.steps)


def flattened(graph: Graph, x: Value) -> Value:
    """Return images as rows, and anything else as it is."""
    if len(x.shape) < 2:
        return x
    if x.steps is None:
        return x.like(graph.op("Flatten", x.name), x.width)
    shape = graph.op("Concat", graph.op("Shape", x.steps.live), [x.width], axis=0)
    return x.like(graph.op("Reshape", x.name, shape, allowzero=1), x.width)


def shaped(graph: Graph, x: Value, *shape: int) -> Value:
    """Return rows as images of two or more axes."""
    return x if x.shape == shape else x.like(graph.op("Reshape", x.name, [-1, *shape]), *shape)


def columns(graph: Graph, x: str, start: int, count: int) -> str:
    """Return a run of columns."""
    return graph.op("Slice", x, [start], [start + count], [-1])


def take_steps(graph: Graph, x: Value, positions: str) -> str:
    """Return the steps of a sequence at `positions`, which is [any number, batch]."""
    if x.shape:
        shape = graph.op("Concat", graph.op("Shape", positions), [x.width], axis=0)
        positions = graph.op("Expand", graph.op("Unsqueeze", positions, [2]), shape)
    return graph.op("GatherElements", x.name, positions, axis=0)


def select(graph: Graph, live: str, x: Value, otherwise: str | None = None) -> str:
    """Return the rows or ids of `x` where `live` is true, and elsewhere `otherwise` or zeros."""
    if x.shape:
        return graph.op("Where", graph.op("Unsqueeze", live, [-1]), x.name, otherwise or 0.0)
    return graph.op("Where", live, x.name, otherwise or 0)
