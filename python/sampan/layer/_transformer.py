"""Self-attention and learned positions."""

from collections.abc import Sequence

from sampan._graph.builder import (
    DROPOUT_AND_CLIPPING,
    BiasAttr,
    Builder,
    LayerAttr,
    ParamAttr,
    ParamAttrs,
)
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic
from sampan._graph.parameter import ZEROS, Normal
from sampan.attr import ParameterAttribute

_PROJECTIONS = 4
_SMALL: Normal = (0.0, 0.02)


def _for_each_projection(build: Builder, argument: str, given: object) -> list[object]:
    if not isinstance(given, list | tuple):
        if isinstance(given, ParameterAttribute) and "parameter_name" in given.attr:
            raise build.error(
                f"{argument} has a name, which would make the four projections share one "
                "parameter; give a list of four"
            )
        return [given] * _PROJECTIONS
    if len(given) != _PROJECTIONS:
        raise build.error(
            f"{argument} has {len(given)} entries, but needs one for each projection: of the "
            "queries, the keys, the values and the output"
        )
    return list(given)


@atomic
def self_attention(
    input: Layer,
    num_heads: int,
    causal: bool = False,
    dropout: float = 0,
    name: str | None = None,
    param_attr: ParamAttrs = None,
    bias_attr: BiasAttr | Sequence[BiasAttr] = None,
    layer_attr: LayerAttr = None,
    relative_buckets: int = 0,
    relative_distance: int = 128,
    relative_attr: ParamAttr = None,
) -> Layer:
    """Multi-head attention within each innermost sequence, with its four projections.

    The weights `w0` to `w3` project the queries, the keys, the values and the output, and are
    (input.size, input.size). `w4` to `w7` are their biases. Memory is linear in the length.

    Args:
        input: A sequence or a nested sequence. The result has its size and level.
        num_heads: Must divide the size.
        causal: Whether a step sees only itself and the steps before it.
        dropout: The rate at which training drops attention weights. It scales the others up.
        name: The layer's name.
        param_attr: One for all four weights, or a list of four.
        bias_attr: Likewise for the biases. False gives none.
        layer_attr: Dropout and error clipping of the result.
        relative_buckets: If not 0, each head adds a learned bias to its scores, which depends on
            the key's offset from the query, as in T5 and MPNet. `w8` is (buckets, num_heads).
        relative_distance: All offsets beyond this share one bucket in each direction.
        relative_attr: Of `w8`, which starts at 0.
    """
    build = Builder("self_attention", name, "self_attention")
    x = build.read("input", input)
    build.need_level("input", x)
    heads = build.whole("num_heads", num_heads)
    attrs = {
        "num_heads": heads,
        "causal": build.flag("causal", causal),
        "dropout": build.real("dropout", dropout, 0, 1),
    }
    for attr in _for_each_projection(build, "param_attr", param_attr):
        build.weight((x.size, x.size), attr)
    for attr in _for_each_projection(build, "bias_attr", bias_attr):
        if attr is False:
            build.weights.append(None)
        elif attr is None or attr is True or isinstance(attr, ParameterAttribute):
            build.weight((1, x.size), None if attr is True else attr, smart=ZEROS)
        else:
            raise build.wrong_type("bias_attr", attr, "True, False or an attr.Param")
    if buckets := build.whole("relative_buckets", relative_buckets, 0):
        attrs["relative_buckets"] = buckets
        attrs["relative_distance"] = build.whole("relative_distance", relative_distance)
        build.weight((buckets, heads), relative_attr, smart=ZEROS)
    elif relative_attr is not None or relative_distance != 128:
        raise build.error("relative_attr and relative_distance need relative_buckets")
    build.activate(None)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(None, attrs)


@atomic
def position_embedding(
    input: Layer,
    max_length: int,
    offset: int = 0,
    name: str | None = None,
    param_attr: ParamAttr = None,
    ids: Layer | None = None,
    padding_id: int | None = None,
) -> Layer:
    """A learned row for each step's position in its innermost sequence, to be added to `input`.

    The table is (offset + max_length, input.size), and starts with a deviation of 0.02.

    Args:
        input: Vectors, of which only the size and the lengths are used.
        max_length: A longer sequence is a `DataError`.
        offset: The table's row for the first step.
        name: The layer's name.
        param_attr: Of the table.
        ids: With `padding_id`, the tokens that `input` embeds.
        padding_id: As in RoBERTa, a step with this id gets the row offset - 1 and is not counted.
    """
    build = Builder("position_embedding", name, "position_embedding")
    x = build.read("input", input)
    build.need_level("input", x)
    attrs = {
        "max_length": build.whole("max_length", max_length),
        "offset": build.whole("offset", offset, 0 if ids is None else 1),
    }
    if (ids is None) != (padding_id is None):
        raise build.error("ids and padding_id must be given together")
    if ids is not None:
        build.need_level("ids", build.read("ids", ids, Holds.IDS))
        attrs["padding_id"] = build.whole("padding_id", padding_id, 0)
    build.weight((attrs["offset"] + attrs["max_length"], x.size), param_attr, smart=_SMALL)
    build.activate(None)
    return build.finish(x.size, attrs)
