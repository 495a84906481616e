"""Ops that work on each row by itself."""

from collections.abc import Callable

import numpy as np

from sampan._onnx.graph import INT64, Tensor, op, tensor
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Affine, Value, columns, dense_form, in_range


def _reshaped(x: Value, *shape: int) -> Tensor:
    return op("Reshape", x.tensor, [*[0] * x.axis, *shape])


def _look_up(node: Node, ids: Tensor) -> Tensor:
    table = node.array(1)
    return op("Gather", np.pad(table, ((0, 1), (0, 0))), in_range(ids, len(table)))


def _embedding(node: Node, ids: Value, table: Value) -> Tensor:
    rows = _look_up(node, ids.tensor)
    return rows if node.width == table.width else _reshaped(ids.like(rows), node.width)


def _matmul(node: Node) -> Value:
    x, weights, *bias = (x.flat() for x in node.operands())
    matrix = op("Transpose", weights.tensor) if node.attrs.get("transposed") else weights.tensor
    y = x.tensor @ matrix + bias[0].tensor if bias else x.tensor @ matrix
    if matrix.array is None:
        return x.like(y, node.width)
    affine = Affine(((x.tensor, matrix.array),), node.array(2).ravel() if bias else 0.0)
    return Value(y, node.shape, x.steps, affine=affine)


def _sparse_matmul(node: Node) -> Value:
    x, table = node.operands()
    if x.entries is None or table.tensor.array is None:
        return _matmul(node)
    places, values = x.entries
    rows = _look_up(node, places)
    if values:
        rows *= op("Unsqueeze", op("Where", places < 0, 0.0, values), [-1])
    return x.like(op("ReduceSum", rows, [x.axis], keepdims=0), node.width)


def _batched_matmul(node: Node, a: Value, b: Value) -> Tensor:
    m, k, n = (node.attrs[name] for name in "mkn")
    return _reshaped(a.like(_reshaped(a, -1, m, k) @ _reshaped(b, -1, k, n)), node.width)


def _circular_correlation(_node: Node, a: Value, b: Value) -> Tensor:
    index = (np.arange(a.width)[:, None] + np.arange(b.width) - b.width // 2) % a.width
    return op("Squeeze", op("Gather", a.tensor, index, axis=-1) @ _reshaped(b, -1, 1), [-1])


def _reduce(node: Node, x: Value) -> Tensor:
    """Reduce each of a row's equal parts to one number."""
    parts, axes = _reshaped(x, node.width, x.width // node.width), [x.axis + 1]
    if node.name == "reduce_sum":
        return op("ReduceSum", parts, axes, keepdims=0)
    return op(
        "ReduceMax" if node.name == "reduce_max" else "ReduceL2", parts, axes=axes, keepdims=0
    )


def _cross_entropy(_node: Node, logits: Value, labels: Value) -> Tensor:
    index = in_range(_reshaped(labels, 1), logits.width, lowest=0)
    return op("Neg", op("GatherElements", op("LogSoftmax", logits.tensor), index, axis=-1))


def _row_maximum(node: Node) -> list[Value]:
    x = node.input().flat()
    ids = Value(op("ArgMax", x.tensor, axis=x.axis, keepdims=0), (), x.steps)
    return [ids, x.like(op("ReduceMax", x.tensor, axes=[x.axis]), 1)]


def _concat(node: Node) -> Value:
    parts = node.operands()
    if len({x.shape[1:] for x in parts}) > 1 or any(x.channels_last for x in parts):
        parts = [x.flat() for x in parts]
    extent = parts[0].shape[1:]
    y = op("Concat", *(x.tensor for x in parts), axis=1 if extent else -1)
    return parts[0].like(y, sum(x.shape[0] for x in parts), *extent)


def _as_matrix(node: Node) -> Value:
    return Value(op("Reshape", node.input().flat().tensor, [-1, node.width]), node.shape)


def _join_rows(node: Node) -> Value:
    like = node.input(1)
    return like.like(op("Reshape", node.input().tensor, like.extents(node.width)), node.width)


def _unchanged(node: Node) -> Value:
    if (x := node.operands()[0]).width != node.width:
        node.refuse(f"it needs rows of {node.width} numbers, but is given {x.width}")
    return x


def _row_function(node: Node) -> Value:
    operands = [x.flat() for x in node.operands()]
    y = _FUNCTIONS[node.name](node, *operands)
    return Value(y, node.shape, next((x.steps for x in operands if x.steps), None))


# From the node and its flat inputs to a flat tensor.
_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "constant": lambda node: tensor([node.attrs["values"]]),
    "transpose": lambda _, x: op("Transpose", x.tensor),
    "columns": lambda node, x: columns(x.tensor, node.attrs["offset"], node.width),
    "gather_columns": lambda node, x: op("Gather", x.tensor, node.attrs["index"], axis=-1),
    **dict.fromkeys(["reduce_sum", "reduce_max", "batched_norms"], _reduce),
    "batched_matmul": _batched_matmul,
    "circular_correlation": _circular_correlation,
    "layer_norm": lambda node, x, *weights: op(
        "LayerNormalization",
        x.tensor,
        *(op("Reshape", w.tensor, [-1]) for w in weights),
        epsilon=node.attrs["epsilon"],
    ),
    "softmax": lambda _, x: op("Softmax", x.tensor),
    "softmax_cross_entropy": _cross_entropy,
    "lookup": _embedding,
    "one_hot": lambda node, x: dense_form(_reshaped(x, 1), None, node.width, lowest=0),
    "equals_id": lambda node, x: op("Cast", op("Equal", x.tensor, node.attrs["id"]), to=INT64),
    "sparse_square": lambda _, x: x.tensor * x.tensor,
    "squared_table_matmul": lambda _, x, table: x.tensor @ (table.tensor * table.tensor),
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(_FUNCTIONS, _row_function),
    **dict.fromkeys(["require", "with_layout", "to_dense"], _unchanged),
    **dict.fromkeys(["reshape", "split_rows"], _as_matrix),
    "join_rows": _join_rows,
    "matmul": _matmul,
    "sparse_matmul": _sparse_matmul,
    "row_maximum": _row_maximum,
    "concat": _concat,
    "fill": lambda node: node.input().filled(node.attrs["number"], *node.shape),
}
