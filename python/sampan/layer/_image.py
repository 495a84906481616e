"""Layers that normalise, resize, cut or rearrange images."""

from collections.abc import Sequence

from sampan._graph.builder import Act, Builder, LayerAttr, Layers, ParamAttr
from sampan._graph.call import Call
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._geometry import (
    LARGEST_EXTENT,
    Image,
    finish_image,
    image_of,
    known_image_of,
)
from sampan.layer._terms import Term


def _wholes(call: Call, argument: str, value: object, count: int, meaning: str) -> list[int]:
    if not isinstance(value, list | tuple) or len(value) != count:
        raise call.wrong_type(argument, value, meaning)
    return [call.whole(f"an entry of {argument}", item, 0, LARGEST_EXTENT) for item in value]


@atomic
def img_cmrnorm(
    input: Layer,
    size: int,
    scale: float = 0.0128,
    power: float = 0.75,
    name: str | None = None,
    num_channels: int | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Local response normalisation: x * (1 + scale / size * the sum of squares) ** -power.

    For channel c the sum runs over the `size` channels from c - (size - 1) // 2 on that exist.
    """
    build = Builder("img_cmrnorm", name, "crmnorm")
    source = image_of(build, build.read("input", input), num_channels)
    build.extra(layer_attr)
    attrs = {
        **source.attrs(),
        "size": build.whole("size", size, 1, LARGEST_EXTENT),
        "scale": build.real("scale", scale, 0),
        "power": build.real("power", power),
    }
    return finish_image(build, attrs)


@atomic
def cross_channel_norm(
    input: Layer, name: str | None = None, param_attr: ParamAttr = None
) -> Layer:
    """Each pixel over the Euclidean length of its channels, times `w0` of shape (channels, 1)."""
    build = Builder("cross_channel_norm", name, "cross_channel_norm")
    source = known_image_of(build, build.read("input", input))
    build.weight((source.channels, 1), param_attr)
    return finish_image(build, source.attrs())


@atomic
def bilinear_interp(
    input: Layer,
    out_size_x: int | None = None,
    out_size_y: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Images resized to `out_size_y` by `out_size_x` pixels, with their corners kept in place."""
    build = Builder("bilinear_interp", name, "bilinear_interp_layer")
    source = known_image_of(build, build.read("input", input))
    width = build.whole("out_size_x", out_size_x, 1, LARGEST_EXTENT)
    height = build.whole("out_size_y", out_size_y, 1, LARGEST_EXTENT)
    build.extra(layer_attr)
    attrs = {**source.attrs(), "out_size_x": width, "out_size_y": height}
    return finish_image(build, attrs)


@atomic
def pad(
    input: Layer,
    pad_c: Sequence[int] | None = None,
    pad_h: Sequence[int] | None = None,
    pad_w: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Images with zeros around them: [before, after] the channels, the rows and the columns."""
    build = Builder("pad", name, "pad")
    source = known_image_of(build, build.read("input", input))
    margins = {
        key: [0, 0] if value is None else _wholes(build, key, value, 2, "[before, after]")
        for key, value in {"pad_c": pad_c, "pad_h": pad_h, "pad_w": pad_w}.items()
    }
    build.extra(layer_attr)
    return finish_image(build, {**source.attrs(), **margins})


@atomic
def crop(
    input: Layers,
    offset: int | Sequence[int],
    axis: int = 2,
    shape: Sequence[int] | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """A part of a batch of images, whose axes are (image, channel, row, column).

    The axes from `axis` on are cut to the extents of a second input, or else to the four numbers of
    `shape`. They start at `offset`, which is one number for each of them, or one for all.
    """
    build = Builder("crop", name, "crop_layer")
    inputs = build.read_all("input", input)
    if len(inputs) > 2:
        raise build.error(f"it has {len(inputs)} inputs; give images, and at most one reference")
    source = known_image_of(build, inputs[0])
    axis = build.whole("axis", axis, 0, 3)
    starts = build.items("offset", offset)
    starts *= 4 - axis if len(starts) == 1 else 1
    accepted = f"one number, or one for each of the {4 - axis} axes that are cut"
    offsets = [0] * axis + _wholes(build, "offset", starts, 4 - axis, accepted)
    whole = [0, source.channels, *source.extent[1:]]
    if len(inputs) == 2:
        reference = known_image_of(build, inputs[1])
        given: list[object] = [1, reference.channels, *reference.extent[1:]]
    elif isinstance(shape, list | tuple) and len(shape) == 4:
        given = list(shape)
    else:
        raise build.wrong_type("shape", shape, "(images, channels, height, width)")
    target = whole[:axis] + [build.whole("shape", n, 1, LARGEST_EXTENT) for n in given[axis:]]
    for what, start, count, limit in zip(
        ("channels", "rows", "columns"), offsets[1:], target[1:], whole[1:], strict=True
    ):
        if start + count > limit:
            raise build.error(
                f"it cannot take {count} {what} from offset {start} of {inputs[0]._title()}, which "
                f"has {limit}"
            )
    build.extra(layer_attr)
    attrs = {**source.attrs(), "axis": axis, "offset": offsets, "shape": target}
    if len(inputs) == 2:
        attrs["reference"] = [reference.channels, *reference.extent[1:]]
    return finish_image(build, attrs, tell_channels=False)


@atomic
def rotate(
    input: Layer, height: int, width: int, name: str | None = None, layer_attr: LayerAttr = None
) -> Layer:
    """Each plane of `height` by `width` values, turned a quarter clockwise.

    The result has the input's size, in planes of `width` rows by `height` columns.
    """
    build = Builder("rotate", name, "rotate_layer")
    x = build.read("input", input)
    height = build.whole("height", height, 1, LARGEST_EXTENT)
    width = build.whole("width", width, 1, LARGEST_EXTENT)
    if x.size % (height * width):
        raise build.error(f"{x._title()} is not a whole number of {height} x {width} planes")
    build.extra(layer_attr)
    source = Image(x.size // (height * width), (1, height, width))
    return finish_image(build, source.attrs(), tell_channels=False)


@atomic
def switch_order(
    input: Layer,
    name: str | None = None,
    reshape_axis: int | None = None,
    act: Act = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Images with their channels last; Linear by default.

    A row of the result is an image, a row of an image, or a pixel, for `reshape_axis` 1, 2 or 3.
    """
    build = Builder("switch_order", name, "switch_order")
    source = known_image_of(build, build.read("input", input))
    axis = build.whole("reshape_axis", reshape_axis, 1, 3)
    build.activate(act)
    build.extra(layer_attr)
    attrs = {**source.attrs(), "reshape_axis": axis}
    return build.finish(None, attrs, level=build.inputs[0] if axis == 1 else 0)


@atomic
def block_expand(
    input: Layer,
    block_x: int = 0,
    block_y: int = 0,
    stride_x: int = 0,
    stride_y: int = 0,
    padding_x: int = 0,
    padding_y: int = 0,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Each image as a sequence of patches [channels][block_y][block_x], in reading order.

    An axis of n pixels gives (n + 2 * padding - block) / stride + 1 positions, rounded up, and at
    least one. Outside the image are zeros. A sequence of images gives a nested sequence.
    """
    build = Builder("block_expand", name, "block_expand_layer")
    x = build.read("input", input)
    source = image_of(build, x, num_channels)

    def axes(argument: str, y_value: int, x_value: int, low: int) -> list[int]:
        width = build.whole(f"{argument}_x", x_value, low, LARGEST_EXTENT)
        return [low, build.whole(f"{argument}_y", y_value, low, LARGEST_EXTENT), width]

    attrs = {
        **source.attrs(),
        "filter": axes("block", block_y, block_x, 1),
        "stride": axes("stride", stride_y, stride_x, 1),
        "padding": axes("padding", padding_y, padding_x, 0),
    }
    build.extra(layer_attr)
    level = None if x._row.level is None else x._row.level + 1
    return build.finish(None, attrs, level=level)


@atomic
def scale_sub_region(input: Layer, indices: Layer, value: float, name: str | None = None) -> Layer:
    """Images in which one box is multiplied by `value`.

    A row of `indices` holds the box's first and last channel, row and column, counted from 1.
    """
    build = Builder("scale_sub_region", name, "scale_sub_region")
    source = known_image_of(build, build.read("input", input))
    build.need_size("indices", build.read("indices", indices), 6)
    return finish_image(build, {**source.attrs(), "value": build.real("value", value)})


def slice_projection(input: Layer, slices: Sequence[Sequence[int]]) -> Term:
    """For each (start, end) in `slices`, the channels from start to end - 1, side by side.

    The ranges must rise and not overlap. Of a layer that is no image, they are columns.
    """
    term = Term("slice_projection")
    x = term.read("input", input)
    channels = x.num_filters or x.size // max(x.depth * x.height * x.width, 1)
    bounds: list[int] = []
    for item in term.items("slices", slices):
        start, end = _wholes(term, "slices", item, 2, "a list of (start, end) pairs")
        if not (bounds[-1] if bounds else 0) <= start < end <= channels:
            raise term.error(
                f"the slice ({start}, {end}) must not be empty, must follow the one before, and "
                f"must lie in the {channels} channels of {x._title()}"
            )
        bounds += [start, end]
    term.attrs.update(channels=channels, slices=bounds)
    return term.with_own_size()
