"""Rules for element-wise ops, constants and matrix products."""

import math
from collections.abc import Callable

import numpy as np

from sampan.legacy.fluid._lowering.builder import Builder, Symbol, per_sample, rule
from sampan.legacy.fluid._types import BOOL, Shape, VarType, numpy_type

_MOST_SPELT = 4096  # numbers of a filled constant

_Binary = Callable[[Builder, Symbol, Symbol], Symbol]


def truncated(b: Builder, x: Symbol) -> Symbol:
    """Round towards zero."""
    size = b.op("floor", b.op("abs", x))
    return b.op("where", b.op("less", x, 0), size * -1, size)


def _quotient(b: Builder, x: Symbol, y: Symbol) -> Symbol:
    return x / y if x.dtype.kind == "f" else truncated(b, x / y)


def _is_true(b: Builder, x: Symbol) -> Symbol:
    return 1 - b.op("equal", x, 0)


# Of equal operands, the second gets the gradient of a maximum or a minimum.
_ARITHMETIC: dict[str, _Binary] = {
    "elementwise_add": lambda b, x, y: x + y,
    "elementwise_sub": lambda b, x, y: x - y,
    "elementwise_mul": lambda b, x, y: x * y,
    "elementwise_div": _quotient,
    "elementwise_floordiv": lambda b, x, y: truncated(b, x / y),
    "elementwise_mod": lambda b, x, y: x - truncated(b, x / y) * y,
    "elementwise_pow": lambda b, x, y: b.op("power", x, y),
    "elementwise_max": lambda b, x, y: b.op(
        "where", b.op("less", x, y) + b.op("equal", x, y), y, x
    ),
    "elementwise_min": lambda b, x, y: b.op("where", b.op("less", x, y), x, y),
}
_COMPARISONS: dict[str, _Binary] = {
    "less_than": lambda b, x, y: b.op("less", x, y),
    "less_equal": lambda b, x, y: b.op("less_equal", x, y),
    "greater_than": lambda b, x, y: b.op("less", y, x),
    "greater_equal": lambda b, x, y: b.op("less_equal", y, x),
    "equal": lambda b, x, y: b.op("equal", x, y),
    "not_equal": lambda b, x, y: 1 - b.op("equal", x, y),
    "logical_and": lambda b, x, y: x * y,
    "logical_or": lambda b, x, y: b.op("maximum", x, y),
}


def _placed(b: Builder, x: Symbol, rank: int, axis: int) -> Symbol:
    """Give the operand of lower rank axes of extent 1 on both sides."""
    shape = x.shape
    axis = rank - len(shape) if axis == -1 else axis
    while len(shape) > max(rank - axis, x.has_rows) and shape[-1] == 1:
        shape = shape[:-1]
    if not 0 <= axis <= rank - len(shape):
        b.current.refuse(f"the shape {x.shape} does not fit {rank} axes from axis {axis} on")
    x = b.whole(x) if axis else x
    return b.with_dims(x, ((1,) * axis + shape + (1,) * (rank - axis - len(shape)))[x.has_rows :])


def lined_up(b: Builder, x: Symbol, y: Symbol, axis: int = -1) -> tuple[Symbol, Symbol]:
    """Return operands that the engine broadcasts as Fluid does."""
    if len(x.shape) >= len(y.shape):
        y = _placed(b, y, len(x.shape), axis)
    else:
        x = _placed(b, x, len(y.shape), axis)

    def beside(one: Symbol, other: Symbol) -> Symbol:
        if not other.has_rows:
            return one
        return b.whole(one) if one.shape[0] == 1 != other.shape[0] else b.rows(one)

    x, y = beside(x, y), beside(y, x)
    return x, b.align(y, x) if x.has_rows and y.has_rows else y


def _with_bias(b: Builder, x: Symbol, y: Symbol, axis: int) -> Symbol | None:
    """Let the product or the convolution that made x add y itself, if y is a bias for it."""
    record = b.records.get(x.layer, {})
    channels = record.get("attrs", {}).get("num_filters", record.get("size"))
    fits = (
        record.get("type") in ("fc", "img_conv")
        and not record["bias"]
        and b.is_parameter(y)
        and y.shape == x.dims[:1] == (channels,)
        and (axis == 1 or (axis == -1 and len(x.shape) == 2))
    )
    if not fits:
        return None
    fields = {key: record[key] for key in ("inputs", "roles", "weights", "attrs")}
    return x.but(layer=b.append(record["type"], x.width, bias=b.weight(y), **fields))


