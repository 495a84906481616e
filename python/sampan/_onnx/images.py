"""Image layers, for images of the declared extent."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sampan._onnx.layer import Layer, Rule
from sampan._onnx.value import Steps, Value, flattened, shaped


class _Axis(NamedTuple):
    """How windows lie along one axis of an image."""

    cells: int
    size: int
    stride: int
    padding: int
    windows: int


def _axes(layer: Layer, name: str) -> list[int]:
    """Return a setting for each axis, without the depth unless the layer is 3-D."""
    return list(layer.attrs[name][0 if layer.record["type"].endswith("3d") else 1 :])


def _images(layer: Layer) -> Value:
    x, shape = layer.reals(), (layer.attrs["channels"], *_axes(layer, "image"))
    if x.width != math.prod(shape):
        layer.refuse(f"it needs images of shape {shape}, but is given rows of {x.width} numbers")
    return shaped(layer.graph, x, *shape)


def _convolution(layer: Layer) -> Value:
    x, count, groups = _images(layer), layer.attrs["num_filters"], layer.attrs["groups"]
    channels, *extent = x.shape
    size, stride, padding, dilation = (
        np.array(_axes(layer, name)) for name in ("filter", "stride", "padding", "dilation")
    )
    margin = 2 * padding - (size - 1) * dilation - 1
    if not layer.attrs.get("trans"):
        operator, result = "Conv", (extent + margin) // stride + 1
        filters = layer.weight(0, count, channels // groups, *size)
    else:
        operator, result = "ConvTranspose", (np.array(extent) - 1) * stride - margin
        filters = layer.weight(0, -1)
        if len(extent) == 3:  # stored as [filters][taps][channels of the group]
            filters = np.moveaxis(filters.reshape(groups, -1, channels // groups), 2, 1)
        filters = filters.reshape(channels, count // groups, *size)
    bias = layer.bias() if layer.attrs.get("shared_biases") else None
    y = layer.op(
        operator,
        x.name,
        filters,
        *([] if bias is None else [bias]),
        group=groups,
        kernel_shape=size.tolist(),
        strides=stride.tolist(),
        pads=padding.tolist() * 2,
        dilations=dilation.tolist(),
    )
    return x.like(y, count, *result.tolist())


def _pool(layer: Layer, x: Value, axes: Sequence[_Axis]) -> Value:
    """Pool the windows that touch the image, as ONNX allows no others. The rest give zeros."""
    op, y, largest = layer.op, x.name, layer.attrs["pool_type"] == "max"
    cells, size, stride, padding, count = np.array(axes).T
    shape = (x.shape[0], *count.tolist())
    if (size == cells).all() and (count == 1).all() and not padding.any():
        return x.like(op("GlobalMaxPool" if largest else "GlobalAveragePool", y), *shape)
    first = np.maximum((padding - size) // stride + 1, 0)
    last = np.minimum((cells + padding - 1) // stride, count - 1)
    if (first > last).any():
        layer.refuse("none of its windows touches the image")
    begin, end = first * stride - padding, last * stride - padding + size
    if (begin > 0).any():
        y = op("Slice", y, np.maximum(begin, 0), cells, 2 + np.arange(len(axes)))
    window = {
        "kernel_shape": size.tolist(),
        "strides": stride.tolist(),
        "pads": np.maximum([-begin, end - cells], 0).ravel().tolist(),
    }
    if largest:
        y = op("MaxPool", y, **window)
    else:
        whole = int(not layer.attrs.get("exclude_mode", True))
        y = op("AveragePool", y, count_include_pad=whole, **window)
    if (last - first + 1 < count).any():
        y = op("Pad", y, [0, 0, *first, 0, 0, *(count - 1 - last)])
    return x.like(y, *shape)


def _img_pool(layer: Layer) -> Value:
    axes = []
    settings = (_axes(layer, name) for name in ("image", "filter", "stride", "padding"))
    for cells, size, stride, padding in zip(*settings, strict=True):
        room = cells + 2 * padding - size + (stride - 1) * layer.attrs.get("ceil_mode", True)
        axes.append(_Axis(cells, size, stride, padding, room // stride + 1))
    return _pool(layer, _images(layer), axes)


def _spp(layer: Layer) -> Value:
    x, levels = _images(layer), []
    for level in range(layer.attrs["pyramid_height"]):
        count, axes = 2**level, []
        for cells in x.shape[1:]:
            size = -(-cells // count)
            axes.append(_Axis(cells, size, size, (size * count - cells + 1) // 2, count))
        levels.append(flattened(layer.graph, _pool(layer, x, axes)).name)
    return x.like(layer.op("Concat", *levels, axis=-1), layer.size)


def _by_channel(layer: Layer, channels: int) -> Value:
    x = layer.reals()
    if len(x.shape) > 1 and x.shape[0] == channels:
        return x
    return shaped(layer.graph, x, channels, x.width // channels)


def _batch_norm(layer: Layer) -> Value:
    if not layer.attrs.get("use_global_stats", True):
        layer.refuse("with use_global_stats=False it takes statistics over the batch")
    x = _by_channel(layer, layer.attrs["num_channels"])
    scale, mean, variance = (layer.weight(i, -1) for i in range(3))
    parameters = (scale, layer.bias_or_zeros(len(scale)), mean, np.maximum(variance, 0))
    epsilon = float(layer.attrs.get("epsilon", 1e-5))
    return x.like(layer.op("BatchNormalization", x.name, *parameters, epsilon=epsilon))


def _img_cmrnorm(layer: Layer) -> Value:
    op, x, span = layer.op, _images(layer), layer.attrs["size"]
    scale, power = float(layer.attrs["scale"]), float(layer.attrs["power"])
    if span % 2:
        return x.like(op("LRN", x.name, size=span, alpha=scale, beta=power))
    # ONNX Runtime's LRN takes only odd spans.
    squares = op("Unsqueeze", op("Mul", x.name, x.name), [1])
    pads = [(span - 1) // 2, 0, 0, span // 2, 0, 0]
    sums = op("Conv", squares, np.full((1, 1, span, 1, 1), scale / span), [1.0], pads=pads)
    return x.like(op("Mul", x.name, op("Pow", op("Squeeze", sums, [1]), -power)))


def _cross_channel_norm(layer: Layer) -> Value:
    op, x = layer.op, _images(layer)
    norms = op("Sqrt", op("Add", op("ReduceSumSquare", x.name, axes=[1]), 1e-6))
    return x.like(op("Mul", op("Div", x.name, norms), layer.weight(0, -1, 1, 1)))


def _maxout(layer: Layer) -> Value:
    x, groups = _images(layer), layer.attrs["groups"]
    channels, *extent = x.shape
    grouped = shaped(layer.graph, x, channels // groups, groups, *extent)
    y = layer.op("ReduceMax", grouped.name, axes=[2], keepdims=0)
    return x.like(y, channels // groups, *extent)


def _bilinear_interp(layer: Layer) -> Value:
    op, x = layer.op, _images(layer)
    shape = [x.shape[0], layer.attrs["out_size_y"], layer.attrs["out_size_x"]]
    sizes = op("Concat", op("Shape", x.name, end=1), shape, axis=0)
    mode = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return x.like(op("Resize", x.name, "", "", sizes, **mode), *shape)


def _pad(layer: Layer) -> Value:
    x = _images(layer)
    before, after = np.array([layer.attrs[f"pad_{axis}"] for axis in "chw"]).T
    y = layer.op("Pad", x.name, [0, *before, 0, *after])
    return x.like(y, *(before + x.shape + after).tolist())


def _crop(layer: Layer) -> Value:
    x, axis = _images(layer), layer.attrs["axis"]
    if axis == 0:
        layer.refuse("with axis=0 it cuts the batch")
    target = layer.attrs.get("reference", layer.attrs["shape"][1:])[axis - 1 :]
    start = np.array(layer.attrs["offset"][axis:])
    y = layer.op("Slice", x.name, start, start + target, np.arange(axis, 4))
    return x.like(y, *x.shape[: axis - 1], *target)


def _rotate(layer: Layer) -> Value:
    op, x = layer.op, _images(layer)
    channels, height, width = x.shape
    flipped = op("Gather", x.name, np.arange(height)[::-1], axis=2)
    return x.like(op("Transpose", flipped, perm=[0, 1, 3, 2]), channels, width, height)


def _block_expand(layer: Layer) -> Value:
    op, x = layer.op, _images(layer)
    if x.steps:
        layer.refuse("the patches of a sequence of images are nested sequences")
    cells, (size, stride, padding) = (
        np.array(x.shape[1:]),
        np.array([_axes(layer, name) for name in ("filter", "stride", "padding")]),
    )
    count = np.maximum(-(-(cells + 2 * padding - size) // stride), 0) + 1
    after = np.maximum((count - 1) * stride + size - padding - cells, 0)
    y = op("Pad", x.name, [0, 0, *padding, 0, 0, *after])
    for axis in (1, 0):
        index = np.arange(count[axis])[:, None] * stride[axis] + np.arange(size[axis])
        y = op("Gather", y, index, axis=2 + axis)
    patches = int(count.prod())
    y = op("Reshape", op("Transpose", y, perm=[2, 4, 0, 1, 3, 5]), [patches, -1, layer.size])
    lengths = op("Expand", patches, op("Shape", x.name, end=1))
    return Value(y, (layer.size,), Steps(layer.graph, lengths, layer.graph.constant(patches)))


def _slice_projection(layer: Layer) -> Value:
    x, bounds = _by_channel(layer, layer.attrs["channels"]), layer.attrs["slices"]
    chosen = np.concatenate([np.arange(*run) for run in np.reshape(bounds, (-1, 2))])
    return x.like(layer.op("Gather", x.name, chosen, axis=1), len(chosen), *x.shape[1:])


RULES: dict[str, Rule] = {
    "img_conv": _convolution,
    "img_conv3d": _convolution,
    "conv_projection": _convolution,
    "img_pool": _img_pool,
    "img_pool3d": _img_pool,
    "spp": _spp,
    "batch_norm": _batch_norm,
    "img_cmrnorm": _img_cmrnorm,
    "cross_channel_norm": _cross_channel_norm,
    "maxout": _maxout,
    "bilinear_interp": _bilinear_interp,
    "pad": _pad,
    "crop": _crop,
    "block_expand": _block_expand,
    "rotate": _rotate,
    "slice_projection": _slice_projection,
}
