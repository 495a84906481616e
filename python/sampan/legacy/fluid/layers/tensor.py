"""Making, converting and joining tensors."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from sampan.legacy.fluid import unique_name
from sampan.legacy.fluid._helper import LayerHelper, as_param_attr, integers
from sampan.legacy.fluid._helper import persistable as _declare
from sampan.legacy.fluid._types import element_type, numpy_type
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.initializer import Constant, Initializer
from sampan.legacy.fluid.layers._fallback import any_layer

__all__ = [
    "argmax",
    "assign",
    "cast",
    "concat",
    "create_global_var",
    "create_parameter",
    "create_tensor",
    "fill_constant",
    "fill_constant_batch_size_like",
    "ones",
    "sums",
    "zeros",
]


def create_tensor(dtype: Any, name: str | None = None, persistable: bool = False) -> Variable:
    """Declare a variable for an op to write."""
    helper = LayerHelper("create_tensor", name)
    return helper.block.create_var(helper.name, dtype=dtype, persistable=persistable)


def create_parameter(
    shape: Sequence[int],
    dtype: Any,
    name: str | None = None,
    attr: Any = None,
    is_bias: bool = False,
    default_initializer: Initializer | None = None,
) -> Variable:
    """Declare a parameter. `name` is its whole name."""
    attr = as_param_attr("create_parameter", attr)
    attr = dataclasses.replace(attr, name=attr.name or name)
    return LayerHelper("create_parameter", name).parameter(
        attr, shape, default_initializer, is_bias, dtype
    )


def create_global_var(
    shape: Sequence[int],
    value: float,
    dtype: Any,
    persistable: bool = False,
    force_cpu: bool = False,
    name: str | None = None,
) -> Variable:
    """Declare a variable that starts as `value`: once if it is persistable, or else in each run."""
    helper = LayerHelper("global_var", name or unique_name.generate("_generated_var"))
    sizes = integers(helper.kind, shape)
    if persistable:
        return _declare(helper.name, sizes, dtype, Constant(value))
    block = helper.block.program.global_block()
    var = block.create_var(helper.name, stop_gradient=True)
    block.append_op("fill_constant", {}, {"Out": var}, _fill(sizes, dtype, value), first=True)
    return var


def _fill(shape: Any, dtype: Any, value: float) -> dict[str, Any]:
    exact = float(value) if numpy_type(dtype).kind == "f" else int(value)
    sizes = integers("fill_constant", shape)
    return {
        "shape": sizes,
        "dtype": int(element_type(dtype)),
        "value": float(value),
        "str_value": repr(exact),
    }


def fill_constant(
    shape: Sequence[int],
    dtype: Any,
    value: float,
    force_cpu: bool = False,
    out: Variable | None = None,
    name: str | None = None,
) -> Variable:
    """Return one number in that shape."""
    return LayerHelper("fill_constant", name).op(
        "fill_constant", {}, out, **_fill(shape, dtype, value)
    )


def fill_constant_batch_size_like(
    input: Variable,
    shape: Sequence[int],
    dtype: Any,
    value: float,
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
    force_cpu: bool = False,
) -> Variable:
    """Return one number in that shape, with a row for each of the input's rows or sequences."""
    kind, axes = (
        "fill_constant_batch_size_like",
        {"input_dim_idx": input_dim_idx, "output_dim_idx": output_dim_idx},
    )
    return LayerHelper(kind).op(kind, {"Input": input}, **_fill(shape, dtype, value), **axes)


def zeros(shape: Sequence[int], dtype: Any, force_cpu: bool = False) -> Variable:
    """Return zeros."""
    return fill_constant(shape, dtype, 0)


def ones(shape: Sequence[int], dtype: Any, force_cpu: bool = False) -> Variable:
    """Return ones."""
    return fill_constant(shape, dtype, 1)


def cast(x: Variable, dtype: Any) -> Variable:
    """Convert the elements. Integers are rounded towards zero."""
    helper = LayerHelper("cast")
    types = {"in_dtype": int(helper.variable(x).dtype), "out_dtype": int(element_type(dtype))}
    return helper.op("cast", {"X": x}, **types)


def concat(input: Sequence[Variable], axis: int = 0, name: str | None = None) -> Variable:
    """Join tensors along an axis."""
    return LayerHelper("concat", name).op("concat", {"X": input}, axis=axis)


def sums(input: Sequence[Variable], out: Variable | None = None) -> Variable:
    """Add tensors of one shape."""
    return LayerHelper("sum").op("sum", {"X": input}, out)


def assign(input: Any, output: Variable | None = None) -> Variable:
    """Copy a variable or an array, into a new variable unless one is given."""
    helper = LayerHelper("assign")
    if isinstance(input, Variable):
        return helper.op("assign", {"X": input}, output)
    array = np.atleast_1d(input)
    kind = {"f": "fp32", "b": "bool"}.get(
        array.dtype.kind, "int64" if array.itemsize == 8 else "int32"
    )
    dtype = element_type("float32" if kind == "fp32" else array.dtype)
    attrs = {
        "shape": list(array.shape),
        "dtype": int(dtype),
        f"{kind}_values": array.ravel().tolist(),
    }
    return helper.op("assign_value", {}, output, **attrs)


def argmax(x: Variable, axis: int = 0) -> Variable:
    """Return the position of the first maximum along an axis."""
    return LayerHelper("arg_max").op("arg_max", {"X": x}, axis=axis)


__getattr__ = any_layer(__name__)
