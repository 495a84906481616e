"""Rules for the ops that work along sequences, or change offsets."""

from typing import Any

import numpy as np

from sampan.legacy.fluid._lowering.arithmetic import product
from sampan.legacy.fluid._lowering.builder import Builder, Symbol, per_sample, rule
from sampan.legacy.fluid._types import FLOAT32, INT64, Shape, VarType, numpy_type

_POOLS = {"SUM": "sum", "AVERAGE": "average", "SQRT": "squarerootn", "MAX": "max"}
_ENDS = {"FIRST": "first_seq", "LAST": "last_seq"}


def plain_sequence(b: Builder, x: Symbol) -> Symbol:
    """Return x, which must have exactly one level of offsets."""
    x = b.sequence(x)
    if x.level > 1 and not b.is_draft:
        b.current.refuse(f"it needs one level of offsets, but {x.layer!r} has {x.level}")
    return x


@rule("sample_lengths")
def lengths(b: Builder, x: Symbol) -> Symbol:
    """Return the number of rows of each sample."""
    return per_sample(b.apply("sequence_lengths", [b.sequence(x)], (1,), x)).but(dtype=FLOAT32)


@rule()
def sequence_pool(
    b: Builder, x: Symbol, *, pooltype: str = "AVERAGE", pad_value: float = 0.0
) -> Symbol:
    if pooltype not in _POOLS | _ENDS:
        names = ", ".join(_POOLS | _ENDS).lower()
        b.current.refuse(f"pool_type is {pooltype.lower()!r}, but must be one of {names}")
    x = b.reals(b.sequence(x))

    def pooled(rows: Symbol) -> Symbol:
        attrs: dict[str, Any] = {
            "agg_level": "seq" if x.level == 2 else "non-seq",
            "pooling_type": _POOLS.get(pooltype),
        }
        y = b.layer(_ENDS.get(pooltype, "pooling"), {"input": rows}, rows.dims, **attrs)
        return per_sample(y, x.level - 1)

    if pad_value == 0:
        return pooled(x)
    is_filled = pooled(b.apply("fill_rows", [x], (1,), x, width=1, value=1))
    return b.op("where", is_filled, pooled(x), pad_value)


@rule()
def sequence_softmax(b: Builder, x: Symbol) -> Symbol:
    if x.width != 1:
        b.current.refuse(f"it needs one number for each step, but {x.layer!r} has {x.shape}")
    return b.layer("addto", {"input": b.sequence(x)}, x.dims, fields={"act": "sequence_softmax"})


@rule()
def sequence_conv(
    b: Builder,
    x: Symbol,
    filter: Symbol,
    *,
    context_length: int = 3,
    context_start: int = 0,
    context_stride: int = 1,
    padding_trainable: bool = False,
) -> Symbol:
    if context_stride != 1 or padding_trainable:
        b.current.not_covered("it with a stride, or with padding that is learned")
    x = b.reals(plain_sequence(b, x))
    attrs = {"context_len": context_length, "context_start": context_start}
    term = {"type": "context_projection", "inputs": [b.name_of(x)], "attrs": attrs}
    dims = (x.width * context_length,)
    windows = b.layer("mixed", {"input": x}, dims, fields={"terms": [term | {"size": dims[0]}]})
    return product(b, windows, filter)


@rule()
def sequence_expand_as(b: Builder, x: Symbol, y: Symbol) -> Symbol:
    x, y = b.without_offsets(x), plain_sequence(b, y)
    copies = b.layer("expand", {"input": x, "expand_as": y}, x.dims)
    return y.but(layer=copies.layer, shape=(-1, *x.dims), dtype=x.dtype, holds_ids=x.holds_ids)


@rule()
def sequence_expand(b: Builder, x: Symbol, y: Symbol, *, ref_level: int = -1) -> Symbol:
    y = b.sequence(y)
    if not x.lod_level and y.level == 1 and ref_level in (0, -1):
        return sequence_expand_as(b, x, y).but(shows_offsets=False)
    x = plain_sequence(b, x) if x.lod_level else b.without_offsets(x)
    level = y.level - 1 if ref_level == -1 else ref_level
    return b.regroup("repeat_samples", [x, y], x.dims, min(x.level, 1), level=level)


@rule()
def lod_reset(
    b: Builder, x: Symbol, y: Symbol | None = None, *, target_lod: Shape = (), append: bool = False
) -> Symbol:
    if append:
        b.current.not_covered("it with append")
    x = b.rows(x)
    if y is not None:
        return b.with_offsets_of(x, b.sequence(y))
    if len(target_lod) < 2:
        b.current.refuse("it needs y, or a target_lod of at least two offsets")
    return b.regroup("with_offsets", [x], x.dims, 1, offsets=target_lod)


@rule()
def sequence_reshape(b: Builder, x: Symbol, *, new_dim: int = 0) -> Symbol:
    return b.regroup("reshape_sequences", [plain_sequence(b, x)], (new_dim,), 1, width=new_dim)


def _mask(b: Builder, counts: Symbol, length: int) -> Symbol:
    if length < 1:
        b.current.not_covered("it without a fixed maxlen, since an axis would vary by batch")
    b.require_small(length)
    positions = b.constant(np.arange(length))
    return b.op("less", positions, b.with_dims(counts, (*counts.dims, 1)))


@rule(gives="Y")
def sequence_mask(
    b: Builder, x: Symbol, *, maxlen: int = -1, out_dtype: int = int(VarType.INT64)
) -> Symbol:
    return _mask(b, x, maxlen).but(dtype=numpy_type(out_dtype), shows_offsets=False)


@rule(gives="Out Length")
def sequence_pad(
    b: Builder, x: Symbol, pad_value: Symbol, *, padded_length: int = -1
) -> tuple[Symbol, Symbol]:
    x = b.reals(plain_sequence(b, x))
    counts = b.with_dims(lengths(b, x), ())
    mask = b.with_dims(_mask(b, counts, padded_length), (padded_length, *[1] * len(x.dims)))
    rows = b.apply("pad_to_length", [x], (padded_length, *x.dims), x, length=padded_length)
    padded = b.op("where", mask, per_sample(rows), b.whole(pad_value))
    return padded.but(dtype=x.dtype), counts.but(dtype=INT64)


@rule()
def sequence_erase(b: Builder, x: Symbol, *, tokens: Shape = ()) -> Symbol:
    ids = b.ids(plain_sequence(b, x))
    return b.regroup("drop_ids", [ids], (1,), 1, ids=tokens, merge_repeats=False)


@rule(gives="Output")
def ctc_align(b: Builder, input: Symbol, *, blank: int = 0, merge_repeated: bool = True) -> Symbol:
    ids = b.ids(plain_sequence(b, input))
    kept = b.regroup("drop_ids", [ids], (1,), 1, ids=[blank], merge_repeats=merge_repeated)
    return kept.but(marks_empty=True)
