"""Data layers, and the layers that multiply by a matrix."""

from typing import Any

from sampan import activation
from sampan._graph.builder import (
    DROPOUT_AND_CLIPPING,
    Act,
    BiasAttr,
    Builder,
    LayerAttr,
    Layers,
    ParamAttr,
    ParamAttrs,
)
from sampan._graph.layer import DATA_KINDS, Holds, Layer
from sampan._graph.names import atomic
from sampan.attr import ParameterAttribute
from sampan.data_type import DataType, InputType


@atomic
def data(
    name: str,
    type: InputType,
    depth: int | None = None,
    height: int | None = None,
    width: int | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """An input of the network, with the size and level of `type`, from `sampan.data_type`.

    By default, a sample's columns feed the data layers in the order of their creation. Give
    `height` and `width` for images, and `depth` too for volumes; the channels follow from the size.
    """
    build = Builder("data", name, None)
    if not isinstance(type, InputType):
        raise build.wrong_type("type", type, "a type such as data_type.dense_vector(784)")
    return finish_data(build, type.dim, type, (depth, height, width), layer_attr)


def finish_data(
    build: Builder,
    size: int,
    type: InputType | None,
    extent: tuple[int | None, int | None, int | None],
    layer_attr: LayerAttr,
) -> Layer:
    """Complete a data layer. Without a type, each batch brings its own."""
    depth, height, width = extent
    if build.step is not None:
        raise build.error("a step cannot make data layers; make it outside and pass it as input")
    build.extra(layer_attr)
    result = build.result
    result.data_type = type
    attrs: dict[str, Any] = {}
    if type is not None:
        attrs.update(kind=DATA_KINDS[type.type], level=type.seq_type)
    if height and width:
        attrs["height"] = result.height = build.whole("height", height)
        attrs["width"] = result.width = build.whole("width", width)
        if depth:
            attrs["depth"] = result.depth = build.whole("depth", depth)
        cells = result.depth * result.height * result.width
        if size % cells:
            raise build.error(
                f"its size {size} is not a whole number of channels of {cells} values (depth "
                f"{result.depth}, height {result.height}, width {result.width})"
            )
        result.num_filters = size // cells
    elif depth or height or width:
        raise build.error(
            f"its depth, height and width are {depth}, {height} and {width}, but an image needs "
            "both a height and a width; give both, or neither and no depth"
        )
    if type is None:
        return build.finish(size, attrs, holds=Holds.ANY)
    holds = Holds.IDS if type.type == DataType.Index else Holds.VALUES
    return build.finish(size, attrs, level=type.seq_type, holds=holds)


def _refuse_one_name_for_all(build: Builder, count: int, param_attr: ParamAttrs) -> None:
    if (
        count > 1
        and isinstance(param_attr, ParameterAttribute)
        and "parameter_name" in param_attr.attr
    ):
        raise build.error(
            f"its {count} inputs would all use parameter '{param_attr.attr['parameter_name']}'; "
            "give param_attr a list with an attr.Param for each input"
        )


@atomic
def fc(
    input: Layers,
    size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: ParamAttrs = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A fully connected layer: act(x0 @ w0 + x1 @ w1 + ... + bias), row by row.

    Args:
        input: A layer or a list, dense or sparse, of any level. The result has the first's level.
        size: The width of the result. Weight i has the shape (size of input i, size).
        act: Tanh by default; pass `activation.Linear()` for none.
        name: The layer's name, from which its parameters take theirs.
        param_attr: One `attr.Param` for all weights, or a list with one for each.
        bias_attr: False for no bias. By default it is (1, size) and starts at zero.
        layer_attr: Dropout and error clipping.
    """
    build = Builder("fc", name, "fc_layer")
    inputs = build.read_all("input", input)
    size = build.whole("size", size)
    _refuse_one_name_for_all(build, len(inputs), param_attr)
    build.weight_per_input([(x.size, size) for x in inputs], param_attr)
    build.bias((1, size), bias_attr, default=True)
    build.activate(act, activation.Tanh)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(size)


@atomic
def embedding(
    input: Layer,
    size: int,
    name: str | None = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """For each id, that row of a table (input.size, size). The id -1 gives zeros.

    The result has the input's level. `attr.Param(sparse_update=True)` suits large tables.
    """
    build = Builder("embedding", name, "embedding")
    ids = build.read("input", input, Holds.IDS)
    size = build.whole("size", size)
    build.weight((ids.size, size), param_attr)
    build.activate(None)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(size)


@atomic
def selective_fc(
    input: Layers,
    size: int,
    select: Layer | None = None,
    act: Act = None,
    name: str | None = None,
    pass_generation: bool = False,
    has_selected_colums: bool = True,
    mul_ratio: float = 0.02,
    param_attr: ParamAttrs = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """`fc` at only the columns that the sparse binary rows of `select` list, or else at all.

    Weight i has the shape (size, size of input i). Every row must select equally many columns,
    and the result holds just those, in the order listed. With `pass_generation`, outside training
    it is `size` wide, with zeros elsewhere. `mul_ratio` has no effect.
    """
    build = Builder("selective_fc", name, "selective_fc_layer")
    inputs = build.read_all("input", input)
    size = build.whole("size", size)
    if select is not None:
        build.need_size("select", build.read("select", select), size)
    _refuse_one_name_for_all(build, len(inputs), param_attr)
    build.weight_per_input([(size, x.size) for x in inputs], param_attr)
    build.bias((1, size), bias_attr, default=True)
    build.activate(act, activation.Tanh)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    attrs = {
        "pass_generation": bool(pass_generation),
        "has_selected_colums": bool(has_selected_colums),
        "mul_ratio": build.real("mul_ratio", mul_ratio),
    }
    return build.finish(size, attrs)


@atomic
def tensor(
    a: Layer,
    b: Layer,
    size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: ParamAttr = None,
    bias_attr: BiasAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A bilinear layer: y[k] = act(a @ w[k] @ b + bias[k]), row by row; Linear by default.

    The weight reports the shape (a.size, b.size, size), and stores w[0], w[1], ... in turn.
    """
    build = Builder("tensor", name, "tensor_layer")
    a, b = build.read("a", a), build.read("b", b)
    size = build.whole("size", size)
    build.weight((a.size, b.size, size), param_attr)
    build.bias((1, size), bias_attr, default=True)
    build.activate(act)
    build.extra(layer_attr, DROPOUT_AND_CLIPPING)
    return build.finish(size)


@atomic
def factorization_machine(
    input: Layer,
    factor_size: int,
    act: Act = None,
    name: str | None = None,
    param_attr: ParamAttr = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """The sum, over pairs i < j, of x[i] * x[j] * dot(v[i], v[j]), as a layer of size 1.

    The weight v is (input.size, factor_size). The input may be sparse. Add an `fc` for the linear
    term.
    """
    build = Builder("factorization_machine", name, "factorization_machine")
    x = build.read("input", input)
    factor_size = build.whole("factor_size", factor_size)
    build.weight((x.size, factor_size), param_attr)
    build.activate(act)
    build.extra(layer_attr)
    return build.finish(1, {"factor_size": factor_size})
