"""Layers for images of the shape (N, C, H, W). Pairs of sizes are (height, width)."""

import math
from collections.abc import Sequence
from typing import Any

from sampan._errors import ModelError
from sampan.legacy.fluid._coverage import require_defaults
from sampan.legacy.fluid._helper import LayerHelper, as_param_attr, integers
from sampan.legacy.fluid.framework import Variable
from sampan.legacy.fluid.initializer import Constant, Normal
from sampan.legacy.fluid.param_attr import ParamAttr

__all__ = ["batch_norm", "conv2d", "im2sequence", "pool2d"]

_Sizes = int | Sequence[int]


def _channels(kind: str, x: Any) -> int:
    if not isinstance(x, Variable) or len(x.shape) < 2 or x.shape[1] < 1:
        raise ModelError(f"{kind}: its input must be a Variable with channels, but is {x!r:.80}")
    return x.shape[1]


def _padding(kind: str, padding: Any) -> dict[str, Any]:
    if isinstance(padding, str):
        return {
            "paddings": [0, 0],
            "padding_algorithm": padding.upper().replace("VALID", "EXPLICIT"),
        }
    count = 4 if isinstance(padding, list | tuple) and len(padding) == 4 else 2
    return {"paddings": integers(kind, padding, count)}


def conv2d(
    input: Variable,
    num_filters: int,
    filter_size: _Sizes,
    stride: _Sizes = 1,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    groups: int | None = None,
    param_attr: Any = None,
    bias_attr: Any = None,
    use_cudnn: bool = True,
    act: str | None = None,
    name: str | None = None,
    data_format: str = "NCHW",
    use_mkldnn: bool = False,
) -> Variable:
    """Convolve images, and add a bias for each filter."""
    require_defaults("conv2d", data_format=data_format != "NCHW")
    channels = _channels("conv2d", input)
    groups, count = integers("conv2d", [groups or 1, num_filters])
    if channels % groups or count % groups:
        raise ModelError(f"conv2d: groups is {groups}, but must divide both {channels} and {count}")
    is_depthwise = groups == channels and count % channels == 0 and not use_cudnn
    helper = LayerHelper("depthwise_conv2d" if is_depthwise else "conv2d", name)
    size = integers("conv2d", filter_size, 2)
    spread = Normal(0, math.sqrt(2 / max(math.prod(size) * channels, 1)))
    filters = helper.parameter(param_attr, [count, channels // groups, *size], spread)
    y = helper.op(
        helper.kind,
        {"Input": input, "Filter": filters},
        strides=integers("conv2d", stride, 2),
        dilations=integers("conv2d", dilation, 2),
        groups=groups,
        **_padding("conv2d", padding),
    )
    return helper.activate(helper.add_bias(y, bias_attr, 1), act)


def pool2d(
    input: Variable,
    pool_size: _Sizes = -1,
    pool_type: str = "max",
    pool_stride: _Sizes = 1,
    pool_padding: _Sizes = 0,
    global_pooling: bool = False,
    use_cudnn: bool = True,
    ceil_mode: bool = False,
    name: str | None = None,
    exclusive: bool = True,
    data_format: str = "NCHW",
    use_mkldnn: bool = False,
) -> Variable:
    """Take the maximum or the average of each window."""
    size = integers("pool2d", pool_size, 2)
    if min(size) < 1 and not global_pooling:
        raise ModelError(f"pool2d: pool_size is {pool_size}; give a size, or global_pooling=True")
    return LayerHelper("pool2d", name).op(
        "pool2d",
        {"X": input},
        pooling_type=pool_type,
        ksize=size,
        strides=integers("pool2d", pool_stride, 2),
        global_pooling=bool(global_pooling),
        ceil_mode=bool(ceil_mode),
        exclusive=bool(exclusive),
        data_format=data_format,
        **_padding("pool2d", pool_padding),
    )


def batch_norm(
    input: Variable,
    act: str | None = None,
    is_test: bool = False,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    param_attr: Any = None,
    bias_attr: Any = None,
    data_layout: str = "NCHW",
    in_place: bool = False,
    name: str | None = None,
    moving_mean_name: str | None = None,
    moving_variance_name: str | None = None,
    do_model_average_for_mean_and_var: bool = True,
    use_global_stats: bool = False,
    use_mkldnn: bool = False,
) -> Variable:
    """Normalise each channel of images or rows, and keep moving statistics for tests."""
    require_defaults("batch_norm", data_layout=data_layout != "NCHW")
    helper, shape = LayerHelper("batch_norm", name), [_channels("batch_norm", input)]
    scale = helper.parameter(param_attr, shape, Constant(1))
    shift = helper.parameter(as_param_attr("batch_norm", bias_attr), shape, is_bias=True)
    mean, variance = (
        helper.parameter(
            ParamAttr(
                own,
                Constant(first),
                trainable=False,
                do_model_average=do_model_average_for_mean_and_var,
            ),
            shape,
        )
        for own, first in ((moving_mean_name, 0), (moving_variance_name, 1))
    )
    outputs = {slot: helper.result() for slot in ("SavedMean", "SavedVariance", "Y")}
    helper.block.append_op(
        "batch_norm",
        {"X": input, "Scale": scale, "Bias": shift, "Mean": mean, "Variance": variance},
        {"Y": outputs["Y"], "MeanOut": mean, "VarianceOut": variance} | outputs,
        {
            "momentum": float(momentum),
            "epsilon": float(epsilon),
            "is_test": bool(is_test),
            "use_global_stats": bool(use_global_stats),
        },
    )
    return helper.activate(outputs["Y"], act)


def im2sequence(
    input: Variable,
    filter_size: _Sizes = 1,
    stride: _Sizes = 1,
    padding: _Sizes = 0,
    name: str | None = None,
) -> Variable:
    """Make a step of each window, row by row. Four paddings are top, left, bottom and right."""
    paddings = _padding("im2sequence", padding)["paddings"]
    return LayerHelper("im2sequence", name).op(
        "im2sequence",
        {"X": input},
        kernels=integers("im2sequence", filter_size, 2),
        strides=integers("im2sequence", stride, 2),
        paddings=(paddings * 2)[:4],
    )
