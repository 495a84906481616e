"""Convolutional networks for images."""

from collections.abc import Sequence
from typing import Any

from sampan import activation, attr, layer
from sampan._base.checks import Checks
from sampan._graph.builder import Act, BiasAttr, LayerAttr, ParamAttr
from sampan._graph.call import choose_name
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._geometry import PerAxis
from sampan.pooling import BasePool

_SMALLEST_DROP_RATE = 1e-5


@atomic
def simple_img_conv_pool(
    input: Layer,
    filter_size: PerAxis,
    num_filters: int,
    pool_size: PerAxis,
    name: str | None = None,
    pool_type: BasePool | None = None,
    act: Act = None,
    groups: int = 1,
    conv_stride: PerAxis = 1,
    conv_padding: PerAxis = 0,
    bias_attr: BiasAttr = None,
    num_channel: int | None = None,
    param_attr: ParamAttr = None,
    shared_bias: bool = True,
    conv_layer_attr: LayerAttr = None,
    pool_stride: PerAxis = 1,
    pool_padding: PerAxis = 0,
    pool_layer_attr: LayerAttr = None,
) -> Layer:
    """The `img_conv` layer `<name>_conv`, then the `img_pool` layer `<name>_pool`."""
    name = choose_name("simple_img_conv_pool", name, "conv_pool")
    features = layer.img_conv(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        act,
        groups,
        conv_stride,
        conv_padding,
        bias_attr=bias_attr,
        param_attr=param_attr,
        shared_biases=shared_bias,
        layer_attr=conv_layer_attr,
    )
    return layer.img_pool(
        features,
        pool_size,
        f"{name}_pool",
        None,
        pool_type,
        pool_stride,
        pool_padding,
        pool_layer_attr,
    )


@atomic
def img_conv_bn_pool(
    input: Layer,
    filter_size: PerAxis,
    num_filters: int,
    pool_size: PerAxis,
    name: str | None = None,
    pool_type: BasePool | None = None,
    act: Act = None,
    groups: int = 1,
    conv_stride: PerAxis = 1,
    conv_padding: PerAxis = 0,
    conv_bias_attr: BiasAttr = None,
    num_channel: int | None = None,
    conv_param_attr: ParamAttr = None,
    shared_bias: bool = True,
    conv_layer_attr: LayerAttr = None,
    bn_param_attr: ParamAttr = None,
    bn_bias_attr: BiasAttr = None,
    bn_layer_attr: LayerAttr = None,
    pool_stride: PerAxis = 1,
    pool_padding: PerAxis = 0,
    pool_layer_attr: LayerAttr = None,
) -> Layer:
    """The Linear `<name>_conv`, the `batch_norm` `<name>_bn` with `act`, then `<name>_pool`."""
    name = choose_name("img_conv_bn_pool", name, "conv_bn_pool")
    features = layer.img_conv(
        input,
        filter_size,
        num_filters,
        f"{name}_conv",
        num_channel,
        activation.Linear(),
        groups,
        conv_stride,
        conv_padding,
        bias_attr=conv_bias_attr,
        param_attr=conv_param_attr,
        shared_biases=shared_bias,
        layer_attr=conv_layer_attr,
    )
    features = layer.batch_norm(
        features,
        act,
        f"{name}_bn",
        bias_attr=bn_bias_attr,
        param_attr=bn_param_attr,
        layer_attr=bn_layer_attr,
    )
    return layer.img_pool(
        features,
        pool_size,
        f"{name}_pool",
        None,
        pool_type,
        pool_stride,
        pool_padding,
        pool_layer_attr,
    )


@atomic
def img_conv_group(
    input: Layer,
    conv_num_filter: Sequence[int],
    pool_size: PerAxis,
    num_channels: int | None = None,
    conv_padding: int | Sequence[PerAxis] = 1,
    conv_filter_size: int | Sequence[PerAxis] = 3,
    conv_act: Act | Sequence[Act] = None,
    conv_with_batchnorm: bool | Sequence[bool] = False,
    conv_batchnorm_drop_rate: float | Sequence[float] = 0,
    pool_stride: PerAxis = 1,
    pool_type: BasePool | None = None,
    param_attr: ParamAttr = None,
) -> Layer:
    """An `img_conv` for each entry of `conv_num_filter`, then one `img_pool`.

    The other `conv_*` arguments are one value for all convolutions, or a list with one for each.
    With `conv_with_batchnorm`, a `batch_norm` follows, which takes the activation and the dropout.
    """
    checks = Checks("img_conv_group")
    if not isinstance(conv_num_filter, list | tuple):
        raise checks.wrong_type("conv_num_filter", conv_num_filter, "a list of numbers")

    def each(argument: str, value: object) -> list[Any]:
        if not isinstance(value, list | tuple):
            return [value] * len(conv_num_filter)
        if len(value) != len(conv_num_filter):
            raise checks.error(
                f"{argument} has {len(value)} entries for {len(conv_num_filter)} convolutions"
            )
        return list(value)

    x = input
    for filters, padding, size, act, normalise, rate in zip(
        conv_num_filter,
        each("conv_padding", conv_padding),
        each("conv_filter_size", conv_filter_size),
        each("conv_act", conv_act),
        each("conv_with_batchnorm", conv_with_batchnorm),
        each("conv_batchnorm_drop_rate", conv_batchnorm_drop_rate),
        strict=True,
    ):
        drops = checks.real("conv_batchnorm_drop_rate", rate or 0, 0, 1) >= _SMALLEST_DROP_RATE
        dropout = attr.Extra(drop_rate=rate) if drops else None
        x = layer.img_conv(
            x,
            size,
            filters,
            num_channels=num_channels,
            act=activation.Linear() if normalise else act,
            padding=padding,
            param_attr=param_attr,
            layer_attr=None if normalise else dropout,
        )
        num_channels = None
        if normalise:
            x = layer.batch_norm(x, act, layer_attr=dropout)
    return layer.img_pool(x, pool_size, None, num_channels, pool_type, pool_stride)


@atomic
def small_vgg(input_image: Layer, num_channels: int, num_classes: int) -> Layer:
    """Class probabilities from ten convolutions with batch norm, for images of about 32 x 32."""
    x = input_image
    for filters, rates in (
        (64, [0.3, 0]),
        (128, [0.4, 0]),
        (256, [0.4, 0.4, 0]),
        (512, [0.4, 0.4, 0]),
    ):
        x = img_conv_group(
            x,
            [filters] * len(rates),
            pool_size=2,
            num_channels=num_channels if x is input_image else None,
            conv_with_batchnorm=True,
            conv_batchnorm_drop_rate=rates,
            pool_stride=2,
        )
    x = layer.dropout(layer.img_pool(x, 2, stride=2), 0.5)
    x = layer.fc(x, 512, activation.Linear(), layer_attr=attr.Extra(drop_rate=0.5))
    return layer.fc(layer.batch_norm(x), num_classes, activation.Softmax())


@atomic
def vgg_16_network(input_image: Layer, num_channels: int, num_classes: int = 1000) -> Layer:
    """Class probabilities from VGG-16: thirteen convolutions and three `fc` layers."""
    x = input_image
    for filters, count in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        channels = num_channels if x is input_image else None
        x = img_conv_group(x, [filters] * count, pool_size=2, num_channels=channels, pool_stride=2)
    for _ in range(2):
        x = layer.fc(x, 4096, activation.Relu(), layer_attr=attr.Extra(drop_rate=0.5))
    return layer.fc(x, num_classes, activation.Softmax())
