"""Ops that reduce, repeat or look along sequences. An empty sequence reduces to zeros."""

import numpy as np

from sampan._onnx.graph import FLOAT, Tensor, op, tensor
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Steps, Value

_LOWEST = float(np.finfo(np.float32).min)


def _reshape_sequences(node: Node) -> Value:
    x = node.input().flat()
    count, rest = divmod(x.width, node.width)
    if x.steps or rest or node.holds_ids:
        node.refuse("it cuts sequences into other steps; only single rows can be cut")
    y = op("Transpose", op("Reshape", x.tensor, [0, count, node.width]), perm=[1, 0, 2])
    return Value(y, node.shape, Steps(x.filled(count).tensor, tensor(count)))


def _masked(node: Node, padding: float) -> Tensor:
    return op("Where", node.steps().mask, node.input().flat().tensor, padding)


def _windows(node: Node) -> tuple[int, Steps | None]:
    """Return the stride and the steps of the output, which has none if sequences stay whole."""
    steps, stride = node.steps(), node.attrs["stride"]
    counts = ((n + (stride - 1)) / stride for n in (steps.lengths, steps.count))
    return stride, Steps(*counts) if stride else None


def _unless_empty(node: Node, y: Tensor) -> Value:
    filled = node.steps().lengths > 0
    return Value(Value(y, node.shape).where(filled, -1 if node.holds_ids else None), node.shape)


def _pool(node: Node) -> Value:
    steps, (stride, windows) = node.steps(), _windows(node)
    neutral = 0.0 if node.name == "sum_pool" else _LOWEST
    y, axes = _masked(node, neutral), [1 if windows else 0]
    if windows:
        span = op("Min", steps.count, stride)
        y = op("Pad", y, (windows.count * span - steps.count) * [0, 0, 0, 1, 0, 0], neutral)
        y = op("Reshape", y, op("Concat", [-1], span * [1], op("Shape", y, start=1), axis=0))
    if node.name == "sum_pool":
        return Value(op("ReduceSum", y, axes, keepdims=0), node.shape, windows)
    y = op("ReduceMax", y, axes=axes, keepdims=0)
    return Value(y, node.shape, windows) if windows else _unless_empty(node, y)


def _segment_lengths(node: Node) -> Value:
    count, (stride, windows) = node.steps().lengths, _windows(node)
    count = op("Min", count - windows.positions * stride, stride) if windows else count
    count = op("Unsqueeze", op("Cast", count, to=FLOAT), [-1])
    return Value(op("Where", count > 0.0, count ** node.attrs["exponent"], 0.0), (1,), windows)


def _first_row(node: Node) -> Value:
    x, (stride, windows) = node.input().flat(), _windows(node)
    if windows is None:
        return _unless_empty(node, op("Gather", x.tensor, 0))
    # The short window comes first, so the others are counted from the end.
    first = op("Max", node.steps().lengths - (windows.lengths - windows.positions) * stride, 0)
    return Value(x.at(op("Where", windows.live, first, 0)), x.shape, windows)


def _last_row(node: Node) -> Value:
    x, lengths, (stride, windows) = node.input().flat(), node.steps().lengths, _windows(node)
    if windows is None:
        return _unless_empty(node, op("Squeeze", x.at(op("Unsqueeze", lengths - 1, [0])), [0]))
    return Value(x.at(op("Min", (windows.positions + 1) * stride, lengths) - 1), x.shape, windows)


def _expand(node: Node) -> Value:
    x, like = node.input().flat(), node.input(1)
    if x.steps:
        node.refuse("it expands a sequence, and not one row for each sample")
    return Value(op("Expand", x.tensor, like.extents(*x.shape)), x.shape, like.steps)


def _shifted(node: Node, start: int, count: int) -> list[Tensor]:
    """Return the sequence shifted by each offset, with zeros beyond its ends."""
    before, after = max(0, -start), max(0, start + count - 1)
    wide = op("Pad", _masked(node, 0.0), [before, 0, 0, after, 0, 0])
    firsts = range(before + start, before + start + count)
    return [
        op("Slice", wide, [first], node.steps().count + np.array([first]), [0]) for first in firsts
    ]


def _context_window(node: Node) -> Value:
    parts = _shifted(node, node.attrs["start"], node.width // node.input().width)
    return node.input().like(op("Concat", *parts, axis=2), node.width)


def _padding_ids(node: Node) -> Value:
    """Several ids for each step get a further axis, and `lookup` puts their rows side by side."""
    steps, start = node.steps(), node.attrs["start"]
    positions = op("Unsqueeze", steps.positions, [2]) + (start + np.arange(node.width))
    beyond = positions - op("Unsqueeze", steps.lengths, [1])
    rows = op("Where", positions < 0, positions, beyond) + max(0, -start)
    ids = op("Where", ((positions < 0) | (beyond >= 0)) & steps.mask, rows, -1)
    return Value(op("Squeeze", ids, [2]) if node.width == 1 else ids, (), steps)


def _row_conv(node: Node) -> Value:
    weights = node.array(1)
    terms = (x * row for x, row in zip(_shifted(node, 0, len(weights)), weights, strict=True))
    return node.input().like(op("Sum", *terms), node.width)


def _pad_sequences(node: Node) -> Value:
    """Put as many rows of zeros as input 1 has before or after each sequence."""
    own, other = node.steps(0), node.steps(1)
    steps = Steps(own.lengths + other.lengths, own.count + other.count)
    positions = steps.positions - other.lengths if node.attrs["before"] else steps.positions
    inside = (positions >= 0) & (positions < own.lengths)
    x = Value(op("Pad", node.input().flat().tensor, [0, 0, 0, 1, 0, 0]), node.shape)
    return Value(x.at(op("Where", inside, positions, -1)), node.shape, steps)


RULES: dict[str, Rule] = {
    "reshape_sequences": _reshape_sequences,
    **dict.fromkeys(["sum_pool", "max_pool"], _pool),
    "segment_lengths": _segment_lengths,
    "first_row": _first_row,
    "last_row": _last_row,
    "expand": _expand,
    "context_window": _context_window,
    "padding_ids": _padding_ids,
    "row_conv": _row_conv,
    "pad_sequences": _pad_sequences,
    "sequence_softmax": lambda node: node.input().like(
        op("Softmax", _masked(node, _LOWEST), axis=0), 1
    ),
    "samples_of": lambda node: x.steps.samples if (x := node.input()).steps else x,
}
