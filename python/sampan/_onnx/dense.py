"""fc, embedding, and the layers that add or join terms."""

import dataclasses
import functools

from sampan._onnx.interface import in_range
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Affine, Value, columns, flattened, shaped


def _look_up(layer: Layer, index: int, ids: str) -> str:
    table = layer.matrix(index, layer.size, zero_row=True)
    count = len(layer.graph.array(table)) - 1
    return layer.op("Gather", table, in_range(layer.graph, ids, count))


def _embedding(layer: Layer) -> Value:
    ids = layer.ids()
    return ids.like(_look_up(layer, 0, ids.name), layer.size)


def _product(layer: Layer, index: int) -> Value:
    op, x = layer.op, layer.rows(index)
    if x.entries is None:
        y = op("MatMul", x.name, layer.matrix(index, layer.size))
        affine = Affine((x,), (layer.weight(index, x.width, layer.size),))
        return Value(y, (layer.size,), x.steps, affine=affine)
    places, values = x.entries
    rows = _look_up(layer, index, places)
    if values:
        values = op("Where", op("Less", places, 0), 0.0, values)
        rows = op("Mul", rows, op("Unsqueeze", values, [-1]))
    return x.like(op("ReduceSum", rows, [2 if x.steps else 1], keepdims=0), layer.size)


def _sum(layer: Layer, terms: list[Value]) -> Value:
    layer.aligned(*terms)
    if len({x.shape for x in terms}) > 1:
        terms = [flattened(layer.graph, x) for x in terms]
    y = terms[0].like(functools.reduce(functools.partial(layer.op, "Add"), (x.name for x in terms)))
    parts = [x.affine for x in terms if x.affine and isinstance(x.affine.bias, float)]
    if len(parts) < len(terms):
        return y
    sources = tuple(x for part in parts for x in part.sources)
    matrices = tuple(matrix for part in parts for matrix in part.matrices)
    return dataclasses.replace(y, affine=Affine(sources, matrices))


def _operands(layer: Layer) -> list[Value]:
    terms = [term.apply_rule() for term in layer.terms()]
    return terms or [layer.reals(i) for i in range(len(layer.inputs))]


def _with_channel_bias(layer: Layer, x: Value) -> Value:
    channels = layer.attrs.get("bias_channels")
    if not channels or (bias := layer.bias()) is None:
        return x
    if x.shape[0] != channels or len(x.shape) == 1:
        x = shaped(layer.graph, x, channels, x.width // channels)
    return x.like(layer.op("Add", x.name, bias.reshape(-1, *[1] * (len(x.shape) - 1))))


def _add_up(layer: Layer) -> Value:
    return _with_channel_bias(layer, _sum(layer, _operands(layer)))


def _concat(layer: Layer) -> Value:
    parts = _operands(layer)
    layer.aligned(*parts)
    if len({x.shape[1:] for x in parts}) > 1:
        parts = [flattened(layer.graph, x) for x in parts]
    extent = parts[0].shape[1:]
    y = layer.op("Concat", *(x.name for x in parts), axis=1 if extent else -1)
    return _with_channel_bias(layer, parts[0].like(y, sum(x.shape[0] for x in parts), *extent))


def _transposed_product(layer: Layer) -> Value:
    x = layer.rows()
    return x.like(layer.op("MatMul", x.name, layer.weight(0, layer.size, -1).T), layer.size)


def _identity(layer: Layer) -> Value:
    if "offset" not in layer.attrs:
        return layer.reals()
    x = layer.rows()
    return x.like(columns(layer.graph, x.name, layer.attrs["offset"], layer.size), layer.size)


def _times_weight(layer: Layer) -> Value:
    x = layer.rows()
    return x.like(layer.op("Mul", x.name, layer.weight(0, -1)))


def _dotmul_operator(layer: Layer) -> Value:
    a, b = layer.rows(0), layer.rows(1)
    layer.aligned(a, b)
    y, scale = layer.op("Mul", a.name, b.name), float(layer.attrs.get("scale", 1))
    return a.like(y if scale == 1 else layer.op("Mul", y, scale))


RULES: dict[str, Rule] = {
    "fc": lambda layer: _sum(layer, [_product(layer, i) for i in range(len(layer.inputs))]),
    "embedding": _embedding,
    "mixed": _add_up,
    "addto": _add_up,
    "dropout": _add_up,
    "concat": _concat,
    "full_matrix_projection": lambda layer: _product(layer, 0),
    "trans_full_matrix_projection": _transposed_product,
    "table_projection": _embedding,
    "identity_projection": _identity,
    "dotmul_projection": _times_weight,
    "scaling_projection": _times_weight,
    "scale_shift": _times_weight,
    "dotmul_operator": _dotmul_operator,
}