@rule(*_ARITHMETIC, *_COMPARISONS)
def elementwise(b: Builder, x: Symbol, y: Symbol, *, axis: int = -1) -> Symbol:
    kind = b.current.type
    if kind == "elementwise_add" and (biased := _with_bias(b, x, y, axis)):
        return biased
    left, right = lined_up(b, x, y, axis)
    result = (_ARITHMETIC.get(kind) or _COMPARISONS[kind])(b, left, right)
    shows_offsets = x.shows_offsets and x.has_rows
    return result.but(dtype=BOOL if kind in _COMPARISONS else x.dtype, shows_offsets=shows_offsets)


@rule("sum")
def add_up(b: Builder, x: list[Symbol]) -> Symbol:
    total = x[0]
    for term in x[1:]:
        if term.shape[1:] != total.shape[1:]:
            b.current.refuse(f"its terms have the shapes {total.shape} and {term.shape}")
        total, term = lined_up(b, total, term)
        total += term
    return total


@rule("sigmoid", "tanh", "relu", "log", "exp", "sqrt", "abs", "square", "softsign", "cos", "floor")
def function(b: Builder, x: Symbol) -> Symbol:
    return b.op(b.current.type, x, dims=x.dims)


@rule()
def relu6(b: Builder, x: Symbol, *, threshold: float = 6.0) -> Symbol:
    return b.op("where", b.op("less", threshold, x), threshold, b.op("relu", x)).but(dtype=x.dtype)


@rule()
def clip(b: Builder, x: Symbol, *, min: float = 0.0, max: float = 0.0) -> Symbol:
    return b.op("minimum", b.op("maximum", x, min), max)


@rule()
def sign(b: Builder, x: Symbol) -> Symbol:
    return b.op("less", x * -1, 0) - b.op("less", x, 0)


@rule()
def logical_not(b: Builder, x: Symbol) -> Symbol:
    return 1 - x


@rule()
def scale(
    b: Builder, x: Symbol, *, scale: float = 1.0, bias: float = 0.0, bias_after_scale: bool = True
) -> Symbol:
    if (scale, bias) == (1, 0):
        return x
    y = x.affine(scale, bias if bias_after_scale else scale * bias)
    return y if x.dtype.kind == "f" else truncated(b, y)


@rule()
def increment(b: Builder, x: Symbol, *, step: float = 1.0) -> Symbol:
    return x + step


@rule()
def assign(b: Builder, x: Symbol) -> Symbol:
    return x


@rule()
def cast(b: Builder, x: Symbol, *, out_dtype: int = int(VarType.FP32)) -> Symbol:
    dtype = numpy_type(out_dtype)
    if dtype.kind == "f":
        x = b.reals(x)
    elif dtype == BOOL:
        x = _is_true(b, x)
    elif x.dtype.kind == "f":
        x = truncated(b, b.op("stop_gradient", x))
    return x.but(dtype=dtype)


@rule()
def dropout(
    b: Builder,
    x: Symbol,
    *,
    dropout_prob: float = 0.5,
    is_test: bool = False,
    dropout_implementation: str = "downgrade_in_infer",
) -> Symbol:
    if not 0 <= dropout_prob <= 1:
        b.current.refuse(f"dropout_prob is {dropout_prob}, but must be from 0 to 1")
    if dropout_implementation not in ("downgrade_in_infer", "upscale_in_train"):
        b.current.refuse(
            f"dropout_implementation is {dropout_implementation!r}, but must be "
            "'downgrade_in_infer' or 'upscale_in_train'"
        )
    upscales, kept = dropout_implementation == "upscale_in_train", 1 - dropout_prob
    if is_test or kept in (0, 1):
        return x * (1 if upscales and is_test else kept)
    b.draws = True
    y = b.layer("dropout", {"input": b.rows(x)}, x.shape[1:], fields={"drop_rate": dropout_prob})
    return y * (1 / kept) if upscales else y


def filled_with(value: float, str_value: str) -> float:
    """Return the number of a fill. Files hold it as a float32, and in full as a text."""
    if not str_value:
        return value
    return int(str_value) if str_value.lstrip("-").isdecimal() else float(str_value)


@rule()
def fill_constant(
    b: Builder,
    *,
    shape: Shape = (),
    dtype: int = int(VarType.FP32),
    value: float = 0.0,
    str_value: str = "",
) -> Symbol:
    b.require_small(count := math.prod(shape))
    number = filled_with(value, str_value)
    if count <= _MOST_SPELT or min(shape) < 0:
        return b.constant(np.full(shape, number)).but(dtype=numpy_type(dtype))
    # A description holds constants as text, so a large one is cut from a column times a row.
    side = math.isqrt(count) + 1
    square = b.op("multiply", b.constant(np.full((side, 1), number)), b.constant(np.ones(side)))
    kept = b.op("slice", b.op("reshape", square, shape=[-1]), axis=0, start=0, step=1, count=count)
    return b.op("reshape", kept, shape=list(shape)).but(dtype=numpy_type(dtype))


