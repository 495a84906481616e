"""Element-wise functions."""

from collections.abc import Callable

from sampan.legacy.fluid._helper import LayerHelper
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.layers._fallback import any_layer

__all__ = [
    "abs",
    "cos",
    "elementwise_add",
    "elementwise_div",
    "elementwise_max",
    "elementwise_min",
    "elementwise_mul",
    "elementwise_pow",
    "elementwise_sub",
    "exp",
    "floor",
    "log",
    "relu",
    "relu6",
    "scale",
    "sigmoid",
    "softsign",
    "sqrt",
    "square",
    "tanh",
]


def _unary(kind: str) -> Callable[..., Variable]:
    def function(x: Variable, name: str | None = None) -> Variable:
        return LayerHelper(kind, name).op(kind, {"X": x})

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = f"Apply {kind} to each element."
    return function


def _binary(kind: str) -> Callable[..., Variable]:
    def function(
        x: Variable, y: Variable, axis: int = -1, act: str | None = None, name: str | None = None
    ) -> Variable:
        helper = LayerHelper(kind, name)
        return helper.activate(helper.op(kind, {"X": x, "Y": y}, axis=axis), act)

    function.__name__ = function.__qualname__ = kind
    function.__doc__ = "The axes of y match those of x from `axis` on, or at the end for -1."
    return function


abs = _unary("abs")
cos = _unary("cos")
exp = _unary("exp")
floor = _unary("floor")
log = _unary("log")
relu = _unary("relu")
sigmoid = _unary("sigmoid")
softsign = _unary("softsign")
sqrt = _unary("sqrt")
square = _unary("square")
tanh = _unary("tanh")

elementwise_add = _binary("elementwise_add")
elementwise_div = _binary("elementwise_div")
elementwise_max = _binary("elementwise_max")
elementwise_min = _binary("elementwise_min")
elementwise_mul = _binary("elementwise_mul")
elementwise_pow = _binary("elementwise_pow")
elementwise_sub = _binary("elementwise_sub")


def relu6(x: Variable, threshold: float = 6.0, name: str | None = None) -> Variable:
    """Limit each element to the range from 0 to the threshold."""
    return LayerHelper("relu6", name).op("relu6", {"X": x}, threshold=float(threshold))


def scale(
    x: Variable,
    scale: float = 1.0,
    bias: float = 0.0,
    bias_after_scale: bool = True,
    act: str | None = None,
    name: str | None = None,
) -> Variable:
    """Return scale * x + bias, or else scale * (x + bias)."""
    helper = LayerHelper("scale", name)
    attrs = {"scale": float(scale), "bias": float(bias), "bias_after_scale": bool(bias_after_scale)}
    return helper.activate(helper.op("scale", {"X": x}, **attrs), act)


__getattr__ = any_layer(__name__)
