"""Rules for convolution, pooling, batch norm, and cutting images into sequences."""

import math
from typing import Any

import numpy as np

from sampan.legacy.fluid._lowering.builder import Builder, Symbol, rule
from sampan.legacy.fluid._types import Shape

_Margins = tuple[int, int]  # before and after, along one axis


def _images(b: Builder, x: Symbol, layout: str = "NCHW", padding: str = "EXPLICIT") -> Symbol:
    if layout not in ("NCHW", "AnyLayout"):
        b.current.not_covered(f"it with the layout {layout!r}")
    if padding != "EXPLICIT":
        b.current.not_covered(f"it with the padding {padding!r}")
    if len(x.shape) != 4:
        b.current.refuse(f"it needs images of (N, C, H, W), but {x.layer!r} has {x.shape}")
    return b.reals(b.rows(x))


def _margins(paddings: Shape) -> list[_Margins]:
    top, bottom, left, right = paddings if len(paddings) == 4 else np.repeat(paddings, 2).tolist()
    return [(top, bottom), (left, right)]


def _take_or_zeros(b: Builder, x: Symbol, axis: int, places: Any) -> Symbol:
    """Take positions along an axis of images, with zeros for those outside."""
    inside = (places >= 0) & (places < x.shape[axis])
    y = b.op("take", x, axis=axis, indices=np.where(inside, places, 0).tolist())
    if inside.all():
        return y
    mask = b.constant(inside.reshape(-1, *[1] * (3 - axis)))
    return b.op("where", mask, y, 0).but(dtype=x.dtype)


def _overhang(b: Builder, x: Symbol, padded: int, window: int, room: int) -> int:
    """Return by how much a window exceeds the padded image along an axis.

    Fluid rounds the number of steps towards zero, so it takes one if that is less than `room`.
    """
    if window - padded >= room:
        b.current.refuse(
            f"a window of {window} does not fit the images of {x.layer!r}, of the shape {x.shape}"
        )
    return max(window - padded, 0)


def _window(
    x: Symbol, size: Shape, stride: Shape, padding: Shape, dilation: Shape, ceil_mode: bool = False
) -> tuple[Shape, dict[str, Any]]:
    """Return the result's height and width, and the attributes of a classic image layer."""
    extent = tuple(
        (n + 2 * p - d * (k - 1) - 1 + ceil_mode * (s - 1)) // s + 1
        for n, k, s, p, d in zip(x.dims[1:], size, stride, padding, dilation, strict=True)
    )
    return extent, {
        "channels": x.dims[0],
        "image": [1, *x.dims[1:]],
        "filter": [1, *size],
        "stride": [1, *stride],
        "padding": [0, *padding],
        "dilation": [1, *dilation],
    }


@rule("conv2d", "depthwise_conv2d", gives="Output")
def conv2d(
    b: Builder,
    input: Symbol,
    filter: Symbol,
    *,
    strides: Shape = (1, 1),
    paddings: Shape = (0, 0),
    dilations: Shape = (1, 1),
    groups: int = 1,
    data_format: str = "NCHW",
    padding_algorithm: str = "EXPLICIT",
) -> Symbol:
    x = _images(b, input, data_format, padding_algorithm)
    count, channels, *size = filter.shape
    if channels * groups != x.dims[0]:
        b.current.refuse(f"it needs {channels * groups} channels, but {x.layer!r} has {x.shape}")
    padding = []
    for axis, (before, after) in enumerate(_margins(paddings), 2):
        window = dilations[axis - 2] * (size[axis - 2] - 1) + 1
        after += _overhang(b, x, x.shape[axis] + before + after, window, strides[axis - 2])
        padding.append(before if before == after else 0)
        if before != after:
            b.require_small(x.shape[axis] + before + after)
            x = _take_or_zeros(b, x, axis, np.arange(-before, x.shape[axis] + after))
    extent, attrs = _window(x, tuple(size), strides, tuple(padding), dilations)
    attrs |= {"num_filters": count, "groups": groups, "trans": False, "shared_biases": True}
    return b.layer("img_conv", {"input": x}, (count, *extent), [filter], **attrs)


