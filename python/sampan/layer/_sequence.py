"""Layers that reduce, spread, cut or join sequences."""

from sampan._graph.builder import (
    DROPOUT,
    DROPOUT_AND_CLIPPING,
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    ParamAttr,
)
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic
from sampan.pooling import Avg, BasePool, Max


class AggregateLevel:
    """What a reduction leaves.

    Attributes:
        TO_NO_SEQUENCE: A row for each sample. Also called `EACH_TIMESTEP`.
        TO_SEQUENCE: A row for each sub-sequence of a nested one. Also called `EACH_SEQUENCE`.
    """

    TO_NO_SEQUENCE = EACH_TIMESTEP = "non-seq"
    TO_SEQUENCE = EACH_SEQUENCE = "seq"


class ExpandLevel:
    """What `expand` starts from.

    Attributes:
        FROM_NO_SEQUENCE: A row for each sample. Also called `FROM_TIMESTEP`.
        FROM_SEQUENCE: A row for each sub-sequence.
    """

    FROM_NO_SEQUENCE = FROM_TIMESTEP = "non-seq"
    FROM_SEQUENCE = "seq"


def _is_inner(build: Builder, argument: str, level: str) -> bool:
    return build.choice(argument, level, ["non-seq", "seq"]) == "seq"


def _reduce(
    build: Builder, agg_level: str, stride: int, layer_attr: LayerAttr, **attrs: str
) -> Layer:
    x = build.inputs[0]
    inner = _is_inner(build, "agg_level", agg_level)
    build.need_level("input", x, 2 if inner else 1)
    stride = build.whole("stride", stride, -1) or -1
    if stride > 0 and (inner or x._row.level == 2):
        raise build.error(
            f"stride needs a plain sequence and the default agg_level; the input is {x._title()}"
        )
    build.extra(layer_attr)
    return build.finish(
        x.size,
        {**attrs, "agg_level": agg_level, "stride": stride},
        level=int(inner or stride > 0),
        holds=x._row.holds,
        like=x,
    )


def _pooling_name(build: Builder, kind: object) -> str:
    if not isinstance(kind, BasePool):
        raise build.wrong_type("pooling_type", kind, "a pooling type, such as pooling.Max()")
    if isinstance(kind, Max) and kind.output_max_index:
        return "max_index"
    name = kind.strategy if isinstance(kind, Avg) else kind.name
    return build.choice("pooling_type", name, ["max", "average", "sum", "squarerootn"])


