"""Activations as layers of their own, for use in arithmetic: `op.exp(x) + 1`."""

from sampan import activation
from sampan._graph.call import choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer import identity_projection, mixed

__all__ = [
    "abs",
    "exp",
    "log",
    "reciprocal",
    "relu",
    "sigmoid",
    "softmax",
    "sqrt",
    "square",
    "tanh",
]


@atomic
def _apply(stem: str, act: activation.Base, input: Layer, name: str | None) -> Layer:
    name = choose_name(f"op.{stem}", name, stem)
    return mixed(input=identity_projection(input), act=act, name=name)


def exp(input: Layer, name: str | None = None) -> Layer:
    """The exponential of each element."""
    return _apply("exp", activation.Exp(), input, name)


def log(input: Layer, name: str | None = None) -> Layer:
    """The natural logarithm of each element."""
    return _apply("log", activation.Log(), input, name)


def abs(input: Layer, name: str | None = None) -> Layer:
    """The magnitude of each element."""
    return _apply("abs", activation.Abs(), input, name)


def sigmoid(input: Layer, name: str | None = None) -> Layer:
    """1 / (1 + exp(-x)) of each element."""
    return _apply("sigmoid", activation.Sigmoid(), input, name)


def tanh(input: Layer, name: str | None = None) -> Layer:
    """The hyperbolic tangent of each element."""
    return _apply("tanh", activation.Tanh(), input, name)


def square(input: Layer, name: str | None = None) -> Layer:
    """The square of each element."""
    return _apply("square", activation.Square(), input, name)


def relu(input: Layer, name: str | None = None) -> Layer:
    """max(x, 0) of each element."""
    return _apply("relu", activation.Relu(), input, name)


def sqrt(input: Layer, name: str | None = None) -> Layer:
    """The square root of each element."""
    return _apply("sqrt", activation.Sqrt(), input, name)


def reciprocal(input: Layer, name: str | None = None) -> Layer:
    """1 / x of each element."""
    return _apply("reciprocal", activation.Reciprocal(), input, name)


def softmax(input: Layer, name: str | None = None) -> Layer:
    """exp(x) / sum(exp(x)) of each row."""
    return _apply("softmax", activation.Softmax(), input, name)
