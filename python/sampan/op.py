"""Functions of layers, as NumPy spells them: `op.where(x > 0, x, op.exp(x) - 1)`.

Shapes and axes count the rows as axis 0, which only sequence layers work along. An operand is a
layer, a number or an array, and operands are broadcast by NumPy's rules.
"""

from collections.abc import Sequence

from sampan import activation
from sampan._base.checks import Checks
from sampan._graph.call import Call, choose_name
from sampan._graph.layer import Axis, Holds, Layer, Operand
from sampan._graph.names import atomic
from sampan.layer import _axes, identity_projection, mixed
from sampan.layer._ops import apply, as_layer

__all__ = [
    "abs",
    "clip",
    "concat",
    "cross_entropy",
    "dropout",
    "erf",
    "exp",
    "log",
    "log1p",
    "log_softmax",
    "logsumexp",
    "matmul",
    "max",
    "maximum",
    "mean",
    "min",
    "minimum",
    "one_hot",
    "reciprocal",
    "relu",
    "reshape",
    "sigmoid",
    "softmax",
    "softplus",
    "sqrt",
    "square",
    "stack",
    "stop_gradient",
    "sum",
    "tanh",
    "transpose",
    "where",
]

_SOFTRELU_LIMIT = 40  # the engine's softrelu is flat beyond this, on both sides
# Activations and ops that confine their results, so that training cannot move them freely.
_CONFINING = {
    "brelu",
    "relu",
    "sequence_softmax",
    "sigmoid",
    "softmax",
    "softsign",
    "stanh",
    "tanh",
}


@atomic
def _classic(op: str, act: activation.Base, x: Operand, name: str | None) -> Layer:
    """On a classic layer, a function that classic PaddlePaddle had makes the layer that it made."""
    if not (isinstance(x, Layer) and x._row.is_classic):
        return apply(op, x, name=name)
    return mixed(input=identity_projection(x), act=act, name=choose_name(f"op.{op}", name, op))


def exp(input: Operand, name: str | None = None) -> Layer:
    """The exponential of each element."""
    return _classic("exp", activation.Exp(), input, name)


def log(input: Operand, name: str | None = None) -> Layer:
    """The natural logarithm of each element."""
    return _classic("log", activation.Log(), input, name)


@atomic
def log1p(input: Operand, name: str | None = None) -> Layer:
    """ln(1 + x) of each element, which is accurate for tiny x too."""
    total = apply("add", input, 1)
    x, rounded = stop_gradient(input), stop_gradient(total)
    # What rounding took from the sum, times the logarithm's slope. It matters only near 0.
    correction = where(abs(x) < 1, (x - apply("subtract", rounded, 1)) / rounded, 0)
    return apply("add", log(total), correction, name=name)


@atomic
def softplus(input: Operand, name: str | None = None) -> Layer:
    """ln(1 + exp(x)) of each element, without overflow or the limits of `activation.SoftRelu`."""
    tail = exp(minimum(input, 0))
    below = where(apply("less", input, -_SOFTRELU_LIMIT), tail, apply("softrelu", input))
    return where(apply("less", _SOFTRELU_LIMIT, input), input, below, name)


def abs(input: Operand, name: str | None = None) -> Layer:
    """The magnitude of each element."""
    return _classic("abs", activation.Abs(), input, name)


def sigmoid(input: Operand, name: str | None = None) -> Layer:
    """1 / (1 + exp(-x)) of each element. That of a classic layer first limits x to [-40, 13]."""
    return _classic("sigmoid", activation.Sigmoid(), input, name)


def tanh(input: Operand, name: str | None = None) -> Layer:
    """The hyperbolic tangent of each element."""
    return _classic("tanh", activation.Tanh(), input, name)


def square(input: Operand, name: str | None = None) -> Layer:
    """The square of each element."""
    return _classic("square", activation.Square(), input, name)


def relu(input: Operand, name: str | None = None) -> Layer:
    """max(x, 0) of each element."""
    return _classic("relu", activation.Relu(), input, name)


