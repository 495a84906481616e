"""Layers that work on each row by itself."""

from collections.abc import Callable

import numpy as np

from sampan._onnx.graph import INT64
from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Value


def _row_function(function: Callable[..., str]) -> Rule:
    """Make a rule of a function from the layer and its input rows to a tensor of its size."""

    def rule(layer: Layer) -> Value:
        inputs = [layer.rows(i) for i in range(len(layer.inputs))]
        layer.aligned(*inputs)
        return inputs[0].like(function(layer, *inputs), layer.size)

    return rule


def _recut(layer: Layer, name: str, like: Value, *shape: int) -> str:
    """Give each row another shape."""
    return layer.op("Reshape", name, [*[0] * (2 if like.steps else 1), *shape])


def _sums(layer: Layer, x: str) -> str:
    return layer.op("ReduceSum", x, [-1])


def _norms(layer: Layer, x: str) -> str:
    return layer.op("Sqrt", _sums(layer, layer.op("Mul", x, x)))


def _direction(layer: Layer, x: str) -> str:
    """Scale to length 1, but leave zeros."""
    op, norms = layer.op, _norms(layer, x)
    return op("Div", x, op("Where", op("Equal", norms, 0.0), 1.0, norms))


def _piece_dots(layer: Layer, a: str, pieces: str) -> str:
    op = layer.op
    return op("Squeeze", op("MatMul", pieces, op("Unsqueeze", a, [-1])), [-1])


def _slope_intercept(layer: Layer, x: Value) -> str:
    scaled = layer.op("Mul", x.name, float(layer.attrs["slope"]))
    return layer.op("Add", scaled, float(layer.attrs["intercept"]))


def _interpolation(layer: Layer, *inputs: Value) -> str:
    op, weight, first = layer.op, layer.rows("weight"), layer.record["roles"].index("input")
    a, b = inputs[first : first + 2]
    rest = op("Sub", 1.0, weight.name)
    return op("Add", op("Mul", weight.name, a.name), op("Mul", rest, b.name))


def _repeat(layer: Layer, x: Value) -> str:
    spread = np.tile if layer.attrs.get("as_row_vector", True) else np.repeat
    index = spread(np.arange(x.width), layer.attrs["num_repeats"])
    return layer.op("Gather", x.name, index, axis=-1)


def _cos_sim(layer: Layer, a: Value, b: Value) -> str:
    pieces = _direction(layer, _recut(layer, b.name, b, layer.size, a.width))
    cosines = _piece_dots(layer, _direction(layer, a.name), pieces)
    return layer.op("Mul", cosines, float(layer.attrs.get("scale", 1)))


def _tensor(layer: Layer, a: Value, b: Value) -> str:
    pieces = layer.op("MatMul", b.name, layer.weight(0, -1, b.width).T)
    return _piece_dots(layer, a.name, _recut(layer, pieces, b, layer.size, a.width))


def _linear_comb(layer: Layer, weights: Value, vectors: Value) -> str:
    op, pieces = layer.op, _recut(layer, vectors.name, vectors, weights.width, layer.size)
    return op("Squeeze", op("MatMul", op("Unsqueeze", weights.name, [-2]), pieces), [-2])


def _out_prod(layer: Layer, a: Value, b: Value) -> str:
    op = layer.op
    products = op("Mul", op("Unsqueeze", a.name, [-1]), op("Unsqueeze", b.name, [-2]))
    return _recut(layer, products, a, layer.size)


def _conv_shift(layer: Layer, a: Value, b: Value) -> str:
    index = (np.arange(a.width)[:, None] + np.arange(b.width) - (b.width - 1) // 2) % a.width
    return _piece_dots(layer, b.name, layer.op("Gather", a.name, index, axis=-1))


def _factorization_machine(layer: Layer, x: Value) -> str:
    op, factors = layer.op, layer.weight(0, x.width, -1)
    sums = op("MatMul", x.name, factors)
    own = op("MatMul", op("Mul", x.name, x.name), factors * factors)
    return op("Mul", _sums(layer, op("Sub", op("Mul", sums, sums), own)), 0.5)


def _layer_norm(layer: Layer, x: Value) -> str:
    epsilon = float(layer.attrs.get("epsilon", 1e-5))
    op = layer.op
    centred = op("Sub", x.name, op("ReduceMean", x.name, axes=[-1]))
    variance = op("ReduceMean", op("Mul", centred, centred), axes=[-1])
    return op(
        "Mul", op("Div", centred, op("Sqrt", op("Add", variance, epsilon))), layer.weight(0, -1)
    )


def _prelu(layer: Layer, x: Value) -> str:
    slopes = np.repeat(layer.weight(0, -1), layer.attrs.get("partial_sum", 1))
    return layer.op("PRelu", x.name, slopes)


def _multiplex(layer: Layer) -> Value:
    op, ids = layer.op, layer.ids()
    choices = [layer.rows(i) for i in range(1, len(layer.inputs))]
    layer.aligned(ids, *choices)
    stacked = op("Concat", *(op("Unsqueeze", x.name, [-2]) for x in choices), axis=-2)
    chosen = op("Where", op("Less", ids.name, 0), len(choices), ids.name)  # out of range
    index = op("Unsqueeze", chosen, [-1])
    return choices[0].like(op("GatherND", stacked, index, batch_dims=2 if ids.steps else 1))


def _max_id(layer: Layer) -> Value:
    x = layer.rows()
    return Value(layer.op("ArgMax", x.name, axis=2 if x.steps else 1, keepdims=0), (), x.steps)


def _eos(layer: Layer) -> Value:
    ids = layer.ids()
    return ids.like(layer.op("Cast", layer.op("Equal", ids.name, layer.attrs["eos_id"]), to=INT64))


_FUNCTIONS: dict[str, Callable[..., str]] = {
    "slope_intercept": _slope_intercept,
    "scaling": lambda layer, a, b: layer.op("Mul", a.name, b.name),
    "power": lambda layer, *_: layer.op("Pow", layer.rows("input").name, layer.rows("weight").name),
    "interpolation": _interpolation,
    "repeat": _repeat,
    "dot_prod": lambda layer, a, b: _sums(layer, layer.op("Mul", a.name, b.name)),
    "clip": lambda layer, x: layer.op(
        "Clip", x.name, float(layer.attrs["min"]), float(layer.attrs["max"])
    ),
    "sum_to_one_norm": lambda layer, x: layer.op("Div", x.name, _sums(layer, x.name)),
    "row_l2_norm": lambda layer, x: _direction(layer, x.name),
    "l2_distance": lambda layer, a, b: _norms(layer, layer.op("Sub", a.name, b.name)),
    "layer_norm": _layer_norm,
    "prelu": _prelu,
    "cos_sim": _cos_sim,
    "tensor": _tensor,
    "linear_comb": _linear_comb,
    "out_prod": _out_prod,
    "conv_shift": _conv_shift,
    "factorization_machine": _factorization_machine,
}
RULES: dict[str, Rule] = {
    **{name: _row_function(function) for name, function in _FUNCTIONS.items()},
    "multiplex": _multiplex,
    "max_id": _max_id,
    "eos": _eos,
}
