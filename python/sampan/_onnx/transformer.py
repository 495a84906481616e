"""Self-attention and positions. The export holds all the scores of a padded batch at once."""

import math

import numpy as np

from sampan._onnx.graph import INT64, Tensor, op
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Value

_LOWEST = float(np.finfo(np.float32).min)


def _self_attention(node: Node) -> Value:
    steps, heads, buckets = node.steps(), node.attrs["heads"], node.attrs["buckets"]
    size = node.width // heads

    def by_head(index: int, perm: list[int]) -> Tensor:
        rows = node.input(index).flat().where(steps.live)
        return op("Transpose", op("Reshape", rows, [0, 0, heads, size]), perm=perm)

    # Scores are [batch, heads, queries, keys].
    scores = by_head(0, [1, 2, 0, 3]) * (1 / math.sqrt(size)) @ by_head(1, [1, 2, 3, 0])
    offsets = op("Transpose", steps.positions) - steps.positions
    if buckets:
        reach = len(buckets) // 2
        places = op("Clip", offsets, -reach, reach) + reach
        scores += op("Gather", np.ascontiguousarray(node.array(3)[buckets].T), places, axis=1)
    seen = op("Unsqueeze", op("Transpose", steps.live), [1, 2])
    if node.attrs["causal"]:
        seen &= offsets < 1
    y = op("Softmax", op("Where", seen, scores, _LOWEST)) @ by_head(2, [1, 2, 0, 3])
    y = op("Reshape", op("Transpose", y, perm=[2, 0, 1, 3]), [0, 0, node.width])
    return Value(y, node.shape, steps)


def _positions(node: Node) -> Value:
    steps, offset = node.steps(), node.attrs["offset"]
    places = steps.positions + offset
    if "padding_id" in node.attrs:
        counted = op("Not", op("Equal", node.input().tensor, node.attrs["padding_id"]))
        ones = op("Cast", counted, to=INT64)
        places = op("CumSum", ones, 0) * ones + (offset - 1)
    return Value(op("Where", steps.live, places, -1), (), steps)


RULES: dict[str, Rule] = {"self_attention": _self_attention, "positions": _positions}
