"""The operators of `Layer`.

Those that classic PaddlePaddle had make the same layers on classic operands as they did there,
because the automatic names of later parameters depend on that. All others are ops.
"""

import functools
import math
import numbers
from collections.abc import Callable
from typing import Any

from sampan._base.checks import Checks
from sampan._errors import ModelError, ModelTypeError
from sampan._graph.layer import OPERATIONS, Layer, Operand
from sampan._graph.names import atomic
from sampan.layer._mixed import mixed
from sampan.layer._ops import apply
from sampan.layer._rows import repeat, scaling, slope_intercept
from sampan.layer._terms import identity_projection


def _is_finite_number(x: object) -> bool:
    return isinstance(x, numbers.Real) and x not in (math.inf, -math.inf)


def _are_classic(*operands: object) -> bool:
    """A CTC cost declares a size that it does not have, which only ops see through."""
    return all(
        isinstance(x, Layer) and x._row.is_classic and x.size == x._row.width for x in operands
    )


def _affine(x: Layer, slope: Any = 1.0, intercept: Any = 0.0) -> Layer:
    if x._row.is_classic:
        return slope_intercept(x, slope=slope, intercept=intercept)
    checks = Checks(f"arithmetic on {x._title()}")
    slope, intercept = (checks.real("the other operand", n) for n in (slope, intercept))
    return apply("affine", x, slope=slope, intercept=intercept)


def _is_classic_sum(x: Any, y: Any) -> bool:
    """Images of unequal sizes had no sum, and are broadcast."""
    if not _are_classic(x, y):
        return False
    return x.size == y.size or 1 in (x.size, y.size) or x.ndim == y.ndim == 2


@atomic
def _add(x: Any, y: Any) -> Layer:
    if _is_finite_number(y):
        return _affine(x, intercept=y)
    if not _is_classic_sum(x, y):
        return apply("add", x, y)
    if x.size != y.size:
        if x.size == 1:
            x, y = y, x
        if y.size != 1:
            raise Checks(f"the sum of {x._title()} and {y._title()}").error(
                "the sizes must be equal, or one of them 1", ModelTypeError
            )
        y = repeat(y, x.size)
    return mixed(input=[identity_projection(x), identity_projection(y)])


@atomic
def _subtract(x: Any, y: Any) -> Layer:
    if _is_finite_number(y):
        return _add(x, -float(y))
    if _is_finite_number(x):
        return _add(-y, x) if y._row.is_classic else _affine(y, -1.0, x)
    return _add(x, -y) if _is_classic_sum(x, y) else apply("subtract", x, y)


def _multiply(x: Any, y: Any) -> Layer:
    if _is_finite_number(y):
        return _affine(x, slope=y)
    if _are_classic(x, y) and 1 in (x.size, y.size):
        return scaling(input=y, weight=x) if x.size == 1 else scaling(input=x, weight=y)
    return apply("multiply", x, y)


def _power(x: Operand, y: Operand) -> Layer:
    """These exponents have vector kernels of their own."""
    if isinstance(y, numbers.Real) and (op := {2: "square", 0.5: "sqrt"}.get(float(y))):
        return apply(op, x)
    return apply("power", x, y)


class Mask(Layer):
    """The ones and zeros of a comparison."""

    def __bool__(self) -> bool:
        raise ModelError(
            f"{self._title()} is a comparison of numbers that only the batch will bring, so it is "
            "neither True nor False; use op.where or op.maximum, and & or | to join comparisons"
        )


class Equality(Layer):
    """The result of `==` or `!=`, which becomes a layer only when it is used as one.

    Lists and classic programs compare layers to tell them apart, so as a truth value it does that.
    """

    def __init__(self, x: Layer, y: Operand, equal: bool) -> None:
        self._pending = x, y, equal
        self._truth = (x is y) == equal

    def __bool__(self) -> bool:
        return self._truth

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__") or (pending := self.__dict__.pop("_pending", None)) is None:
            raise AttributeError(attribute)
        x, y, equal = pending
        apply("equal", *((x, y) if equal else (apply("equal", x, y), 0)), node=self._begin)
        return getattr(self, attribute)

    def _begin(self, *arguments: Any) -> Layer:
        super().__init__(*arguments)
        return self


def _op(name: str, node: type[Layer] = Layer) -> Callable[..., Layer]:
    return functools.partial(apply, name, node=node)


@atomic
def _both(x: Operand, y: Operand) -> Layer:
    return _negation(apply("maximum", _negation(x), _negation(y)))


@atomic
def _either(x: Operand, y: Operand) -> Layer:
    return _negation(apply("minimum", _negation(x), _negation(y)))


def _negation(x: Operand) -> Layer:
    return apply("equal", x, 0, node=Mask)


OPERATIONS.update(
    add=_add,
    subtract=_subtract,
    multiply=_multiply,
    divide=_op("divide"),
    power=_power,
    matmul=_op("matmul"),
    abs=_op("abs"),
    less=_op("less", Mask),
    less_equal=_op("less_equal", Mask),
    equality=Equality,
    both=_both,
    either=_either,
    negation=_negation,
)
