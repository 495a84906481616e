"""Compositions of layers."""

from collections.abc import Sequence
from typing import Any

from sampan._errors import ModelError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.layers._dense import dropout
from sampan.legacy.fluid.layers._images import batch_norm, conv2d, pool2d
from sampan.legacy.fluid.layers._sequences import sequence_conv, sequence_pool

__all__ = ["img_conv_group", "sequence_conv_pool", "simple_img_conv_pool"]


def sequence_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: int,
    param_attr: Any = None,
    act: str | None = "sigmoid",
    pool_type: str = "max",
    bias_attr: Any = None,
) -> Variable:
    """Convolve along time, and pool each sequence."""
    y = sequence_conv(
        input, num_filters, filter_size, param_attr=param_attr, bias_attr=bias_attr, act=act
    )
    return sequence_pool(y, pool_type)


def simple_img_conv_pool(
    input: Variable,
    num_filters: int,
    filter_size: Any,
    pool_size: Any,
    pool_stride: Any,
    pool_padding: Any = 0,
    pool_type: str = "max",
    global_pooling: bool = False,
    conv_stride: Any = 1,
    conv_padding: Any = 0,
    conv_dilation: Any = 1,
    conv_groups: int = 1,
    param_attr: Any = None,
    bias_attr: Any = None,
    act: str | None = None,
    use_cudnn: bool = True,
) -> Variable:
    """Convolve images, and pool them."""
    window = conv_stride, conv_padding, conv_dilation, conv_groups
    y = conv2d(input, num_filters, filter_size, *window, param_attr, bias_attr, use_cudnn, act)
    return pool2d(y, pool_size, pool_type, pool_stride, pool_padding, global_pooling)


def img_conv_group(
    input: Variable,
    conv_num_filter: Sequence[int],
    pool_size: Any,
    conv_padding: Any = 1,
    conv_filter_size: Any = 3,
    conv_act: Any = None,
    param_attr: Any = None,
    conv_with_batchnorm: Any = False,
    conv_batchnorm_drop_rate: Any = 0.0,
    pool_stride: Any = 1,
    pool_type: str = "max",
    use_cudnn: bool = True,
) -> Variable:
    """Apply a convolution for each count, each with batch norm and dropout if asked, and a pool."""

    def for_each(setting: Any) -> list[Any]:
        items = (
            list(setting) if isinstance(setting, list | tuple) else [setting] * len(conv_num_filter)
        )
        if len(items) != len(conv_num_filter):
            raise ModelError(
                f"img_conv_group: {setting} needs an item for each of {conv_num_filter}"
            )
        return items

    settings = (
        conv_filter_size,
        conv_padding,
        conv_act,
        param_attr,
        conv_with_batchnorm,
        conv_batchnorm_drop_rate,
    )
    y = input
    for count, size, padding, own_act, attr, normalises, rate in zip(
        conv_num_filter, *map(for_each, settings), strict=True
    ):
        act = None if normalises else own_act
        y = conv2d(y, count, size, padding=padding, param_attr=attr, use_cudnn=use_cudnn, act=act)
        if normalises:
            y = batch_norm(y, own_act)
            y = dropout(y, rate) if rate else y
    return pool2d(y, pool_size, pool_type, pool_stride)


__getattr__ = missing_names(__name__)
