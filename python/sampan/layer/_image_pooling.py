"""Layers that reduce windows of an image to one value."""

from sampan import pooling
from sampan._graph.builder import Builder, LayerAttr
from sampan._graph.layer import Layer
from sampan._graph.names import atomic
from sampan.layer._geometry import (
    LARGEST_EXTENT,
    Image,
    PerAxis,
    Window,
    finish_image,
    image_of,
    per_axis,
)

_TALLEST_PYRAMID = 15


def _pool_type(build: Builder, pool_type: object) -> str:
    if pool_type is None:
        return "max"
    if not isinstance(pool_type, pooling.BasePool):
        raise build.wrong_type("pool_type", pool_type, "pooling.Max() or pooling.Avg()")
    kind = getattr(pool_type, "strategy", pool_type.name)
    if kind not in ("max", "average"):
        raise build.error(f"pool_type is {pool_type!r}, but images are pooled by Max or Avg")
    return str(kind)


def _finish_pool(
    build: Builder,
    source: Image,
    window: Window,
    pool_type: pooling.BasePool | None,
    ceil_mode: bool,
    exclude_mode: bool,
) -> Layer:
    attrs = {
        **source.attrs(),
        **window.attrs(),
        "pool_type": _pool_type(build, pool_type),
        "ceil_mode": bool(ceil_mode),
        "exclude_mode": bool(exclude_mode) and not isinstance(pool_type, pooling.CudnnAvgInclPad),
    }
    return finish_image(build, attrs)


@atomic
def img_pool(
    input: Layer,
    pool_size: PerAxis,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: pooling.BasePool | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    layer_attr: LayerAttr = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    ceil_mode: bool = True,
    exclude_mode: bool | None = None,
) -> Layer:
    """The maximum (by default) or the average of each window of each channel.

    An axis of n pixels gives (n + 2 * padding - pool_size) / stride + 1 windows, rounded up, or
    down with `ceil_mode=False`. Note that the stride is 1 by default. Windows are cut to the image,
    and an empty one gives 0. An average divides by the size of the cut window, or with
    `exclude_mode=False` by the full size. Every pixel that equals a maximum receives its gradient.
    """
    build = Builder("img_pool", name, "pool")
    source = image_of(build, build.read("input", input), num_channels)
    window = Window(
        per_axis(build, "pool_size", pool_size, pool_size_y),
        per_axis(build, "stride", stride, stride_y),
        per_axis(build, "padding", padding, padding_y, low=0),
    )
    build.extra(layer_attr)
    exclude = exclude_mode is None or exclude_mode
    return _finish_pool(build, source, window, pool_type, ceil_mode, exclude)


@atomic
def img_pool3d(
    input: Layer,
    pool_size: PerAxis,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: pooling.BasePool | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    layer_attr: LayerAttr = None,
    pool_size_y: int | None = None,
    stride_y: int | None = None,
    padding_y: int | None = None,
    pool_size_z: int | None = None,
    stride_z: int | None = None,
    padding_z: int | None = None,
    ceil_mode: bool = True,
) -> Layer:
    """`img_pool` for volumes. Only the first of equal maxima receives the gradient."""
    build = Builder("img_pool3d", name, "pool3d")
    source = image_of(build, build.read("input", input), num_channels, volume=True)
    window = Window(
        per_axis(build, "pool_size", pool_size, pool_size_y, pool_size_z),
        per_axis(build, "stride", stride, stride_y, stride_z),
        per_axis(build, "padding", padding, padding_y, padding_z, low=0),
    )
    build.extra(layer_attr)
    return _finish_pool(build, source, window, pool_type, ceil_mode, exclude_mode=True)


@atomic
def spp(
    input: Layer,
    name: str | None = None,
    num_channels: int | None = None,
    pool_type: pooling.BasePool | None = None,
    pyramid_height: int | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """Spatial pyramid pooling, which gives rows of one size for images of any size.

    Level l, from 0 to `pyramid_height` - 1, pools the image to [channels][2**l][2**l], with Max by
    default. The levels lie side by side.
    """
    build = Builder("spp", name, "spp")
    source = image_of(build, build.read("input", input), num_channels)
    levels = build.whole("pyramid_height", pyramid_height, 1, _TALLEST_PYRAMID)
    build.extra(layer_attr)
    attrs = {**source.attrs(), "pool_type": _pool_type(build, pool_type), "pyramid_height": levels}
    result = build.finish(None, attrs)
    result.num_filters, result.height, result.width = (
        source.channels,
        1,
        result.size // source.channels,
    )
    return result


@atomic
def maxout(
    input: Layer,
    groups: int,
    num_channels: int | None = None,
    name: str | None = None,
    layer_attr: LayerAttr = None,
) -> Layer:
    """For each pixel, the maximum of each run of `groups` channels.

    The result has channels / `groups` channels, and the input's height and width.
    """
    build = Builder("maxout", name, "maxout_layer")
    source = image_of(build, build.read("input", input), num_channels)
    groups = build.whole("groups", groups, 2)
    build.extra(layer_attr)
    return finish_image(build, {**source.attrs(), "groups": groups}, tell_channels=False)


@atomic
def roi_pool(
    input: Layer,
    rois: Layer,
    pooled_width: int,
    pooled_height: int,
    spatial_scale: float,
    num_channels: int | None = None,
    name: str | None = None,
) -> Layer:
    """For each region of interest, the maxima of a grid of `pooled_height` by `pooled_width` bins.

    A row of `rois` is (the image's index in the batch, left, top, right, bottom), and may go on
    with columns that are not read, such as a score. The corners are inclusive, and `spatial_scale`
    turns them into pixels of `input`. An empty bin gives 0.
    """
    build = Builder("roi_pool", name, "roi_pool")
    source = image_of(build, build.read("input", input), num_channels)
    regions = build.read("rois", rois)
    if regions.size < 5:
        build.need_size("rois", regions, 5)
    height = build.whole("pooled_height", pooled_height, 1, LARGEST_EXTENT)
    width = build.whole("pooled_width", pooled_width, 1, LARGEST_EXTENT)
    attrs = {
        **source.attrs(),
        "pooled_height": height,
        "pooled_width": width,
        "spatial_scale": build.real("spatial_scale", spatial_scale, 0),
    }
    return finish_image(build, attrs, tell_channels=False, level=regions)