def _row_per_sequence(b: Builder, x: Symbol) -> Symbol:
    """Return any one number for each innermost sequence."""
    steps = b.apply("fill_rows", [x], (1,), x, width=1, value=0)
    level = "seq" if x.level == 2 else "non-seq"
    return per_sample(b.layer("first_seq", {"input": steps}, (1,), agg_level=level), x.level - 1)


@rule()
def fill_constant_batch_size_like(
    b: Builder,
    input: Symbol,
    *,
    shape: Shape = (),
    dtype: int = int(VarType.FP32),
    value: float = 0.0,
    str_value: str = "",
    input_dim_idx: int = 0,
    output_dim_idx: int = 0,
) -> Symbol:
    if input.lod_level and input_dim_idx == 0:
        input = _row_per_sequence(b, input)
    extents = list(shape)
    extents[output_dim_idx] = input.shape[input_dim_idx]
    if extents[output_dim_idx] >= 0:
        return fill_constant(b, shape=tuple(extents), dtype=dtype, value=value, str_value=str_value)
    if output_dim_idx != 0:
        b.current.not_covered("it with the rows on another axis than the first")
    dims, number = tuple(extents[1:]), filled_with(value, str_value)
    y = b.apply("fill_rows", [input], dims, input, width=math.prod(dims), value=number)
    return y.but(dtype=numpy_type(dtype), shows_offsets=False)


@rule()
def assign_value(
    b: Builder,
    *,
    shape: Shape = (),
    dtype: int = int(VarType.FP32),
    fp32_values: tuple[float, ...] = (),
    int32_values: Shape = (),
    int64_values: Shape = (),
    bool_values: Shape = (),
) -> Symbol:
    values = fp32_values or int32_values or int64_values or bool_values
    return b.constant(np.reshape(values, shape)).but(dtype=numpy_type(dtype))


def product(b: Builder, x: Symbol, weights: Symbol) -> Symbol:
    """Multiply the last axis of x by a matrix."""
    if x.shape[-1] != weights.shape[0]:
        b.current.refuse(
            f"{x.layer!r} gives vectors of {x.shape[-1]} numbers, but {weights.layer!r} has the "
            f"shape {weights.shape}"
        )
    if x.has_rows and len(x.dims) == 1 and b.is_parameter(weights):
        return b.layer("fc", {"input": b.reals(x)}, weights.shape[1:], [weights])
    return b.op("matmul", x, weights)


@rule()
def mul(
    b: Builder, x: Symbol, y: Symbol, *, x_num_col_dims: int = 1, y_num_col_dims: int = 1
) -> Symbol:
    y = b.whole(y)
    if not (0 < x_num_col_dims < len(x.shape) and 0 < y_num_col_dims < len(y.shape)):
        b.current.refuse(
            f"it cannot flatten {x.shape} after {x_num_col_dims} axes, and {y.shape} after "
            f"{y_num_col_dims}"
        )
    kept, columns = x.shape[x.has_rows : x_num_col_dims], y.shape[y_num_col_dims:]
    vectors = b.with_dims(x, (*kept, math.prod(x.shape[x_num_col_dims:])))
    matrix = b.with_dims(y, (math.prod(y.shape[:y_num_col_dims]), math.prod(columns)))
    return b.with_dims(product(b, vectors, matrix), (*kept, *columns))


@rule()
def matmul(
    b: Builder,
    x: Symbol,
    y: Symbol,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: float = 1.0,
) -> Symbol:
    def transposed(matrices: Symbol) -> Symbol:
        *batch, rows, columns = range(len(matrices.shape))
        return b.op("transpose", matrices, axes=[*batch, columns, rows])

    if transpose_x and len(x.shape) > 1:
        x = transposed(b.whole(x) if len(x.shape) == 2 else x)
    y = b.whole(y) if len(y.shape) <= 2 else y
    if transpose_y and len(y.shape) > 1:
        y = transposed(y)
    return b.op("matmul", x, y) * alpha


@rule("lookup_table", "lookup_table_v2")
def lookup_table(b: Builder, ids: Symbol, w: Symbol, *, padding_idx: int = -1) -> Symbol:
    ids = b.ids(ids)
    kept = ids.dims
    if b.current.type == "lookup_table":
        if kept[-1:] not in ((1,), ()):
            b.current.refuse(f"the ids have the shape {ids.shape}, whose last axis must be 1")
        kept = kept[:-1]
    if padding_idx != -1:
        ids = b.apply("replace_id", [ids], ids.dims, ids, id=padding_idx, by=-1).but(holds_ids=True)
    _, width = w.shape
    return b.apply("lookup", [ids, b.whole(w)], (*kept, width), ids).but(dtype=w.dtype)
