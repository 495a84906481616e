"""Ops on ids, of which a row may hold several, and between ids and numbers."""

from sampan._onnx.graph import FLOAT, INT64, Tensor, op
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Value, in_range


def _as_ids(node: Node, rows: Tensor) -> Value:
    steps = node.input().steps
    if node.width == 1:
        return Value(op("Squeeze", rows, [-1]), (), steps)
    return Value(rows, (node.width,), steps)


def _as_rows(ids: Value) -> Tensor:
    return ids.tensor if ids.shape else op("Unsqueeze", ids.tensor, [-1])


def _to_ids(node: Node) -> Value:
    x = node.input().flat()
    return _as_ids(node, op("Cast", x.where(x.steps.live) if x.steps else x.tensor, to=INT64))


def _to_reals(node: Node) -> Value:
    return node.input().like(op("Cast", _as_rows(node.input()), to=FLOAT), node.width)


def _replace_id(node: Node) -> Value:
    x = node.input()
    return x.like(op("Where", op("Equal", x.tensor, node.attrs["id"]), node.attrs["by"], x.tensor))


def _top_k(node: Node) -> Value:
    best = op("TopK", node.input().flat().tensor, [node.width])
    best.results = [Tensor(inputs=[best]) for _ in ("values", "indices")]
    return _as_ids(node, best.results[1])


def _take_along_rows(node: Node) -> Value:
    x, ids = (one.flat() for one in node.operands())
    places = in_range(_as_rows(ids), x.width, lowest=0)
    return x.like(op("GatherElements", x.tensor, places, axis=-1), node.width)


RULES: dict[str, Rule] = {
    "to_ids": _to_ids,
    "to_reals": _to_reals,
    "replace_id": _replace_id,
    "top_k": _top_k,
    "take_along_rows": _take_along_rows,
}
