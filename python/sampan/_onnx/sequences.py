"""Layers that reduce, spread or look along sequences. An empty sequence reduces to zeros."""

import functools

from sampan._onnx.activations import LOWEST
from sampan._onnx.graph import FLOAT
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Steps, Value, flattened, select, take_steps


def _windows(layer: Layer) -> tuple[int, Steps | None]:
    """Return the stride and the steps of the output, which has none if sequences stay whole."""
    op, steps, stride = layer.op, layer.steps(), layer.attrs.get("stride", -1)
    if layer.attrs.get("agg_level", "non-seq") == "seq":
        layer.refuse("it works on nested sequences")
    if stride <= 0:
        return 0, None
    lengths, count = (
        op("Div", op("Add", n, stride - 1), stride) for n in (steps.lengths, steps.count)
    )
    return stride, Steps(layer.graph, lengths, count)


def _unless_empty(layer: Layer, y: Value) -> Value:
    filled = layer.op("Greater", layer.steps().lengths, 0)
    return y.like(select(layer.graph, filled, y, None if y.shape else layer.graph.constant(-1)))


def _pooling(layer: Layer) -> Value:
    op, steps, x = layer.op, layer.steps(), layer.rows()
    stride, windows = _windows(layer)
    kind = layer.attrs.get("pooling_type", "max")
    if kind == "max_index":
        layer.refuse("it gives the numbers of rows within the batch")
    neutral = LOWEST if kind == "max" else 0.0
    y, count, axis = op("Where", steps.mask, x.name, neutral), steps.lengths, 0
    if windows:
        span = op("Min", steps.count, stride)
        missing = op("Sub", op("Mul", windows.count, span), steps.count)
        y = op("Pad", y, op("Mul", missing, [0, 0, 0, 1, 0, 0]), neutral)
        leading = (op("Unsqueeze", n, [0]) for n in (windows.count, span))
        shape = op("Concat", *leading, op("Shape", y, start=1), axis=0)
        y, axis = op("Reshape", y, shape, allowzero=1), 1
        count = op("Min", op("Sub", count, op("Mul", windows.positions, stride)), stride)
    if kind == "max":
        largest = Value(op("ReduceMax", y, axes=[axis], keepdims=0), x.shape, windows)
        return _unless_empty(layer, largest)
    y = op("ReduceSum", y, [axis], keepdims=0)
    if kind != "sum":
        count = op("Unsqueeze", op("Cast", op("Max", count, 1), to=FLOAT), [-1])
        y = op("Div", y, count if kind == "average" else op("Sqrt", count))
    return Value(y, x.shape, windows)


def _first_seq(layer: Layer) -> Value:
    op, x = layer.op, flattened(layer.graph, layer.input())
    stride, windows = _windows(layer)
    if windows is None:
        return _unless_empty(layer, Value(op("Gather", x.name, 0), x.shape))
    # The short window comes first, so the others are counted from the end.
    left = op("Mul", op("Sub", windows.lengths, windows.positions), stride)
    first = op("Where", windows.live, op("Max", op("Sub", layer.steps().lengths, left), 0), 0)
    return Value(take_steps(layer.graph, x, first), x.shape, windows)


def _last_seq(layer: Layer) -> Value:
    op, lengths, x = layer.op, layer.steps().lengths, flattened(layer.graph, layer.input())
    stride, windows = _windows(layer)
    if windows is None:
        y = take_steps(layer.graph, x, op("Unsqueeze", op("Sub", lengths, 1), [0]))
        return _unless_empty(layer, Value(op("Squeeze", y, [0]), x.shape))
    ends = op("Min", op("Mul", op("Add", windows.positions, 1), stride), lengths)
    return Value(take_steps(layer.graph, x, op("Sub", ends, 1)), x.shape, windows)


def _expand(layer: Layer) -> Value:
    x, steps = flattened(layer.graph, layer.input()), layer.steps("expand_as")
    if x.steps or layer.attrs.get("expand_level", "non-seq") == "seq":
        layer.refuse("it expands a sequence, and not one row for each sample")
    shape = layer.op("Shape", steps.mask if x.shape else steps.live)
    return Value(layer.op("Expand", x.name, shape), x.shape, steps)


def _neighbours(layer: Layer, start: int, count: int, padded: bool) -> list[str]:
    """Return the sequence shifted by each offset, with zeros or learned rows beyond its ends."""
    op, steps, x = layer.op, layer.steps(), layer.rows()
    before, after = max(0, -start), max(0, start + count - 1)
    wide = op("Pad", op("Where", steps.mask, x.name, 0.0), [before, 0, 0, after, 0, 0])
    shifted = []
    for offset in range(start, start + count):
        first = before + offset
        y = op("Slice", wide, [first], op("Add", steps.count, [first]), [0])
        if padded and offset:
            # Positions inside the sequence read row -1, which is zeros.
            position = op("Add", steps.positions, offset)
            beyond = position if offset < 0 else op("Sub", position, steps.lengths)
            outside = op("Less" if offset < 0 else "GreaterOrEqual", beyond, 0)
            row = op("Where", op("And", outside, steps.live), op("Add", beyond, before), -1)
            y = op("Add", y, op("Gather", layer.matrix(0, x.width, zero_row=True), row))
        shifted.append(y)
    return shifted


def _context_projection(layer: Layer) -> Value:
    count = layer.attrs["context_len"]
    start = layer.attrs.get("context_start", -(count // 2))
    y = layer.op("Concat", *_neighbours(layer, start, count, layer.has_weight()), axis=2)
    return layer.input().like(y, count * layer.input().width)


def _row_conv(layer: Layer) -> Value:
    weights = layer.weight(0, -1, layer.size)
    shifted = _neighbours(layer, 0, len(weights), padded=False)
    terms = [layer.op("Mul", x, row) for x, row in zip(shifted, weights, strict=True)]
    y = functools.reduce(functools.partial(layer.op, "Add"), terms)
    return layer.input().like(y, layer.size)


def _seq_concat(layer: Layer) -> Value:
    op, first, second = layer.op, layer.steps(0), layer.steps(1)
    a, b = layer.rows(0), layer.rows(1)
    count = op("Add", first.count, second.count)
    steps = Steps(layer.graph, op("Add", first.lengths, second.lengths), count)
    # The second sequence's steps lie after the padding of the first.
    gap = op(
        "Where",
        op("Less", steps.positions, first.lengths),
        0,
        op("Sub", first.count, first.lengths),
    )
    positions = op("Where", steps.live, op("Add", steps.positions, gap), 0)
    both = a.like(op("Concat", a.name, b.name, axis=0))
    return Value(take_steps(layer.graph, both, positions), a.shape, steps)


RULES: dict[str, Rule] = {
    "pooling": _pooling,
    "first_seq": _first_seq,
    "last_seq": _last_seq,
    "expand": _expand,
    "context_projection": _context_projection,
    "row_conv": _row_conv,
    "seq_concat": _seq_concat,
}
