"""Indexing, reshaping and reducing a layer as NumPy spells it. Axis 0 holds the rows."""

import numbers
from collections.abc import Sequence
from typing import Any

from sampan._base.checks import LARGEST_WHOLE, Checks, show
from sampan._errors import ModelTypeError
from sampan._graph.call import Call
from sampan._graph.layer import OPERATIONS, Axis, Layer, Operand
from sampan._graph.names import atomic
from sampan.layer._ops import MOST_CONSTANTS, apply, as_layer


def whole_numbers(subject: str, argument: str, given: object) -> list[int]:
    """Return one whole number or several, of either sign, as a list."""
    given = given.tolist() if hasattr(given, "tolist") else given
    items = given if isinstance(given, list | tuple | range) else [given]
    checks = Checks(subject)
    if items[MOST_CONSTANTS:]:  # a range may be too long even for len
        raise checks.error(
            f"{argument} is {show(items)}, but may have at most {MOST_CONSTANTS:,} numbers"
        )
    return [checks.whole(argument, item, -LARGEST_WHOLE) for item in items]


def _unpacked(arguments: Sequence[Any]) -> Any:
    """`f(1, 2)` and `f((1, 2))` mean the same."""
    return arguments[0] if len(arguments) == 1 else arguments


def reshape(x: Operand, *shape: Any) -> Layer:
    """Give each row other axes."""
    return apply("reshape", x, shape=whole_numbers("reshape", "shape", _unpacked(shape)))


@atomic
def transpose(x: Operand, *axes: Any) -> Layer:
    """Put the axes in another order, by default the reverse."""
    x = as_layer(Checks("transpose"), x)
    order = _unpacked(axes)
    if order is None or not axes:
        order = range(x.ndim)[::-1]
    return apply("transpose", x, axes=whole_numbers("transpose", "axes", order))


@atomic
def reduce(op: str, x: Operand, axis: Axis, keepdims: bool, name: str | None = None) -> Layer:
    """Apply a reduction by its name."""
    checks = Checks(op)
    x = as_layer(checks, x)
    if axis is None and x._row.has_rows:
        raise checks.error(
            f"give axis=, such as axis=1, since {x._title()} cannot be reduced over its rows. "
            "Training sums the rows of a cost, and layer.pooling those of a sequence"
        )
    axes = whole_numbers(op, "axis", range(x.ndim) if axis is None else axis)
    return apply(op, x, name=name, axis=axes, keepdims=bool(keepdims))


@atomic
def _index(x: Layer, key: object) -> Layer:
    call = Call(f"indexing {x._title()}")
    items = _one_for_each_axis(call, x, list(key) if isinstance(key, tuple) else [key])
    lists = [item for item in items if isinstance(item, list)]
    if lists and len(lists) + sum(isinstance(item, int) for item in items) > 1:
        raise call.error("a list cannot stand beside another list or a number; index twice")
    shape, axis = [], 0
    for item in items:
        if item is None:
            shape.append(1)
            continue
        if isinstance(item, slice) and item != slice(None):
            kept = range(x.shape[axis])[item]
            x = apply("slice", x, axis=axis, start=kept.start, step=kept.step, count=len(kept))
        elif not isinstance(item, slice):
            x = apply("take", x, axis=axis, indices=item if isinstance(item, list) else [item])
        if not isinstance(item, int):
            shape.append(x.shape[axis])
        axis += 1
    return x if tuple(shape) == x.shape else reshape(x, shape)


def _one_for_each_axis(call: Call, x: Layer, given: list[object]) -> list[Any]:
    items = [_index_item(call, item) for item in given]
    missing = x.ndim - sum(item is not None and item is not ... for item in items)
    if missing < 0 or items.count(...) > 1:
        raise call.error(f"there are too many indices for the shape {x.shape}")
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * missing
    if x._row.has_rows and items[0] != slice(None):
        raise call.error(
            "axis 0 holds the rows, so the index must begin with ':', as in x[:, 2:5]. Sequence "
            "layers such as layer.last_seq choose rows"
        )
    return items


def _index_item(call: Call, item: object) -> Any:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        bounds = [
            None if n is None else call.whole("a bound of a slice", n, -LARGEST_WHOLE)
            for n in (item.start, item.stop, item.step)
        ]
        if bounds[2] == 0:
            raise call.error("the step of a slice cannot be 0")
        return slice(*bounds)
    if isinstance(item, Layer):
        raise call.error(
            "a layer cannot be an index; multiply by op.one_hot(ids) and sum, or use op.where",
            ModelTypeError,
        )
    item = item.tolist() if hasattr(item, "tolist") else item
    if not isinstance(item, numbers.Real | list | tuple | range):
        raise call.wrong_type("an index", item, "a number, a slice, a list, None or ...")
    positions = whole_numbers(call.subject, "an index", item)
    return positions[0] if isinstance(item, numbers.Real) else positions


OPERATIONS.update(index=_index, reshape=reshape, transpose=transpose, reduce=reduce)
