"""Preparing images with Pillow. Arrays are RGB, and channels first unless said otherwise.

As classic programs expect, a star import also gives `np`, `Image` and `StringIO`.
"""

import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan import image
from sampan._base import files, pictures
from sampan._base.checks import whole_number
from sampan._base.extras import require
from sampan._errors import ArgumentValueError, FormatError
from sampan.legacy._python2 import array_files, to_bytes

__all__ = [
    "Image",
    "ImageTransformer",
    "StringIO",
    "crop_img",
    "decode_jpeg",
    "flip",
    "load_image",
    "load_meta",
    "np",
    "oversample",
    "preprocess_img",
    "resize_image",
]

_Array = NDArray[Any]
Image: Any
StringIO = io.BytesIO


def __getattr__(name: str) -> Any:
    if name == "Image":
        return _pillow()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def _pillow() -> Any:
    return require("PIL.Image", "images", "paddle.utils.image_util")


def load_image(img_path: files.Path, is_color: bool = True) -> Any:
    """Return a file's picture as an upright Pillow image: RGB, or else grey."""
    pixels = image.load_image(img_path, is_color)
    return _pillow().fromarray(np.ascontiguousarray(pixels[:, :, ::-1]) if is_color else pixels)


def resize_image(img: Any, target_size: int) -> Any:
    """Return a Pillow image scaled so that its short side is `target_size`."""
    size, short = whole_number("resize_image", "target_size", target_size, 1), min(img.size)
    extents = [(2 * extent * size + short) // (2 * short) for extent in img.size]
    return img.resize(extents, _pillow().Resampling.LANCZOS)


def decode_jpeg(jpeg_string: bytes | str) -> _Array:
    """Return the picture in an image file's contents. A grey one has no axis of channels."""
    pixels = np.array(pictures.as_shown(io.BytesIO(to_bytes(jpeg_string)), "decode_jpeg"))
    return pixels.transpose(2, 0, 1) if pixels.ndim == 3 else pixels


def flip(im: _Array) -> _Array:
    """Return an image mirrored left to right."""
    return im[..., ::-1]


def crop_img(im: ArrayLike, inner_size: int, color: bool = True, test: bool = True) -> _Array:
    """Return a square of an image, which is first padded with zeros if it is too small.

    It is the centre one if `test`; otherwise a random one, mirrored half of the time.
    """
    size, pixels = whole_number("crop_img", "inner_size", inner_size, 1), np.asarray(im, np.float32)
    if color and pixels.ndim == 2:
        pixels = np.broadcast_to(pixels, (3, *pixels.shape))
    if pixels.shape[:-2] != ((3,) if color else ()) or pixels.ndim < 2:
        wanted = "(3, height, width)" if color else "(height, width), since color is false"
        raise ArgumentValueError(f"crop_img: got the shape {pixels.shape}, but needs {wanted}")
    lacking = [max(0, size - extent) for extent in pixels.shape[-2:]]
    if any(lacking):
        borders = [(count // 2, count - count // 2) for count in lacking]
        pixels = np.pad(pixels, [(0, 0)] * (pixels.ndim - 2) + borders)
    spare = [extent - size for extent in pixels.shape[-2:]]
    top, left = (count // 2 if test else np.random.randint(count + 1) for count in spare)
    square = pixels[..., top : top + size, left : left + size]
    return (flip(square) if not test and np.random.randint(2) == 0 else square).copy()


def preprocess_img(
    im: ArrayLike, img_mean: ArrayLike, crop_size: int, is_train: bool, color: bool = True
) -> _Array:
    """Return `crop_img`'s square less the mean, flat."""
    square = crop_img(im, crop_size, color, not is_train)
    return _less_mean("preprocess_img", square, np.asarray(img_mean)).ravel()


def load_meta(
    meta_path: files.Path, mean_img_size: int, crop_size: int, color: bool = True
) -> _Array:
    """Return the centre of the mean image, `data_mean`, in a pickle or an `.npz` file."""
    path = files.path_name("load_meta", meta_path)
    size = whole_number("load_meta", "mean_img_size", mean_img_size, 1)
    with open(path, "rb") as file:
        try:
            mean = np.asarray(array_files.load(file)["data_mean"], "f")
        except Exception as error:  # a damaged pickle may raise anything
            raise FormatError(
                f"load_meta: {path!r} is not a pickle or .npz file with a data_mean ({error!r})"
            ) from None
    shape = (3, size, size) if color else (size, size)
    if mean.size != np.prod(shape) or crop_size > size:
        raise ArgumentValueError(
            f"load_meta: the mean in {path!r} has {mean.size} numbers, but must have the shape "
            f"{shape} and be no smaller than the crop, {crop_size}"
        )
    return crop_img(mean.reshape(shape), crop_size, color)


def oversample(img: Sequence[ArrayLike] | _Array, crop_dims: Sequence[int]) -> _Array:
    """Return ten crops of each image, all with channels last.

    They are top left, top right, bottom left, bottom right and centre, and then their mirrors.
    """
    height, width = (whole_number("oversample", "crop_dims", extent, 1) for extent in crop_dims)
    crops = []
    for pixels in map(np.asarray, img):
        if pixels.ndim != 3 or pixels.shape[0] < height or pixels.shape[1] < width:
            raise ArgumentValueError(
                f"oversample: got an image of shape {pixels.shape}, but needs a list of (height, "
                f"width, channels) of at least {height} by {width}"
            )
        low, right = pixels.shape[0] - height, pixels.shape[1] - width
        corners = [(0, 0), (0, right), (low, 0), (low, right), (low // 2, right // 2)]
        five = [pixels[top : top + height, left : left + width] for top, left in corners]
        crops += five + [crop[:, ::-1] for crop in five]
    return np.array(crops, np.float32)


class ImageTransformer:
    """Transposes an image, reorders its channels and subtracts a mean, each only if given.

    Args:
        transpose: The order of the axes, such as (2, 0, 1).
        channel_swap: The order of the channels, such as (2, 1, 0).
        mean: A number for each channel, or a whole image.
        is_color: Whether images have three channels.
    """

    def __init__(
        self,
        transpose: Sequence[int] | None = None,
        channel_swap: Sequence[int] | None = None,
        mean: ArrayLike | None = None,
        is_color: bool = True,
    ) -> None:
        self.is_color = is_color
        self.set_transpose(transpose)
        self.set_channel_swap(channel_swap)
        self.set_mean(mean)

    def set_transpose(self, order: Sequence[int] | None) -> None:
        """Set the order of the axes."""
        self.transpose = self._checked("transpose", order)

    def set_channel_swap(self, order: Sequence[int] | None) -> None:
        """Set the order of the channels."""
        self.channel_swap = self._checked("channel_swap", order)

    def set_mean(self, mean: ArrayLike | None) -> None:
        """Set the mean."""
        array = None if mean is None else np.asarray(mean)
        self.mean = array.reshape(-1, 1, 1) if array is not None and array.ndim == 1 else array

    def transformer(self, data: _Array) -> _Array:
        """Return a transformed image, and leave `data` as it is."""
        if self.transpose is not None:
            data = data.transpose(self.transpose)
        if self.channel_swap is not None:
            data = data[list(self.channel_swap)]
        return data if self.mean is None else _less_mean("ImageTransformer", data, self.mean)

    def _checked(self, name: str, order: Sequence[int] | None) -> Sequence[int] | None:
        if order is not None and self.is_color and len(order) != 3:
            raise ArgumentValueError(f"ImageTransformer: {name} is {order}, but must have 3 items")
        return order


def _less_mean(who: str, pixels: _Array, mean: _Array) -> _Array:
    try:
        fitted = np.broadcast_to(mean, pixels.shape)
    except ValueError:
        raise ArgumentValueError(
            f"{who}: a mean of shape {mean.shape} does not fit an image of shape {pixels.shape}"
        ) from None
    result: _Array = np.subtract(pixels, fitted, dtype=np.result_type(pixels, np.float32))
    return result
