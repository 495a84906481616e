"""Image ops, for images of the declared extent.

The engine convolves, pools and normalises with the channels last, and ONNX with them first. So
the ops that change the order only set or clear `Value.channels_last`, and move no number.
"""

import dataclasses
import math

import numpy as np

from sampan._onnx.graph import Array, Tensor, op, tensor
from sampan._onnx.node import Node, Rule
from sampan._onnx.value import Steps, Value


def _by_channel(node: Node, channels: int) -> Value:
    x = node.input()
    if len(x.shape) > 1 and x.shape[0] == channels and not x.channels_last:
        return x
    return x.shaped(channels, x.width // channels)


def _channels_last(x: Value) -> Value:
    # With one channel or one pixel the two orders are the same, and the engine has no op for it.
    return dataclasses.replace(x, channels_last=1 < x.shape[0] < x.width)


def _channels_first(node: Node, channels: int) -> Value:
    x = node.input()
    if channels in (1, x.width):
        return _by_channel(node, channels)
    if x.channels_last and x.shape[0] == channels:
        return x.like(x.tensor)
    pixels = x.flat().shaped(x.width // channels, channels).tensor
    return x.like(op("Transpose", pixels, perm=[0, 2, 1]), channels, x.width // channels)


def _images(node: Node, x: Value, *shape: int) -> Value:
    if x.width != math.prod(shape):
        node.refuse(f"it needs images of shape {shape}, but is given rows of {x.width} numbers")
    return x.shaped(*shape)


def _window(node: Node, *names: str) -> list[Array]:
    """Return settings with an entry for each axis, without the depth if nothing happens there."""
    attrs = node.attrs
    flat = all(attrs[name][0] == 1 for name in ("input_size", "kernel_size", "output_size"))
    return [np.array(attrs[name][int(flat and not attrs["padding"][0]) :]) for name in names]


def _convolution(node: Node) -> Value:
    channels, groups, transposed = (node.attrs[x] for x in ("channels", "groups", "transposed"))
    extent, result = _window(node, "input_size", "output_size")[:: -1 if transposed else 1]
    size, stride, padding, dilation = _window(node, "kernel_size", "stride", "padding", "dilation")
    x = _images(node, _channels_first(node, channels), channels, *extent.tolist())
    count = node.width // int(result.prod())
    y = op(
        "ConvTranspose" if transposed else "Conv",
        x.tensor,
        node.array(1).reshape(channels if transposed else count, -1, *size),
        *([node.array(2).ravel()] if node.inputs[2] >= 0 else []),
        group=groups,
        kernel_shape=size.tolist(),
        strides=stride.tolist(),
        pads=padding.tolist() * 2,
        dilations=dilation.tolist(),
    )
    return _channels_last(x.like(y, count, *result.tolist()))


def _pool(node: Node) -> Value:
    """Pool the windows that touch the image, as ONNX allows no others. The rest give zeros."""
    channels, average = node.attrs["channels"], node.attrs["average"]
    extent, size, stride, padding, count = _window(
        node, "input_size", "kernel_size", "stride", "padding", "output_size"
    )
    x = _images(node, _channels_first(node, channels), channels, *extent.tolist())
    y, shape = x.tensor, (channels, *count.tolist())
    if (size == extent).all() and (count == 1).all() and not padding.any():
        return x.like(op("GlobalAveragePool" if average else "GlobalMaxPool", y), *shape)
    first = np.maximum((padding - size) // stride + 1, 0)
    last = np.minimum((extent + padding - 1) // stride, count - 1)
    if (first > last).any():
        node.refuse("none of its windows touches the image")
    begin, end = first * stride - padding, last * stride - padding + size
    if (begin > 0).any():
        y = op("Slice", y, np.maximum(begin, 0), extent, 2 + np.arange(len(extent)))
    pads = np.maximum([-begin, end - extent], 0).ravel().tolist()
    window = {"kernel_shape": size.tolist(), "strides": stride.tolist(), "pads": pads}
    if average:
        y = op("AveragePool", y, count_include_pad=int(node.attrs["count_padding"]), **window)
    else:
        y = op("MaxPool", y, **window)
    if (last - first + 1 < count).any():
        y = op("Pad", y, [0, 0, *first, 0, 0, *(count - 1 - last)])
    return _channels_last(x.like(y, *shape))


def _normalize(node: Node) -> Value:
    mean, variance, scale = (node.array(i).ravel() for i in (1, 2, 3))
    shift = node.array(4, np.zeros_like(scale)).ravel()
    x, parameters = _channels_first(node, len(scale)), (scale, shift, mean, variance.clip(0))
    y = op("BatchNormalization", x.tensor, *parameters, epsilon=node.attrs["epsilon"])
    return _channels_last(x.like(y))


def _response_norm(node: Node, x: Tensor) -> Tensor:
    span, scale, power = (node.attrs[name] for name in ("span", "scale", "power"))
    if span % 2:
        return op("LRN", x, size=span, alpha=scale * span, beta=power)
    # ONNX Runtime's LRN takes only odd spans.
    squares, pads = op("Unsqueeze", x * x, [1]), [(span - 1) // 2, 0, 0, span // 2, 0, 0]
    sums = op("Conv", squares, np.full((1, 1, span, 1, 1), scale), [1.0], pads=pads)
    return x * op("Squeeze", sums, [1]) ** -float(power)


def _maxout(node: Node, x: Tensor) -> Tensor:
    channels, *extent = node.attrs["result"]
    return op("ReduceMax", op("Reshape", x, [0, channels, -1, *extent]), axes=[2], keepdims=0)


def _resize_bilinear(node: Node, x: Tensor) -> Tensor:
    sizes = op("Concat", op("Shape", x, end=1), node.attrs["result"], axis=0)
    mode = {"mode": "linear", "coordinate_transformation_mode": "align_corners"}
    return op("Resize", x, None, None, sizes, **mode)


def _pad(node: Node, x: Tensor) -> Tensor:
    before, image, result = (np.array(node.attrs[name]) for name in ("before", "image", "result"))
    return op("Pad", x, [0, *before, 0, *(result - image - before)])


def _crop(node: Node, x: Tensor) -> Tensor:
    start = np.array(node.attrs["offset"])
    return op("Slice", x, start, start + node.attrs["result"], [1, 2, 3])


def _rotate(node: Node, x: Tensor) -> Tensor:
    flipped = op("Gather", x, np.arange(node.attrs["image"][1])[::-1], axis=2)
    return op("Transpose", flipped, perm=[0, 1, 3, 2])


def _image_function(node: Node) -> Value:
    x = _images(node, node.input(), *node.attrs["image"])
    return x.like(_FUNCTIONS[node.name](node, x.tensor), *node.attrs["result"])


def _slice_channels(node: Node) -> Value:
    x = _by_channel(node, node.attrs["image"][0])
    chosen = np.concatenate([np.arange(*run) for run in np.reshape(node.attrs["bounds"], (-1, 2))])
    return x.like(op("Gather", x.tensor, chosen, axis=1), len(chosen), *x.shape[1:])


def _image_patches(node: Node) -> Value:
    x = _images(node, node.input(), *node.attrs["image"])
    size, stride, padding = (np.array(node.attrs[name]) for name in ("block", "stride", "padding"))
    count = np.maximum(-(-(x.shape[1:] + 2 * padding - size) // stride), 0) + 1
    after = np.maximum((count - 1) * stride + size - padding - x.shape[1:], 0)
    y = op("Pad", x.tensor, [0, 0, *padding, 0, 0, *after])
    for axis in (1, 0):
        index = np.arange(count[axis])[:, None] * stride[axis] + np.arange(size[axis])
        y = op("Gather", y, index, axis=2 + axis)
    patches = int(count.prod())
    y = op("Reshape", op("Transpose", y, perm=[2, 4, 0, 1, 3, 5]), [patches, -1, *node.shape])
    return Value(y, node.shape, Steps(x.filled(patches).tensor, tensor(patches)))


# From an input of the shape "image" to an output of the shape "result".
_FUNCTIONS = {
    "response_norm": _response_norm,
    "maxout": _maxout,
    "resize_bilinear": _resize_bilinear,
    "pad": _pad,
    "crop": _crop,
    "rotate": _rotate,
}
RULES: dict[str, Rule] = {
    **dict.fromkeys(_FUNCTIONS, _image_function),
    "to_channels_last": lambda node: _channels_last(_by_channel(node, node.attrs["channels"])),
    "to_channels_first": lambda node: _channels_first(node, node.attrs["channels"]),
    "convolution": _convolution,
    "pool_images": _pool,
    "normalize": _normalize,
    "slice_channels": _slice_channels,
    "image_patches": _image_patches,
}