def sqrt(input: Operand, name: str | None = None) -> Layer:
    """The square root of each element."""
    return _classic("sqrt", activation.Sqrt(), input, name)


def reciprocal(input: Operand, name: str | None = None) -> Layer:
    """1 / x of each element."""
    return _classic("reciprocal", activation.Reciprocal(), input, name)


def erf(input: Operand, name: str | None = None) -> Layer:
    """The error function of each element."""
    return apply("erf", input, name=name)


def maximum(a: Operand, b: Operand, name: str | None = None) -> Layer:
    """The larger of each pair of elements. Equal ones share the gradient."""
    return apply("maximum", a, b, name=name)


def minimum(a: Operand, b: Operand, name: str | None = None) -> Layer:
    """The smaller of each pair of elements. Equal ones share the gradient."""
    return apply("minimum", a, b, name=name)


@atomic
def clip(
    input: Operand,
    min: "Operand | None" = None,
    max: "Operand | None" = None,
    name: str | None = None,
) -> Layer:
    """`minimum(maximum(input, min), max)`. One of the bounds may be None."""
    if max is not None:
        return minimum(input if min is None else maximum(input, min), max, name)
    if min is None:
        raise Call("op.clip").error("give min, max or both")
    return maximum(input, min, name)


def where(condition: Operand, a: Operand, b: Operand, name: str | None = None) -> Layer:
    """The element of `a` where `condition` is not 0, and that of `b` elsewhere."""
    return apply("where", condition, a, b, name=name)


def stop_gradient(input: Operand, name: str | None = None) -> Layer:
    """The input itself, through which no gradient passes."""
    return apply("stop_gradient", input, name=name)


def dropout(input: Layer, rate: float, name: str | None = None) -> Layer:
    """In training, zero each element with probability `rate`, and divide the others by 1 - rate.

    Unlike `layer.dropout`, it changes nothing in testing and inference.
    """
    return apply("dropout", input, name=name, rate=Checks("op.dropout").real("rate", rate))


def matmul(a: Operand, b: Operand, name: str | None = None) -> Layer:
    """`a @ b`: the matrix product over the last two axes, within each row."""
    return apply("matmul", a, b, name=name)


def reshape(input: Operand, shape: int | Sequence[int]) -> Layer:
    """Each row with other axes. `shape` begins with -1, and one more -1 stands for what is left."""
    return _axes.reshape(input, shape)


def transpose(input: Operand, axes: Sequence[int] | None = None) -> Layer:
    """The axes in another order, which begins with 0. A parameter's are by default reversed."""
    return _axes.transpose(input, axes)


@atomic
def concat(inputs: Sequence[Operand], axis: int = -1, name: str | None = None) -> Layer:
    """The inputs joined along an axis, in which alone their shapes may differ."""
    call = Call("op.concat")
    (axis,) = _axes.whole_numbers(call.subject, "axis", [axis])
    parts = [as_layer(call, x) for x in call.items("inputs", inputs)]
    return apply("concat", *parts, name=name, axis=axis)


@atomic
def stack(inputs: Sequence[Operand], axis: int = 1, name: str | None = None) -> Layer:
    """Inputs of one shape, joined along a new axis."""
    call = Call("op.stack")
    parts = [as_layer(call, x) for x in call.items("inputs", inputs)]
    rank = parts[0].ndim + 1
    before = [slice(None)] * (call.whole("axis", axis, -rank, rank - 1) % rank)
    if not before and any(x._row.has_rows for x in parts):
        raise call.error(f"axis {axis} would lie in front of the rows, which must stay axis 0")
    return concat([x[(*before, None)] for x in parts], axis, name)


def sum(
    input: Operand, axis: Axis = None, keepdims: bool = False, name: str | None = None
) -> Layer:
    """The sum over one axis or several. Only a parameter can be summed over all."""
    return _axes.reduce("sum", input, axis, keepdims, name)


