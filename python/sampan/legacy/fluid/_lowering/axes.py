"""Rules for the ops that move, cut, join or reduce axes."""

import itertools
import math
from collections.abc import Iterable

from sampan.legacy.fluid._lowering.builder import Builder, Symbol, rule
from sampan.legacy.fluid._types import FLOAT32, INT64, Shape


def _axis(b: Builder, axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        b.current.refuse(f"axis {axis} is out of bounds for {rank} axes")
    return axis % rank


def _along(b: Builder, x: Symbol, axes: Iterable[int]) -> Symbol:
    """Return x in a form in which an op can work along these axes."""
    return b.whole(x) if any(_axis(b, axis, len(x.shape)) == 0 for axis in axes) else x


def _reshaped(b: Builder, x: Symbol, shape: Iterable[int]) -> Symbol:
    return b.with_dims(x, tuple(shape)[x.has_rows :])


def as_matrix(b: Builder, x: Symbol) -> Symbol:
    """Return a row for each vector along the last axis."""
    x = _along(b, x, [-1])
    width = x.shape[-1]
    return (
        b.with_dims(x, (width,)) if x.has_rows else b.rows(x.but(shape=(x.width // width, width)))
    )


def from_matrix(b: Builder, y: Symbol, x: Symbol, last: Shape) -> Symbol:
    """Undo `as_matrix(x)` for a result whose last axes are `last`."""
    if len(x.shape) == 1 or not x.has_rows:
        y = y.but(shape=(math.prod(x.shape[:-1]), *y.dims))
        return b.with_dims(b.whole(y), (*x.shape[:-1], *last))
    return b.with_offsets_of(b.with_dims(y, (*x.dims[:-1], *last)), x)


@rule("reshape", "reshape2")
def reshape(b: Builder, x: Symbol, *, shape: Shape = ()) -> Symbol:
    wanted = [x.shape[i] if extent == 0 else extent for i, extent in enumerate(shape)]
    if not wanted or min(wanted) < -1 or list(shape).count(-1) > 1:
        b.current.refuse(f"shape is {shape}, but must hold sizes, zeros, and at most one -1")
    if -1 in wanted[1:] or not x.has_rows:
        # The open extent follows from one row if the rows stay, and otherwise from all of them.
        first = int(x.has_rows and wanted[0] == x.shape[0])
        if x.shape[0] < 0 and not first:
            b.current.not_covered(f"it with {shape}, where the size of an axis varies by batch")
        known = math.prod(extent for extent in wanted[first:] if extent > 0)
        rest = math.prod(x.shape[first:]) // known
        wanted[first:] = [rest if extent < 0 else extent for extent in wanted[first:]]
    y = _reshaped(b, x, wanted)
    if y.has_rows and wanted[0] > 0 and y.shape[0] != wanted[0]:
        return b.rows(b.whole(y.but(shape=tuple(wanted))))  # checks the number of rows
    return y


@rule("transpose", "transpose2")
def transpose(b: Builder, x: Symbol, *, axis: Shape = ()) -> Symbol:
    x = b.whole(x) if axis[0] != 0 else x
    return b.op("transpose", x, axes=axis).but(shows_offsets=False)


@rule("squeeze", "squeeze2")
def squeeze(b: Builder, x: Symbol, *, axes: Shape = ()) -> Symbol:
    chosen = {_axis(b, axis, len(x.shape)) for axis in axes} or range(x.has_rows, len(x.shape))
    x = _along(b, x, chosen)
    return _reshaped(b, x, (n for i, n in enumerate(x.shape) if n != 1 or i not in chosen))


@rule("unsqueeze", "unsqueeze2")
def unsqueeze(b: Builder, x: Symbol, *, axes: Shape = ()) -> Symbol:
    for axis in axes:
        place = _axis(b, axis, len(x.shape) + 1)
        x = b.whole(x) if place == 0 else x
        x = _reshaped(b, x, (*x.shape[:place], 1, *x.shape[place:]))
    return x


def _cut(b: Builder, x: Symbol, axis: int, start: int, end: int) -> Symbol:
    kept = range(x.shape[axis])[start:end]
    return b.op("slice", x, axis=axis, start=kept.start, step=1, count=len(kept))


@rule("slice")
def slice_axes(
    b: Builder,
    input: Symbol,
    *,
    axes: Shape = (),
    starts: Shape = (),
    ends: Shape = (),
    decrease_axis: Shape = (),
) -> Symbol:
    x = _along(b, input, axes)
    for axis, start, end in zip(axes, starts, ends, strict=True):
        x = _cut(b, x, axis, start, end)
    return squeeze(b, x, axes=decrease_axis) if decrease_axis else x


@rule()
def split(
    b: Builder, x: Symbol, *, axis: int = 0, num: int = 0, sections: Shape = ()
) -> list[Symbol]:
    x = _along(b, x, [axis])
    extent = x.shape[axis]
    sizes = [extent // num] * min(num, extent) if num > 0 else list(sections)
    sizes = [extent - sum(sizes) - 1 if size == -1 else size for size in sizes]
    if sum(sizes) != extent or len(sizes) != len(b.current.output("Out")):
        b.current.refuse(f"it cannot split an axis of {extent} by {num or sections}")
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [_cut(b, x, axis, start, end) for start, end in bounds]


def _one_sequence(b: Builder, x: Symbol) -> Symbol:
    return b.regroup("with_offsets", [b.reals(b.rows(x))], x.shape[1:], 1, offsets=[])


@rule()
def concat(b: Builder, x: list[Symbol], *, axis: int = 0) -> Symbol:
    if len(x) == 1 or not any(part.has_rows for part in x):
        return b.op("concat", *x, axis=axis) if len(x) > 1 else x[0]
    if _axis(b, axis, len(x[0].shape)) > 0:
        return b.op("concat", *map(b.rows, x), axis=axis)
    if any(part.lod_level for part in x):
        b.current.not_covered("it along the rows of sequences")
    joined = _one_sequence(b, x[0])
    for part in x[1:]:
        if part.shape[1:] != joined.dims:
            b.current.refuse(f"its inputs have the shapes {x[0].shape} and {part.shape}")
        joined = b.layer("seq_concat", {"a": joined, "b": _one_sequence(b, part)}, joined.dims)
    rows = [part.shape[0] for part in x]
    return b.without_offsets(joined).but(shape=(sum(rows) if min(rows) > 0 else -1, *joined.dims))


@rule(gives="Y")
def stack(b: Builder, x: list[Symbol], *, axis: int = 0) -> Symbol:
    return concat(b, [unsqueeze(b, part, axes=(axis,)) for part in x], axis=axis)


@rule()
def expand(b: Builder, x: Symbol, *, expand_times: Shape = ()) -> Symbol:
    if len(expand_times) != len(x.shape):
        b.current.refuse(f"expand_times is {expand_times}, but the input's shape is {x.shape}")
    for axis, times in enumerate(expand_times):
        if times != 1:
            x = _along(b, x, [axis])
            b.require_small(x.width * times)
            x = b.op("take", x, axis=axis, indices=[*range(x.shape[axis])] * times)
    return x


def across_rows(b: Builder, x: Symbol, reduction: str) -> Symbol:
    """Reduce the rows of the whole batch to an array with a first axis of 1."""
    pooling_type = {"mean": "average"}.get(reduction, reduction)
    y = b.layer("pooling", {"input": _one_sequence(b, x)}, x.dims, pooling_type=pooling_type)
    return b.whole(y.but(shape=(1, *x.dims), level=0))


def reduce_all(b: Builder, x: Symbol, reduction: str) -> Symbol:
    """Reduce all elements to the shape [1]."""
    return _reduced(b, x, reduction, range(len(x.shape)), keep=False)


def _reduced(b: Builder, x: Symbol, reduction: str, axes: Iterable[int], keep: bool) -> Symbol:
    chosen = sorted({_axis(b, axis, len(x.shape)) for axis in axes})
    if own := [axis for axis in chosen if axis >= x.has_rows]:
        x = b.op(reduction, x, axis=own, keepdims=True)
    if x.has_rows and 0 in chosen:
        x = across_rows(b, x, reduction)
    return x if keep else squeeze(b, x, axes=tuple(chosen))


@rule("reduce_sum", "reduce_mean", "reduce_max")
def reduce(
    b: Builder, x: Symbol, *, dim: Shape = (0,), keep_dim: bool = False, reduce_all: bool = False
) -> Symbol:
    axes = range(len(x.shape)) if reduce_all or not dim else dim
    reduction = b.current.type.removeprefix("reduce_")
    if reduction != "max" or not b.differentiates or x.dtype.kind != "f":
        return _reduced(b, x, reduction, axes, keep_dim)
    # Each of several equal maxima gets the whole gradient, through a term that is zero.
    fixed = b.op("stop_gradient", x)
    maxima = b.op("equal", fixed, _reduced(b, fixed, "max", axes, keep=True))
    zeros = _reduced(b, b.op("where", maxima, x - fixed, 0), "sum", axes, keep_dim)
    return _reduced(b, fixed, "max", axes, keep_dim) + zeros


@rule()
def mean(b: Builder, x: Symbol) -> Symbol:
    return reduce_all(b, x, "mean")


@rule()
def norm(b: Builder, x: Symbol, *, axis: int = 1, epsilon: float = 1e-12) -> Symbol:
    x = _along(b, x, [axis])
    squares = b.op("sum", b.op("square", x), axis=[axis], keepdims=True)
    return (x / b.op("sqrt", squares + epsilon)).but(shows_offsets=False)


@rule()
def softmax(b: Builder, x: Symbol, *, axis: int = -1) -> Symbol:
    x = _along(b, x, [axis])
    if x.has_rows and len(x.dims) == 1:  # a cost can share this kind
        return b.layer("addto", {"input": b.reals(x)}, x.dims, fields={"act": "softmax"})
    return b.op("softmax", x, axis=[axis])


@rule(gives="Out Indices")
def top_k(b: Builder, x: Symbol, *, k: int = 1) -> tuple[Symbol, Symbol]:
    scores = b.reals(as_matrix(b, x))
    if not 1 <= k <= scores.width:
        b.current.refuse(f"k is {k}, but must be from 1 to {scores.width}")
    if k == 1:
        ids, values = _best_column(b, scores), b.op("max", scores, axis=[1], keepdims=True)
    else:
        ids = b.apply("top_k", [scores], (k,), scores, k=k).but(dtype=INT64, holds_ids=True)
        values = b.apply("take_along_rows", [scores, ids], (k,), scores)
    return from_matrix(b, values, x, (k,)), from_matrix(b, ids, x, (k,))


def _best_column(b: Builder, scores: Symbol) -> Symbol:
    return b.layer("max_id", {"input": scores}, (1,)).but(dtype=INT64, holds_ids=True)


@rule()
def arg_max(b: Builder, x: Symbol, *, axis: int = 0, keepdims: bool = False) -> Symbol:
    rank = len(x.shape)
    axis = _axis(b, axis, rank)
    if axis < rank - 1:
        x = transpose(b, x, axis=(*range(axis), *range(axis + 1, rank), axis))
    y = from_matrix(b, _best_column(b, b.reals(as_matrix(b, x))), x, ())
    return (unsqueeze(b, y, axes=(axis,)) if keepdims and rank > 1 else y).but(shows_offsets=False)


@rule()
def one_hot(b: Builder, x: Symbol, *, depth: int = 0, allow_out_of_range: bool = False) -> Symbol:
    if allow_out_of_range:
        b.current.not_covered("it with allow_out_of_range")
    if x.shape[-1] != 1 or depth < 1:
        b.current.refuse(f"it needs a last axis of 1 and a depth, but has {x.shape} and {depth}")
    ids = b.ids(as_matrix(b, x))
    y = b.apply("one_hot", [ids], (depth,), ids, num_classes=depth)
    return from_matrix(b, y.but(dtype=FLOAT32), x, (depth,))
