"""The ops that run between the engine's stretches: first values, counters, conditions and arrays.

The engine computes in float32, which would lose a count above 2**24. So single integers and
booleans stay on the host, where the loops that they steer are run too.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from sampan import _core
from sampan.legacy.fluid._lowering.arithmetic import filled_with
from sampan.legacy.fluid._lowering.builder import Form
from sampan.legacy.fluid._operator import Definitions, Operator
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid._types import BOOL, Shape, VarType, numpy_type

# Their functions take a Host first.
HOST_OPS = Definitions()
host_op = HOST_OPS.define

_FP32 = int(VarType.FP32)
# An array may be written this far beyond its end.
_LARGEST_GAP = 1 << 20


@dataclasses.dataclass
class Host:
    """The run, and the op that is at work."""

    context: Context
    op: Operator


@dataclasses.dataclass
class TensorArray:
    """The value of an array variable. Unlike others it changes, so its ops keep their order."""

    items: list[Value | None] = dataclasses.field(default_factory=list)


@host_op()
def fill_constant(
    host: Host, *, shape: Shape = (), dtype: int = _FP32, value: float = 0.0, str_value: str = ""
) -> Value:
    return Value.of(np.full(shape, filled_with(value, str_value), numpy_type(dtype)))


@host_op()
def assign_value(
    host: Host,
    *,
    shape: Shape = (),
    dtype: int = _FP32,
    fp32_values: tuple[float, ...] = (),
    int32_values: Shape = (),
    int64_values: Shape = (),
    bool_values: Shape = (),
) -> Value:
    values = fp32_values or int32_values or int64_values or bool_values
    return Value.of(np.array(values, numpy_type(dtype)).reshape(shape))


def _drawn(
    host: Host, shape: Shape, dtype: int, seed: int, *settings: Any, salt: str = ""
) -> Value:
    """Draw initial values as a function of the seed, the variable's name and the position."""
    name = host.op.result + salt
    mean, spread, uniform = settings
    reals = _core.draw_values(name, shape, mean, spread, uniform, seed % 2**64 or host.context.seed)
    return Value(reals, tuple(shape), Form(tuple(shape), numpy_type(dtype), False), [])


@host_op()
def uniform_random(
    host: Host,
    *,
    shape: Shape = (),
    dtype: int = _FP32,
    min: float = -1.0,
    max: float = 1.0,
    seed: int = 0,
) -> Value:
    return _drawn(host, shape, dtype, seed, (min + max) / 2, (max - min) / 2, True)


@host_op("gaussian_random", "truncated_gaussian_random")
def gaussian_random(
    host: Host,
    *,
    shape: Shape = (),
    dtype: int = _FP32,
    mean: float = 0.0,
    std: float = 1.0,
    seed: int = 0,
) -> Value:
    drawn = _drawn(host, shape, dtype, seed, mean, std, False)
    if host.op.type == "gaussian_random":
        return drawn
    values = drawn.array()
    low, high = (values.dtype.type(mean + sign * 2 * abs(std)) for sign in (-1, 1))
    while count := int(np.count_nonzero(outside := (values < low) | (values > high))):
        salt = f"/{count}/{values[outside][0]}"
        values[outside] = _drawn(host, (count,), dtype, seed, mean, std, False, salt=salt).array()
    return Value.of(values)


def _remainder(x: Any, y: Any) -> Any:
    with np.errstate(divide="raise"):
        return np.fmod(x, y)


def _quotient(x: Any, y: Any) -> Any:
    return (x - _remainder(x, y)) // y  # towards zero


_ON_COUNTERS: dict[str, Callable[[Any, Any], Any]] = {
    "elementwise_add": np.add,
    "elementwise_sub": np.subtract,
    "elementwise_mul": np.multiply,
    "elementwise_div": _quotient,
    "elementwise_floordiv": _quotient,
    "elementwise_mod": _remainder,
    "elementwise_max": np.maximum,
    "elementwise_min": np.minimum,
    "less_than": np.less,
    "less_equal": np.less_equal,
    "greater_than": np.greater,
    "greater_equal": np.greater_equal,
    "equal": np.equal,
    "not_equal": np.not_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
}


@host_op(*_ON_COUNTERS)
def on_counters(host: Host, x: Value, y: Value) -> Value:
    return Value.of(_ON_COUNTERS[host.op.type](x.array(), y.array()))


@host_op()
def logical_not(host: Host, x: Value) -> Value:
    return Value.of(np.logical_not(x.array()))


@host_op()
def increment(host: Host, x: Value, *, step: float = 1.0) -> Value:
    return Value.of(x.array() + int(step))


@host_op()
def assign(host: Host, x: Value) -> Value:
    return x


@host_op()
def cast(host: Host, x: Value, *, out_dtype: int = _FP32) -> Value:
    return Value.of(x.array().astype(numpy_type(out_dtype)), x.lod, x.form.has_rows)


@host_op("sum")
def add_up(host: Host, x: list[Value]) -> Value:
    return Value.of(sum((term.array() for term in x[1:]), x[0].array()))


@host_op()
def is_empty(host: Host, x: Value) -> Value:
    return Value.of(np.array([math.prod(x.shape) == 0], BOOL))


@host_op()
def write_to_array(host: Host, x: Value, i: Value, array: TensorArray) -> TensorArray:
    index, items = i.item(), array.items
    if not 0 <= index <= len(items) + _LARGEST_GAP:
        host.op.refuse(f"the index is {index}, and the array has {len(items)} elements")
    items += [None] * (index + 1 - len(items))
    items[index] = x
    return array


@host_op()
def read_from_array(host: Host, x: TensorArray, i: Value) -> Value:
    index = i.item()
    found: Value | None = x.items[index] if 0 <= index < len(x.items) else None
    if found is None:
        host.op.refuse(f"element {index} was not written; the array has {len(x.items)} elements")
    return found


@host_op()
def lod_array_length(host: Host, x: TensorArray) -> Value:
    return Value.of(np.array([len(x.items)], np.int64))


@host_op(gives="CountOut OldCountOut Full")
def average_window(
    host: Host,
    count: Value,
    old_count: Value,
    updates: Value,
    *,
    rate: float = 0.0,
    least: int = 0,
    most: int = 0,
) -> tuple[Value, ...]:
    """Count a step of ModelAverage, and say whether the window is full."""
    held = count.item() + 1
    is_full = held >= max(least, min(most, int(updates.item() * rate)))
    counts = (0, held) if is_full else (held, old_count.item())
    return *(Value.of(np.array([n], np.int64)) for n in counts), Value.of(np.array([is_full]))


@host_op("callback")
def call_back(host: Host, x: list[Value] = [], *, function: Any = None) -> list[Value]:  # noqa: B006
    """Hand over to a reader or to a parameter server. No file can hold this op."""
    return list(function(host.context, x))