@rule()
def pool2d(
    b: Builder,
    x: Symbol,
    *,
    pooling_type: str = "max",
    ksize: Shape = (),
    strides: Shape = (1, 1),
    paddings: Shape = (0, 0),
    global_pooling: bool = False,
    ceil_mode: bool = False,
    exclusive: bool = True,
    adaptive: bool = False,
    data_format: str = "NCHW",
    padding_algorithm: str = "EXPLICIT",
) -> Symbol:
    x = _images(b, x, data_format, padding_algorithm)
    if pooling_type not in ("max", "avg"):
        b.current.refuse(f"pool_type is {pooling_type!r}, but must be 'max' or 'avg'")
    if global_pooling:
        ksize, strides, paddings = x.dims[1:], (1, 1), (0, 0)
    before, after = zip(*_margins(paddings), strict=True)
    if adaptive or before != after:
        b.current.not_covered("adaptive pooling, or pooling with unequal padding on two sides")
    size = tuple(
        k - _overhang(b, x, n + 2 * p, k, s + ceil_mode * (s - 1))
        for n, k, s, p in zip(x.dims[1:], ksize, strides, before, strict=True)
    )
    extent, attrs = _window(x, size, strides, before, (1, 1), ceil_mode)
    attrs |= {"ceil_mode": ceil_mode, "exclude_mode": exclusive}
    kind = "first_max" if pooling_type == "max" else "average"
    y = b.layer("img_pool", {"input": x}, (x.dims[0], *extent), pool_type=kind, **attrs)
    share = math.prod(size) / math.prod(ksize)
    return y * share if share < 1 and pooling_type == "avg" and not exclusive else y


@rule(gives="Y")
def batch_norm(
    b: Builder,
    x: Symbol,
    scale: Symbol,
    bias: Symbol,
    mean: Symbol,
    variance: Symbol,
    *,
    momentum: float = 0.9,
    epsilon: float = 1e-5,
    is_test: bool = False,
    use_global_stats: bool = False,
    data_layout: str = "NCHW",
) -> Symbol:
    if data_layout == "NHWC" and len(x.shape) > 2:
        b.current.not_covered("it with the layout 'NHWC'")
    x = b.reals(b.rows(x))
    if x.dims[:1] != scale.shape:
        b.current.refuse(f"it needs {scale.width} channels, but {x.layer!r} has {x.shape}")
    return b.layer(
        "batch_norm",
        {"input": x},
        x.dims,
        [scale, mean, variance],
        bias,
        num_channels=x.dims[0],
        epsilon=epsilon,
        moving_average_fraction=momentum,
        use_global_stats=False,
        frozen=is_test or use_global_stats,
    )


@rule()
def im2sequence(
    b: Builder,
    x: Symbol,
    *,
    kernels: Shape = (1, 1),
    strides: Shape = (1, 1),
    paddings: Shape = (0, 0, 0, 0),
) -> Symbol:
    x = _images(b, x)
    x, dims = b.without_offsets(x), [x.dims[0]]
    for axis, size, stride in zip((2, 3), kernels, strides, strict=True):
        before, after = paddings[axis - 2], paddings[axis]
        count = (x.shape[axis] + before + after - size) // stride + 1
        if count < 1:
            b.current.refuse(f"a window of {kernels} does not fit the images of {x.layer!r}")
        b.require_small(count * size)
        places = np.arange(count)[:, None] * stride + np.arange(size) - before
        x = _take_or_zeros(b, x, axis, places.ravel())
        dims += [count, size]
    windows = b.op("transpose", b.with_dims(x, tuple(dims)), axes=[0, 2, 4, 1, 3, 5])
    width = dims[0] * dims[2] * dims[4]
    return b.regroup("reshape_sequences", [windows], (width,), 1, width=width)
