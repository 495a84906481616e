"""The channels and extents of images, and the windows that slide over them.

Users give axes as (x, y, z). Here and in the description they are (depth, height, width).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sampan._graph.builder import Builder
from sampan._graph.call import Call
from sampan._graph.layer import Layer

Axes = tuple[int, ...]
# One number for all axes, or (x, y), or (x, y, z).
PerAxis = int | Sequence[int]

# Keeps products of an extent with a stride or a dilation far inside 64 bits.
LARGEST_EXTENT = 2**31 - 1


@dataclass(frozen=True)
class Image:
    """What each row of a layer holds."""

    channels: int
    extent: Axes

    @property
    def size(self) -> int:
        return self.channels * math.prod(self.extent)

    def attrs(self) -> dict[str, Any]:
        """Return the description's fields for an input of this shape."""
        return {"channels": self.channels, "image": list(self.extent)}


def image_of(call: Call, x: Layer, num_channels: int | None, *, volume: bool = False) -> Image:
    """Return the shape of an input, for a layer that has the argument `num_channels`."""
    channels = x.num_filters if num_channels is None else call.whole("num_channels", num_channels)
    if channels is None and not x.height and x.ndim == 4 + volume:
        channels = x.shape[1]
    if channels is None:
        raise call.error(
            f"the channels of {x._title()} are unknown; give num_channels, or give its data layer "
            "a height and a width"
        )
    if x.height:
        extent: Axes = (x.depth, x.height, x.width)
    elif x.ndim == 4 + volume and x.shape[1] == channels:
        extent = (1, *x.shape[2:])[-3:]
    elif volume:
        raise call.error(f"{x._title()} is no volume; give its data a depth, height and width")
    else:
        pixels = max(x.size // channels, 1)
        extent = (1, pixels // math.isqrt(pixels), math.isqrt(pixels))
    if extent[0] > 1 and not volume:
        raise call.error(f"{x._title()} has depth {x.depth}, but this layer takes flat images")
    image = Image(channels, extent)
    if image.size != x.size:
        cure = "see num_channels" if x.height else "give its data layer a height and a width"
        raise call.error(
            f"{x._title()} does not hold {channels} channels of {show_extent(extent)}; {cure}"
        )
    return image


def known_image_of(call: Call, x: Layer) -> Image:
    """Return the shape of an input, for a layer that has no argument `num_channels`."""
    if x.num_filters is not None or (x.ndim == 4 and not x.height):
        return image_of(call, x, None)
    if not x.height:
        raise call.error(
            f"{x._title()} is not known to be an image; give its data layer a height and a width"
        )
    return image_of(call, x, max(x.size // (x.height * x.width), 1))


def show_extent(extent: Axes) -> str:
    """Return 'height x width', with the depth in front if there is one."""
    return " x ".join(map(str, extent if extent[0] > 1 else extent[1:]))


def per_axis(call: Call, argument: str, value: object, *later: object, low: int = 1) -> Axes:
    """Return (z, y, x) from an argument and its `_y` form, and for a volume its `_z` form.

    A flat image's z is `low`, which leaves that axis alone.
    """
    count = len(later) + 1
    if isinstance(value, list | tuple):
        if len(value) != count:
            order = ", ".join("xyz"[:count])
            raise call.error(f"{argument} has {len(value)} entries; give one number, or ({order})")
        given = list(value)
    else:
        given = [value, *(value if item is None else item for item in later)]
    names = [argument, f"{argument}_y", f"{argument}_z"]
    numbers = [call.whole(n, v, low, LARGEST_EXTENT) for n, v in zip(names, given, strict=False)]
    return (*[low] * (3 - count), *reversed(numbers))


@dataclass(frozen=True)
class Window:
    """A filter or a pooling window."""

    filter: Axes
    stride: Axes
    padding: Axes
    dilation: Axes = (1, 1, 1)

    def attrs(self) -> dict[str, Any]:
        """Return the description's fields."""
        return {key: list(axes) for key, axes in vars(self).items()}


def finish_image(
    build: Builder, attrs: dict[str, Any], *, tell_channels: bool = True, level: Layer | None = None
) -> Layer:
    """Complete a layer whose rows are images. Some classic layers hide their channels."""
    result = build.finish(None, attrs, level=build.inputs[0] if level is None else level)
    channels, *extent = result.shape[1:]
    result.depth, result.height, result.width = [1, *extent][-3:]
    result.num_filters = channels if tell_channels else None
    return result