def mean(
    input: Operand, axis: Axis = None, keepdims: bool = False, name: str | None = None
) -> Layer:
    """The mean over one axis or several."""
    return _axes.reduce("mean", input, axis, keepdims, name)


def max(
    input: Operand, axis: Axis = None, keepdims: bool = False, name: str | None = None
) -> Layer:
    """The maximum over one axis or several. Equal maxima share the gradient."""
    return _axes.reduce("max", input, axis, keepdims, name)


def min(
    input: Operand, axis: Axis = None, keepdims: bool = False, name: str | None = None
) -> Layer:
    """The minimum over one axis or several. Equal minima share the gradient."""
    return _axes.reduce("min", input, axis, keepdims, name)


def logsumexp(
    input: Operand, axis: Axis = -1, keepdims: bool = False, name: str | None = None
) -> Layer:
    """ln(sum(exp(x))) over one axis or several, without overflow."""
    return _axes.reduce("logsumexp", input, axis, keepdims, name)


def softmax(input: Operand, name: str | None = None, *, axis: Axis = None) -> Layer:
    """exp(x) / sum(exp(x)) over one axis or several, by default the last.

    Without `axis`, that of a classic layer covers its whole row, and counts no element as more than
    64 below the largest.
    """
    if axis is None and isinstance(input, Layer) and input._row.is_classic:
        return _classic("softmax", activation.Softmax(), input, name)
    axes = _axes.whole_numbers("op.softmax", "axis", -1 if axis is None else axis)
    return apply("softmax", input, name=name, axis=axes)


def log_softmax(input: Operand, axis: Axis = -1, name: str | None = None) -> Layer:
    """x - logsumexp(x) over one axis or several."""
    axes = _axes.whole_numbers("op.log_softmax", "axis", axis)
    return apply("log_softmax", input, name=name, axis=axes)


def one_hot(ids: Layer, num_classes: int | None = None, name: str | None = None) -> Layer:
    """A row of zeros with a 1 at each id. `num_classes` is by default the size of `ids`."""
    call = Call("op.one_hot")
    ids = call.layer("ids", ids)
    count = ids.size if num_classes is None else call.whole("num_classes", num_classes)
    return apply("one_hot", ids, name=name, ids=0, num_classes=count)


@atomic
def cross_entropy(
    logits: Layer, label: Layer, smoothing: float = 0, name: str | None = None
) -> Layer:
    """-sum(target * log_softmax(logits)) over the last axis, for use as a cost.

    Args:
        logits: Scores before any softmax. A layer that ends in tanh, as `fc` does by default, or in
            another function that confines its results, is refused.
        label: An id for each row, or probabilities with the shape of `logits`.
        smoothing: The share of the target that is spread evenly over all classes.
        name: The layer's name.
    """
    call = Call("op.cross_entropy")
    logits, label = call.layer("logits", logits), call.layer("label", label)
    smoothing = call.real("smoothing", smoothing, 0, 1)
    if logits.activation is not None and logits.activation.name in _CONFINING:
        raise call.error(
            f"logits must be free to take any value, but {logits._title()} has a "
            f"{type(logits.activation).__name__} already; give it act=activation.Linear()"
        )
    if (function := logits.layer_type.removeprefix("op.")) in _CONFINING:
        raise call.error(f"{logits._title()} is a {function} already; give its input as the logits")
    last_name = None if smoothing else name
    if label._row.holds is not Holds.VALUES:
        cost = apply("cross_entropy", logits, label, name=last_name, ids=1)
    elif label.shape == logits.shape:
        # A class with no weight costs nothing, even where its logit is -inf.
        cost = sum(where(label == 0, 0, log_softmax(logits)) * label * -1, -1, name=last_name)
    else:
        raise call.error(f"the label has the shape {label.shape}, but the logits {logits.shape}")
    if not smoothing:
        return cost
    uniform = mean(log_softmax(logits), -1)
    return apply("subtract", (1 - smoothing) * cost, smoothing * uniform, name=name)
