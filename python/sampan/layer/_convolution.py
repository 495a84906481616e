"""Convolution of images and volumes, as layers and as terms of `mixed`."""

import math
from typing import Any

from sampan import activation
from sampan._graph.builder import DROPOUT, Act, BiasAttr, Builder, LayerAttr, ParamAttr
from sampan._graph.call import Call
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._geometry import Image, PerAxis, Window, finish_image, image_of, per_axis
from sampan.layer._terms import Term

# The values of `layer_type`, and whether each is transposed.
_IMAGE_TYPES = {
    "exconv": False,
    "cudnn_conv": False,
    "mkldnn_conv": False,
    "exconvt": True,
    "cudnn_convt": True,
}
_VOLUME_TYPES = {"conv3d": False, "deconv3d": True}


class _Convolution:
    """The checked shapes of a convolution."""

    def __init__(
        self, call: Call, source: Image, window: Window, filters: int, groups: int, trans: bool
    ) -> None:
        filters, groups = call.whole("num_filters", filters), call.whole("groups", groups)
        if source.channels % groups or filters % groups:
            raise call.error(
                f"groups is {groups}, but must divide both the input's {source.channels} channels "
                f"and num_filters, which is {filters}"
            )
        self.filters = filters
        self.weights = filters * (source.channels // groups) * math.prod(window.filter)
        self.initial = (0.0, math.sqrt(2 / (window.filter[-1] ** 2 * source.channels)))
        self.attrs: dict[str, Any] = {
            **source.attrs(),
            **window.attrs(),
            "num_filters": filters,
            "groups": groups,
            "trans": bool(trans),
        }

    def finish_layer(
        self, build: Builder, param_attr: ParamAttr, bias_attr: BiasAttr, shared_biases: bool
    ) -> Layer:
        build.weight((1, self.weights), param_attr, smart=self.initial)
        attrs = {**self.attrs, "shared_biases": bool(shared_biases)}
        biases = self.filters if shared_biases else math.prod(build.output_shape(attrs)[0])
        build.bias((biases, 1), bias_attr, default=True)
        return finish_image(build, attrs)

    def finish_term(self, term: Term) -> Term:
        term.attrs.update(self.attrs)
        return term.with_own_size()


def _check_layer_type(call: Call, name: str | None, trans: bool, known: dict[str, bool]) -> None:
    if name and known[call.choice("layer_type", name, list(known))] != bool(trans):
        raise call.error(
            f"layer_type is {name!r}, but trans is {trans}; pass trans={not trans}, or leave out "
            "layer_type"
        )


@atomic
def img_conv(
    input: Layer,
    filter_size: PerAxis,
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: Act = None,
    groups: int = 1,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    shared_biases: bool = True,
    layer_attr: LayerAttr = None,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    dilation_y: int | None = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> Layer:
    """act(the cross-correlation of each image with trained filters + bias); Relu by default.

    With span = (filter_size - 1) * dilation + 1, an axis of n pixels gives
    (n + 2 * padding - span) // stride + 1. `w0` is one row, laid out as
    [num_filters][channels / groups][filter height][filter width].

    Args:
        input: Images.
        filter_size: One number, or (x, y); so are `stride`, `padding` and `dilation`.
        num_filters: The channels of the output.
        name: The layer's name.
        num_channels: By default the input's channels.
        act: The activation.
        groups: Cuts the channels and the filters into that many independent runs. As many groups
            as channels make a depthwise convolution.
        stride: The distance between windows.
        padding: Zeros on each side.
        dilation: The distance between the elements of a kernel.
        bias_attr: Of the bias, which is (num_filters, 1) and starts at 0.
        param_attr: Of the filters.
        shared_biases: If False, each output number has a bias of its own.
        layer_attr: Dropout.
        filter_size_y: The filter's height, if it differs from its width.
        stride_y: The vertical stride, if it differs.
        padding_y: The vertical padding, if it differs.
        dilation_y: The vertical dilation, if it differs.
        trans: The transposed convolution, which gives (n - 1) * stride + span - 2 * padding
            pixels. Its `w0` is [channels][num_filters / groups][filter height][filter width].
        layer_type: A classic back end. All compute the same, but the name must agree with `trans`.
    """
    build = Builder("img_conv", name, "conv")
    _check_layer_type(build, layer_type, trans, _IMAGE_TYPES)
    source = image_of(build, build.read("input", input), num_channels)
    window = Window(
        per_axis(build, "filter_size", filter_size, filter_size_y),
        per_axis(build, "stride", stride, stride_y),
        per_axis(build, "padding", padding, padding_y, low=0),
        per_axis(build, "dilation", dilation, dilation_y),
    )
    build.activate(act, activation.Relu)
    build.extra(layer_attr, DROPOUT)
    convolution = _Convolution(build, source, window, num_filters, groups, trans)
    return convolution.finish_layer(build, param_attr, bias_attr, shared_biases)


@atomic
def img_conv3d(
    input: Layer,
    filter_size: PerAxis,
    num_filters: int,
    name: str | None = None,
    num_channels: int | None = None,
    act: Act = None,
    groups: int = 1,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    bias_attr: BiasAttr = None,
    param_attr: ParamAttr = None,
    shared_biases: bool = True,
    layer_attr: LayerAttr = None,
    trans: bool = False,
    layer_type: str | None = None,
) -> Layer:
    """`img_conv` for volumes, without dilation. Sizes are one number, or (x, y, z).

    `w0` is laid out as [num_filters][channels / groups][z][y][x], or with `trans` as
    [num_filters][z][y][x][channels / groups].
    """
    build = Builder("img_conv3d", name, "conv3d")
    _check_layer_type(build, layer_type, trans, _VOLUME_TYPES)
    source = image_of(build, build.read("input", input), num_channels, volume=True)
    window = Window(
        per_axis(build, "filter_size", filter_size, None, None),
        per_axis(build, "stride", stride, None, None),
        per_axis(build, "padding", padding, None, None, low=0),
    )
    build.activate(act, activation.Relu)
    build.extra(layer_attr, DROPOUT)
    convolution = _Convolution(build, source, window, num_filters, groups, trans)
    return convolution.finish_layer(build, param_attr, bias_attr, shared_biases)


def conv_projection(
    input: Layer,
    filter_size: PerAxis,
    num_filters: int,
    num_channels: int | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    groups: int = 1,
    param_attr: ParamAttr = None,
    trans: bool = False,
) -> Term:
    """`img_conv` without a bias or an activation.

    A `mixed` or `concat` layer whose first term this is has one bias for each channel.
    """
    term = Term("conv_projection")
    source = image_of(term, term.read("input", input), num_channels)
    window = Window(
        per_axis(term, "filter_size", filter_size, filter_size_y),
        per_axis(term, "stride", stride, stride_y),
        per_axis(term, "padding", padding, padding_y, low=0),
    )
    convolution = _Convolution(term, source, window, num_filters, groups, trans)
    term.weight(lambda _: (1, convolution.weights), param_attr, smart=convolution.initial)
    return convolution.finish_term(term)


def conv_operator(
    img: Layer,
    filter: Layer,
    filter_size: PerAxis,
    num_filters: int,
    num_channels: int | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    filter_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    trans: bool = False,
) -> Term:
    """Each row of `img` convolved with that row of `filter`, laid out as `img_conv`'s weight."""
    term = Term("conv_operator")
    source = image_of(term, term.read("img", img), num_channels)
    window = Window(
        per_axis(term, "filter_size", filter_size, filter_size_y),
        per_axis(term, "stride", stride, stride_y),
        per_axis(term, "padding", padding, padding_y, low=0),
    )
    convolution = _Convolution(term, source, window, num_filters, 1, trans)
    term.need_size("filter", term.read("filter", filter), convolution.weights)
    return convolution.finish_term(term)
