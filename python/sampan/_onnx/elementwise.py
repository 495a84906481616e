"""Element-wise ops. They leave images in their shape where they can."""

import dataclasses
import math
from collections.abc import Callable

from sampan._onnx.graph import BOOL, FLOAT, Tensor, op
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Affine, Value

# By the name of an activation or another op. They are given the op's attributes, if it has any.
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: op("Sigmoid", x),
    "tanh": lambda x: op("Tanh", x),
    "relu": lambda x: op("Relu", x),
    "abs": lambda x: op("Abs", x),
    "square": lambda x: x * x,
    "exp": lambda x: op("Exp", x),
    "log": lambda x: op("Log", x),
    "sqrt": lambda x: op("Sqrt", x),
    "reciprocal": lambda x: op("Reciprocal", x),
    "softsign": lambda x: op("Softsign", x),
    "erf": lambda x: op("Erf", x),
    "gelu": lambda x: x * (op("Erf", x / math.sqrt(2)) + 1.0) * 0.5,
    "gelu_tanh": lambda x: x * op("Sigmoid", (x + x * x * x * 0.044715) * math.sqrt(8 / math.pi)),
    "silu": lambda x: x * op("Sigmoid", x),
    "cos": lambda x: op("Cos", x),
    "floor": lambda x: op("Floor", x),
    "clamped_sigmoid": lambda x: op("Sigmoid", op("Clip", x, -40.0, 13.0)),
    "stanh": lambda x: op("Tanh", x * (2 / 3)) * 1.7159,
    "brelu": lambda x: op("Clip", x, 0.0, 24.0),
    "softrelu": lambda x: op("Softplus", op("Clip", x, -40.0, 40.0)),
    "affine": lambda x, alpha, beta: x * alpha + beta if beta else x * alpha,
    "clamp": lambda x, alpha, beta: op("Clip", x, alpha, beta),
    "add": lambda a, b: a + b,
    "subtract": lambda a, b: a - b,
    "multiply": lambda a, b: a * b,
    "divide": lambda a, b: a / b,
    "divide_or_zero": lambda a, b: op("Where", op("Equal", b, 0.0), 0.0, a / b),
    "power": lambda a, b: a**b,
    "maximum": lambda a, b: op("Max", a, b),
    "less": lambda a, b: op("Cast", a < b, to=FLOAT),
    "equal": lambda a, b: op("Cast", op("Equal", a, b), to=FLOAT),
    "where": lambda condition, a, b: op("Where", op("Cast", condition, to=BOOL), a, b),
}


def _apply(node: Node) -> Value:
    operands = node.operands()
    # A constant number fits any shape.
    shapes = {x.shape for x in operands if x.width > 1 or x.tensor.array is None}
    if len(shapes) != 1 or any(x.channels_last for x in operands):
        operands, shapes = [x.flat() for x in operands], {node.shape}
    y = FUNCTIONS[node.name](*(x.tensor for x in operands), **node.attrs)
    return Value(y, shapes.pop(), next((x.steps for x in operands if x.steps), None))


def _add(node: Node) -> Value:
    y, (a, b) = _apply(node), node.operands()
    other = b.affine if b.tensor.array is None else Affine((), b.tensor.array.ravel())
    if not (a.affine and other and a.width == b.width):
        return y
    affine = Affine(a.affine.terms + other.terms, a.affine.bias + other.bias)
    return dataclasses.replace(y, affine=affine)


RULES: dict[str, Rule] = {**dict.fromkeys(FUNCTIONS, _apply), "add": _add}
