"""Layers that are one op of the engine's registry, and their operands."""

import math
import numbers
import sys
from collections.abc import Callable, Sequence
from typing import Any

from sampan._base.checks import Checks
from sampan._graph.builder import Builder, ParamAttr
from sampan._graph.layer import Holds, Layer, Operand
from sampan._graph.names import atomic

MOST_CONSTANTS = 2**20  # they are text in the description


@atomic
def apply(
    op: str,
    *operands: Operand,
    name: str | None = None,
    ids: int | None = None,
    node: Callable[..., Layer] = Layer,
    **attrs: Any,
) -> Layer:
    """Apply an op by its name. `ids` is the position of an operand that holds ids."""
    build = Builder(f"op.{op}", name, f"op_{op}", node)
    for position, operand in enumerate(operands):
        x = build.layer("input", as_layer(build, operand))
        if position != ids and op != "reshape" and not _keeps_axes(x):
            # In a description only ops have axes, so those of an image are spelt out.
            x = apply("reshape", x, shape=list(x.shape))
        build.read_operand(x, Holds.IDS if position == ids else Holds.VALUES)
    with_rows = [x for x in build.inputs if x._row.has_rows]
    return build.finish(None, attrs, level=with_rows[0] if with_rows else 0)


def _keeps_axes(x: Layer) -> bool:
    is_op = x._record["type"].startswith("op.") or not x._row.has_rows
    return is_op or len(x._row.dims) == 1 or x._row.holds is Holds.IDS


def as_layer(checks: Checks, operand: object) -> Layer:
    """Return a layer as it is, and a number or an array as a constant."""
    if isinstance(operand, Layer):
        return operand
    shape: Sequence[int] = ()
    if isinstance(operand, numbers.Real):
        values = [operand if operand in (math.inf, -math.inf) else checks.real("it", operand)]
    else:
        shape, values = _numbers_of(checks, operand)
    # JSON has no infinity, so the largest double stands for it.
    largest = sys.float_info.max
    values = [max(-largest, min(float(x), largest)) for x in values]
    return apply("constant", shape=list(shape), values=values)


def _numbers_of(checks: Checks, operand: object) -> tuple[Sequence[int], list[Any]]:
    import numpy as np

    try:
        array = np.asarray(operand)
    except (TypeError, ValueError):
        array = np.asarray(None)
    if array.dtype.kind not in "biuf":
        raise checks.wrong_type("an operand", operand, "a layer, a number or an array of numbers")
    if not 0 < array.size <= MOST_CONSTANTS:
        raise checks.error(
            f"an array of {array.size:,} numbers cannot be a constant, which holds from 1 to "
            f"{MOST_CONSTANTS:,}; give many to a layer.parameter with attr.Param(is_static=True)"
        )
    if np.isnan(array).any() or np.ma.is_masked(operand):
        raise checks.error("a constant holds a NaN or a masked value")
    return array.shape, array.ravel().tolist()


@atomic
def parameter(shape: int | Sequence[int], attr: ParamAttr = None, name: str | None = None) -> Layer:
    """A trained array of one's own, for use with operators and `sampan.op`.

    It has no rows: its shape is just `shape`, and it is broadcast over the rows of other operands.
    The step of a group may use one that was made outside it.

    Args:
        shape: The extent of each axis.
        attr: An `attr.Param`, with the name of the parameter and its initial values. By default
            they are normal, with a deviation of 1 / sqrt(shape[0]).
        name: The layer's name. Unless `attr` names the parameter, that is `_<name>.w0`.
    """
    build = Builder("parameter", name, "parameter")
    dims = [build.whole("an extent of shape", n) for n in build.items("shape", shape)]
    build.weight(dims, attr)
    return build.finish(None, {"shape": dims}, level=0)
