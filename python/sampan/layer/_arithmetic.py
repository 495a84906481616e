"""The operators of `Layer`, as ordinary unnamed layers."""

import numbers

from sampan._base.checks import Checks
from sampan._errors import ModelTypeError
from sampan._graph.layer import OPERATIONS, Layer
from sampan._graph.names import atomic
from sampan.layer._mixed import mixed
from sampan.layer._rows import repeat, scaling, slope_intercept
from sampan.layer._terms import identity_projection


def _operand(x: Layer, other: object) -> Layer | float:
    if isinstance(other, Layer):
        return other
    checks = Checks(f"arithmetic on {x._title()}")
    if not isinstance(other, numbers.Real):
        raise checks.wrong_type("the other operand", other, "a layer or a number")
    return checks.real("the other operand", other)


@atomic
def _add(x: Layer, other: object) -> Layer:
    y = _operand(x, other)
    if not isinstance(y, Layer):
        return slope_intercept(x, intercept=y)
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
def _subtract(x: Layer, other: object) -> Layer:
    return _add(x, -_operand(x, other))


@atomic
def _subtract_from(x: Layer, other: object) -> Layer:
    return _add(-x, other)


def _multiply(x: Layer, other: object) -> Layer:
    y = _operand(x, other)
    if not isinstance(y, Layer):
        return slope_intercept(x, slope=y)
    if x.size == 1:
        return scaling(input=y, weight=x)
    if y.size == 1:
        return scaling(input=x, weight=y)
    raise Checks(f"the product of {x._title()} and {y._title()}").error(
        "one of them must have size 1; layer.mixed(input=layer.dotmul_operator(a, b)) multiplies "
        "element by element",
        ModelTypeError,
    )


OPERATIONS.update(add=_add, subtract=_subtract, subtract_from=_subtract_from, multiply=_multiply)
