"""The best path of a CRF: a loop forward for the scores, and one back for the tags."""

import numpy as np

from sampan._onnx.graph import INT64
from sampan._onnx.groups import for_each_sample, loop
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Value


def _crf_decoding(layer: Layer) -> Value:
    op, graph, steps, scores = layer.op, layer.graph, layer.steps(), layer.rows()
    if len(layer.inputs) > 1:
        layer.refuse("it compares with a label; leave the label out")
    tags = scores.width
    weights = layer.weight(0, tags + 2, tags)
    start, end, moves = weights[0], weights[1], weights[2:]
    if "allowed" in layer.attrs:
        moves = np.where(np.reshape(layer.attrs["allowed"], moves.shape), moves, -np.inf)
    first = op("Unsqueeze", op("Equal", steps.positions, 0), [2])
    is_first = Value(op("Cast", first, to=INT64), ())

    def forward(before: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        paths = op("Add", op("Unsqueeze", before[0].name, [2]), moves)
        best = op("ReduceMax", paths, axes=[1], keepdims=0)
        reached = op("Where", op("Equal", rows[1].name, 1), start, best)
        origins = Value(op("ArgMax", paths, axis=1, keepdims=0), ())
        return [before[0].like(op("Add", reached, rows[0].name))], [origins]

    def backward(after: list[Value], rows: list[Value]) -> tuple[list[Value], list[Value]]:
        origin = op("GatherElements", rows[0].name, op("Unsqueeze", after[0].name, [1]), axis=1)
        return [Value(op("Squeeze", origin, [1]), ())], after

    zeros = for_each_sample(graph, steps, graph.constant(0.0), tags)
    (totals,), origins = loop(graph, steps, [zeros], [scores, is_first], forward)
    last = Value(op("ArgMax", op("Add", totals.name, end), axis=1, keepdims=0), ())
    return loop(graph, steps, [last], origins, backward, reverse=True)[1][0]


RULES: dict[str, Rule] = {"crf_decoding": _crf_decoding}
