"""Arithmetic on each row, without parameters."""

import math
from collections.abc import Sequence

from sampan._graph.builder import Act, Builder, LayerAttr, Layers
from sampan._graph.layer import Holds, Layer
from sampan._graph.names import atomic

_LARGEST_REAL = float.fromhex("0x1.fffffep127")  # of 32 bits


@atomic
def slope_intercept(
    input: Layer,
    name: str | None = None,
    slope: float = 1.0,
    intercept: float = 0.0,
    layer_attr: LayerAttr = None,
) -> Layer:
    """slope * x + intercept, where both are fixed numbers."""
    build = Builder("slope_intercept", name, "slope_intercept_layer")
    build.read("input", input)
    build.extra(layer_attr)
    attrs = {"slope": build.real("slope", slope), "intercept": build.real("intercept", intercept)}
    return build.finish(None, attrs)


def _weighted(build: Builder, weight: Layer, layer_attr: LayerAttr) -> Layer:
    weight = build.read("weight", weight)
    build.need_size("weight", weight, 1)
    build.extra(layer_attr)
    return build.finish(None, level=weight)


@atomic
def scaling(
    input: Layer, weight: Layer, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """Each row times its `weight`, a layer of size 1, whose level the result has."""
    build = Builder("scaling", name, "scaling_layer")
    build.read("input", input)
    return _weighted(build, weight, layer_attr)


@atomic
def power(
    input: Layer, weight: Layer, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """Each row to the power of its `weight`, a layer of size 1, whose level the result has."""
    build = Builder("power", name, "power_layer")
    build.read("input", input)
    return _weighted(build, weight, layer_attr)


@atomic
def interpolation(
    input: Sequence[Layer], weight: Layer, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """weight * input[0] + (1 - weight) * input[1], where `weight` is a layer of size 1."""
    build = Builder("interpolation", name, "interpolation_layer")
    ends = build.read_all("input", input)
    if len(ends) != 2:
        raise build.error(f"input must be a list of 2 layers, but has {len(ends)}")
    build.need_equal_sizes(ends)
    return _weighted(build, weight, layer_attr)


@atomic
def linear_comb(
    weights: Layer,
    vectors: Layer,
    size: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The sum of weights[m] * piece m of `vectors`, whose rows hold weights.size equal pieces.

    Also called `convex_comb`.
    """
    build = Builder("linear_comb", name, "linear_comb_layer")
    weights, vectors = build.read("weights", weights), build.read("vectors", vectors)
    size = max(vectors.size // weights.size, 1) if size is None else build.whole("size", size)
    if vectors.size != weights.size * size:
        raise build.error(
            f"vectors must hold one piece of size {size} for each column of {weights._title()}, "
            f"{weights.size * size} in all, but is {vectors._title()}"
        )
    build.extra(layer_attr)
    return build.finish(size)


@atomic
def cos_sim(
    a: Layer,
    b: Layer,
    scale: float = 1,
    size: int = 1,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """`scale` times the cosine between a and each of `size` pieces of b; 0 for a zero vector.

    `b` is `size` times as wide as `a`, and the result is `size` wide.
    """
    build = Builder("cos_sim", name, "cos_sim")
    a, b = build.read("a", a), build.read("b", b)
    size = build.whole("size", size)
    if size == 1:
        build.need_equal_sizes([a, b], "to compare a with several pieces of b, give size=")
    else:
        build.need_size(f"b, as {size} pieces like {a._title()},", b, size * a.size)
    build.extra(layer_attr)
    return build.finish(size, {"scale": build.real("scale", scale)})


@atomic
def dot_prod(
    input1: Layer, input2: Layer, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """The dot product of two rows of equal size, as a layer of size 1."""
    build = Builder("dot_prod", name, "dot_prod_layer")
    build.need_equal_sizes([build.read("input1", input1), build.read("input2", input2)])
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def out_prod(
    input1: Layer, input2: Layer, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """The outer product of two rows: y[i * input2.size + j] = input1[i] * input2[j].

    The result is input1.size * input2.size wide.
    """
    build = Builder("out_prod", name, "out_prod_layer")
    build.read("input1", input1)
    build.read("input2", input2)
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def l2_distance(x: Layer, y: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """The Euclidean distance between two rows of equal size, as a layer of size 1."""
    build = Builder("l2_distance", name, "l2_distance_layer")
    build.need_equal_sizes([build.read("x", x), build.read("y", y)])
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def conv_shift(a: Layer, b: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """Circular correlation: y[i] = sum of a[(i + j - b.size // 2) % a.size] * b[j] over j.

    The result is as wide as `a`.
    """
    build = Builder("conv_shift", name, "conv_shift_layer")
    a, b = build.read("a", a), build.read("b", b)
    if b.size % 2 == 0:
        raise build.error(f"b must have an odd size, to have a centre, but is {b._title()}")
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def clip(input: Layer, min: float, max: float, name: str | None = None) -> Layer:
    """Each element limited to [min, max]. Elements outside that range get no gradient."""
    build = Builder("clip", name, "clip")
    build.read("input", input)
    low = -_LARGEST_REAL if min == -math.inf else build.real("min", min)
    high = _LARGEST_REAL if max == math.inf else build.real("max", max)
    if low >= high:
        raise build.error(f"min is {min}, but must be below max, which is {max}")
    return build.finish(None, {"min": low, "max": high})


@atomic
def repeat(
    input: Layer,
    num_repeats: int,
    as_row_vector: bool = True,
    act: Act = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Widen each row `num_repeats` times: [a, b, a, b], or [a, a, b, b] if not `as_row_vector`."""
    build = Builder("repeat", name, "repeat_layer")
    build.read("input", input)
    count = build.whole("num_repeats", num_repeats)
    build.activate(act)
    build.extra(layer_attr)
    return build.finish(None, {"num_repeats": count, "as_row_vector": bool(as_row_vector)})


@atomic
def trans(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """The transpose of the whole batch. `size` stays the input's, whatever the batch's size."""
    build = Builder("trans", name, "trans_layer")
    x = build.read("input", input)
    build.extra(layer_attr)
    return build.finish(x.size)


@atomic
def resize(input: Layer, size: int, name: str | None = None) -> Layer:
    """All numbers of the batch, cut into rows of `size`. The result is not a sequence."""
    build = Builder("resize", name, "resize")
    build.read("input", input)
    return build.finish(build.whole("size", size), level=0)


@atomic
def multiplex(
    input: Sequence[Layer], name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """Row n of input[1 + k], where k is row n of input[0], a layer of ids.

    The other inputs have one size, which is that of the result.
    """
    build = Builder("multiplex", name, "multiplex_layer")
    selector, *others = build.items("input", input)
    if len(others) < 2:
        raise build.error(
            "input must list a layer of ids and then at least 2 layers to choose from"
        )
    build.read("input", selector, Holds.IDS)
    choices = build.read_all("input", others)
    build.need_equal_sizes(choices)
    build.extra(layer_attr)
    return build.finish(None)


@atomic
def max_id(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """The column of each row's first maximum, as an id. The field 'prob' holds that maximum."""
    build = Builder("max_id", name, "maxid_layer")
    x = build.read("input", input)
    build.extra(layer_attr)
    return build.finish(x.size, holds=Holds.IDS)


@atomic
def sampling_id(input: Layer, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """An id drawn from each row of probabilities, in inference too."""
    build = Builder("sampling_id", name, "sampling_id_layer")
    x = build.read("input", input)
    build.extra(layer_attr)
    return build.finish(x.size, holds=Holds.IDS)


@atomic
def eos(input: Layer, eos_id: int, name: str | None = None, layer_attr: LayerAttr = None) -> Layer:
    """The id 1 where the input's id is `eos_id`, and 0 elsewhere."""
    build = Builder("eos", name, "eos_layer")
    build.read("input", input, Holds.IDS)
    build.extra(layer_attr)
    return build.finish(2, {"eos_id": build.whole("eos_id", eos_id, 0)}, holds=Holds.IDS)


@atomic
def printer(input: Layers, format: str | None = None, name: str | None = None) -> None:
    """Log the inputs whenever a model that holds them all runs. Also called `print`.

    Each `%s` of `format` stands for the next input. By default each input has a line.
    """
    build = Builder("printer", name, "print")
    inputs = build.read_all("input", input, Holds.ANY)
    if format is None:
        format = "\n".join(f"layer={layer.name} %s" for layer in inputs)
    elif build.text("format", format).count("%s") > len(inputs):
        raise build.error(f"format has {format.count('%s')} of '%s' for {len(inputs)} inputs")
    build.watch(build.finish(0, {"format": format}))
