"""Activations."""

from collections.abc import Callable

import numpy as np

from sampan._onnx.graph import Graph
from sampan._onnx.value import Value, flattened

_OPERATORS = {
    "tanh": "Tanh",
    "relu": "Relu",
    "abs": "Abs",
    "exponential": "Exp",
    "log": "Log",
    "sqrt": "Sqrt",
    "reciprocal": "Reciprocal",
    "softsign": "Softsign",
}
_COMPOSED: dict[str, Callable[[Callable[..., str], str], str]] = {
    "sigmoid": lambda op, x: op("Sigmoid", op("Clip", x, -40.0, 13.0)),
    "stanh": lambda op, x: op("Mul", op("Tanh", op("Mul", x, 2 / 3)), 1.7159),
    "brelu": lambda op, x: op("Clip", x, 0.0, 24.0),
    "softrelu": lambda op, x: op("Softplus", op("Clip", x, -40.0, 40.0)),
    "square": lambda op, x: op("Mul", x, x),
}
LOWEST = float(np.finfo(np.float32).min)


def element_wise(graph: Graph, x: str, name: str) -> str:
    """Apply any activation but the two softmaxes."""
    if name == "linear":
        return x
    return graph.op(_OPERATORS[name], x) if name in _OPERATORS else _COMPOSED[name](graph.op, x)


def activate(graph: Graph, x: Value, name: str) -> Value:
    """Apply any activation."""
    if name == "linear":
        return x
    if not name.endswith("softmax"):
        return x.like(element_wise(graph, x.name, name))
    x = flattened(graph, x)
    if name == "sequence_softmax" and x.steps:
        return x.like(graph.op("Softmax", graph.op("Where", x.steps.mask, x.name, LOWEST), axis=0))
    return x.like(graph.op("Softmax", x.name, axis=-1))