@atomic
def pooling(
    input: Layer,
    pooling_type: BasePool | None = None,
    name: str | None = None,
    bias_attr: BiasAttr = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Reduce each sequence to one row, column by column. An empty sequence gives zeros.

    Args:
        input: A sequence, plain or nested.
        pooling_type: From `sampan.pooling`; `Max()` by default.
        name: The layer's name.
        bias_attr: True or an `attr.Param` to add a bias.
        agg_level: `TO_SEQUENCE` reduces each sub-sequence, which leaves a plain sequence.
        stride: If positive, reduce windows of that many steps, which leaves a shorter sequence.
        layer_attr: Takes neither dropout nor error clipping.
    """
    build = Builder("pooling", name, "seq_pooling")
    x = build.read("input", input)
    kind = _pooling_name(build, Max() if pooling_type is None else pooling_type)
    if kind == "max_index" and bias_attr:
        raise build.error("Max(output_max_index=True) gives indices, which take no bias")
    build.bias((1, x.size), bias_attr, default=False)
    return _reduce(build, agg_level, stride, layer_attr, pooling_type=kind)


@atomic
def last_seq(
    input: Layer,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The last step of each sequence, sub-sequence or window; the arguments are as in `pooling`.

    The result has the input's size, and by default one row for each sample (level 0).
    """
    build = Builder("last_seq", name, "last_seq")
    build.read("input", input, Holds.ANY)
    return _reduce(build, agg_level, stride, layer_attr)


@atomic
def first_seq(
    input: Layer,
    name: str | None = None,
    agg_level: str = AggregateLevel.TO_NO_SEQUENCE,
    stride: int = -1,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The first step of each sequence, sub-sequence or window; the arguments are as in `pooling`.

    Windows are counted from the end of the sequence, so that the short one comes first.
    """
    build = Builder("first_seq", name, "first_seq")
    build.read("input", input, Holds.ANY)
    return _reduce(build, agg_level, stride, layer_attr)


@atomic
def expand(
    input: Layer,
    expand_as: Layer,
    name: str | None = None,
    bias_attr: BiasAttr = False,
    expand_level: str = ExpandLevel.FROM_NO_SEQUENCE,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Copy each sample's row to every step that the sample has in `expand_as`.

    With `FROM_SEQUENCE`, the input has a row for each sub-sequence of the nested `expand_as`. The
    result has the input's size and the structure of `expand_as`.
    """
    build = Builder("expand", name, "expand_layer")
    x = build.read("input", input, Holds.ANY)
    pattern = build.read("expand_as", expand_as, Holds.ANY)
    build.need_level(
        "expand_as", pattern, 2 if _is_inner(build, "expand_level", expand_level) else 1
    )
    build.bias_on_request((1, x.size), bias_attr)
    build.extra(layer_attr)
    return build.finish(
        x.size, {"expand_level": expand_level}, level=pattern, holds=x._row.holds, like=x
    )


@atomic
def seq_concat(
    a: Layer,
    b: Layer,
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> Layer:
    """For each sample, the steps of a and then those of b, as one plain sequence.

    Both are sequences of one size, which is that of the result.
    """
    build = Builder("seq_concat", name, "seqconcat")
    a, b = build.read("a", a, Holds.ANY), build.read("b", b, Holds.ANY)
    build.need_level("a", a)
    build.need_level("b", b)
    build.need_equal_sizes([a, b], "layer.concat joins layers side by side")
    build.bias((1, a.size), bias_attr, default=False)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(a.size, level=1, holds=a._row.holds, like=a)


@atomic
def seq_reshape(
    input: Layer,
    reshape_size: int,
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
    bias_attr: BiasAttr = None,
) -> Layer:
    """Cut all numbers of each sample into steps of `reshape_size`, which must divide their count.

    The result is a plain sequence, even if the input is not a sequence.
    """
    build = Builder("seq_reshape", name, "seqreshape")
    build.read("input", input)
    size = build.whole("reshape_size", reshape_size)
    build.bias((1, size), bias_attr, default=False)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(size, {"reshape_size": size}, level=1)


@atomic
def row_conv(
    input: Layer,
    context_len: int,
    act: Act = None,
    name: str | None = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A look-ahead convolution: y[t] = act(sum of w[k] * x[t + k]) within each sequence.

    The weight is (context_len, input.size), so columns do not mix. It is Linear by default.
    """
    build = Builder("row_conv", name, "row_conv_layer")
    x = build.read("input", input)
    build.need_level("input", x)
    length = build.whole("context_len", context_len)
    build.weight((length, x.size), param_attr)
    build.activate(act)
    build.extra(layer_attr, DROPOUT)
    return build.finish(x.size, {"context_len": length})


@atomic
def kmax_seq_score(input: Layer, name: str | None = None, beam_size: int = 1) -> Layer:
    """For each innermost sequence of scores, a row of the positions of its `beam_size` highest.

    The best comes first, and -1 fills the row of a shorter sequence. `size` reports 1.
    """
    build = Builder("kmax_seq_score", name, "kmax_seq_score_layer")
    scores = build.read("input", input)
    build.need_size("input", scores, 1)
    build.need_level("input", scores)
    count = build.whole("beam_size", beam_size)
    return build.finish(1, {"beam_size": count}, level=0, width=count)


@atomic
def sub_nested_seq(input: Layer, selected_indices: Layer, name: str | None = None) -> Layer:
    """The sub-sequences that each sample's row of `selected_indices` lists before its first -1."""
    build = Builder("sub_nested_seq", name, "sub_nested_seq_layer")
    x = build.read("input", input, Holds.ANY)
    build.need_level("input", x, 2)
    build.read("selected_indices", selected_indices, Holds.ANY)
    return build.finish(x.size, level=2, holds=x._row.holds, like=x)


@atomic
def seq_slice(
    input: Layer, starts: Layer | None, ends: Layer | None, name: str | None = None
) -> Layer:
    """Slices of each innermost sequence, from starts[k] to ends[k], both included.

    Each has a row for every such sequence, which ends at its first -1. None stands for the first or
    the last step. A slice of a plain sequence becomes a sequence of its own, and one of a nested
    sequence becomes a sub-sequence of its sample.
    """
    build = Builder("seq_slice", name, "seq_slice_layer")
    x = build.read("input", input, Holds.ANY)
    build.need_level("input", x)
    if starts is None and ends is None:
        raise build.error("starts and ends are both None, which leaves nothing to cut")
    build.read_optional("starts", starts, Holds.ANY)
    build.read_optional("ends", ends, Holds.ANY)
    build.need_equal_sizes(build.inputs[1:], "each slice has one start and one end")
    return build.finish(x.size, holds=x._row.holds, like=x)


@atomic
def sub_seq(
    input: Layer,
    offsets: Layer,
    sizes: Layer,
    act: Act = None,
    bias_attr: BiasAttr = None,
    name: str | None = None,
) -> Layer:
    """`sizes` steps of each sequence, from step `offsets` on; both hold one id for each sample."""
    build = Builder("sub_seq", name, "sub_seq")
    x = build.read("input", input, Holds.ANY)
    build.need_level("input", x)
    build.read("offsets", offsets, Holds.IDS)
    build.read("sizes", sizes, Holds.IDS)
    build.bias_on_request((1, x.size), bias_attr)
    build.activate(act)
    return build.finish(x.size, level=1, holds=x._row.holds, like=x)
