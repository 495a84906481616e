"""Loading and preparing images, as arrays of height x width x BGR, or height x width if grey."""

import io
import os
import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sampan._base import files, pictures
from sampan._base.checks import whole_number
from sampan._base.extras import require
from sampan._errors import ArgumentValueError

__all__ = [
    "batch_images_from_tar",
    "center_crop",
    "left_right_flip",
    "load_and_transform",
    "load_image",
    "load_image_bytes",
    "random_crop",
    "resize_short",
    "simple_transform",
    "to_chw",
]

_Array = NDArray[Any]


def load_image(file: files.Path, is_color: bool = True) -> _Array:
    """Return a file's picture as uint8, as a viewer shows it: upright, in sRGB and over white."""
    path = files.path_name("load_image", file)
    with open(path, "rb") as stream:
        return _decode(stream, is_color, path)


def load_image_bytes(bytes: bytes, is_color: bool = True) -> _Array:
    """Return the picture in the contents of an image file, as `load_image` does."""
    return _decode(io.BytesIO(bytes), is_color, "load_image_bytes")


def _decode(stream: IO[bytes], is_color: bool, source: str) -> _Array:
    pixels = np.asarray(pictures.as_shown(stream, source).convert("RGB" if is_color else "L"))
    return (pixels[:, :, ::-1] if is_color else pixels).copy()


def _pixels(who: str, im: ArrayLike) -> _Array:
    pixels = np.asarray(im)
    if pixels.ndim not in (2, 3) or not pixels.size:
        raise ArgumentValueError(
            f"{who}: expected height x width (x channels), got shape {pixels.shape}"
        )
    return pixels


def resize_short(im: ArrayLike, size: int) -> _Array:
    """Resize bicubically, keeping the proportions, so that the shorter side is `size`."""
    pillow = require("PIL.Image", "images", "sampan.image")
    pixels = _pixels("resize_short", im)
    size = whole_number("resize_short", "size", size, 1)
    height, width = (extent * size // min(pixels.shape[:2]) for extent in pixels.shape[:2])

    def resized(plane: _Array) -> _Array:
        return np.array(pillow.fromarray(plane).resize((width, height), pillow.Resampling.BICUBIC))

    if pixels.dtype == np.uint8 and pixels.shape[2:] in ((), (3,)):
        return resized(pixels)
    planes = np.atleast_3d(pixels).astype(np.float32).transpose(2, 0, 1)
    result = np.dstack([resized(plane) for plane in planes])
    if pixels.dtype.kind in "iu":
        limits = np.iinfo(pixels.dtype)
        result = result.round().clip(limits.min, limits.max)
    return result.astype(pixels.dtype).reshape(height, width, *pixels.shape[2:])


def to_chw(im: ArrayLike, order: Sequence[int] = (2, 0, 1)) -> _Array:
    """Move the channels first. A grey image gets one channel."""
    pixels = _pixels("to_chw", im)
    return (np.atleast_3d(pixels) if len(order) == 3 else pixels).transpose(order)


def _margins(who: str, pixels: _Array, size: int) -> tuple[int, int, int]:
    size = whole_number(who, "size", size, 1)
    height, width = pixels.shape[:2]
    if size > min(height, width):
        raise ArgumentValueError(
            f"{who}: a square of {size} does not fit in an image {height} high and {width} wide"
        )
    return size, height - size, width - size


def center_crop(im: ArrayLike, size: int, is_color: bool = True) -> _Array:
    """Return the square in the middle. The array's shape, not `is_color`, tells if it is grey."""
    pixels = _pixels("center_crop", im)
    size, rows, columns = _margins("center_crop", pixels, size)
    return pixels[rows // 2 :, columns // 2 :][:size, :size]


def random_crop(im: ArrayLike, size: int, is_color: bool = True) -> _Array:
    """Return a square from anywhere in the image; `numpy.random.seed` fixes where."""
    pixels = _pixels("random_crop", im)
    size, rows, columns = _margins("random_crop", pixels, size)
    top = np.random.randint(rows + 1)
    left = np.random.randint(columns + 1)
    return pixels[top : top + size, left : left + size]


def left_right_flip(im: ArrayLike) -> _Array:
    """Return the mirror image."""
    return _pixels("left_right_flip", im)[:, ::-1]


def simple_transform(
    im: ArrayLike,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> _Array:
    """Resize, crop, and return float32 with the channels first (a grey image stays 2-D).

    In training the crop is random and half the images are mirrored; otherwise it is central.
    `mean`, a value per channel or a whole image, is subtracted. Values are not scaled.
    """
    pixels = resize_short(im, resize_size)
    if is_train:
        pixels = random_crop(pixels, crop_size)
        if np.random.randint(2) == 0:
            pixels = left_right_flip(pixels)
    else:
        pixels = center_crop(pixels, crop_size)
    result = to_chw(pixels).astype(np.float32, order="C")
    if mean is not None:
        offsets = np.asarray(mean, np.float32)
        try:
            result -= offsets[:, None, None] if offsets.ndim == 1 else offsets
        except ValueError:
            raise ArgumentValueError(
                f"simple_transform: mean has shape {offsets.shape}; expected {result.shape[:1]} "
                f"or {result.shape}"
            ) from None
    return result if pixels.ndim == 3 else result.reshape(pixels.shape)


def load_and_transform(
    filename: files.Path,
    resize_size: int,
    crop_size: int,
    is_train: bool,
    is_color: bool = True,
    mean: ArrayLike | None = None,
) -> _Array:
    """Return `simple_transform` of a file's picture."""
    pixels = load_image(filename, is_color)
    return simple_transform(pixels, resize_size, crop_size, is_train, is_color, mean)


def batch_images_from_tar(
    data_file: files.Path,
    dataset_name: str,
    img2label: Mapping[str, Any],
    num_per_batch: int = 1024,
) -> str:
    """Copy the members named in `img2label` into pickles of `{"data": [...], "label": [...]}`.

    They go in `<data_file>_batch/<dataset_name>/`, unless an earlier call made the same ones. The
    result is the path of a text file that lists them.
    """
    import hashlib
    import itertools
    import tarfile

    path = files.path_name("batch_images_from_tar", data_file)
    count = whole_number("batch_images_from_tar", "num_per_batch", num_per_batch, 1)
    folder = os.path.join(f"{path}_batch", dataset_name)
    # An archive that was deleted to save room cannot have changed.
    request = hashlib.sha256(repr((count, sorted(img2label.items()))).encode()).hexdigest()
    status = os.stat(path) if os.path.exists(path) else None
    source = request + (f" {status.st_size} {status.st_mtime_ns}\n" if status else "")
    record = Path(f"{folder}.source")
    if os.path.exists(folder):
        if record.read_text().startswith(source) if record.exists() else not status:
            return f"{folder}.txt"
        if others := [name for name in os.listdir(folder) if not name.startswith("batch_")]:
            raise ArgumentValueError(
                f"batch_images_from_tar: {folder} must be made again, but also holds "
                f"{others[0]!r}; move that away, or give another dataset_name"
            )
    with files.reporting_damage(path), tarfile.open(path) as archive:
        images = (
            (stream.read(), img2label[member.name])
            for member in archive
            if member.name in img2label and member.isfile()
            if (stream := archive.extractfile(member))
        )
        os.makedirs(os.path.dirname(folder), exist_ok=True)
        # The folder appears last, so that an interrupted call is not taken for a finished one.
        with files.staging(folder) as partial, files.staging(folder) as old:
            os.mkdir(partial)
            names: list[str] = []
            while batch := list(itertools.islice(images, count)):
                names.append(f"batch_{len(names)}")
                data, labels = map(list, zip(*batch, strict=True))
                with open(os.path.join(partial, names[-1]), "wb") as output:
                    pickle.dump({"data": data, "label": labels}, output)
            if os.path.exists(folder):
                os.rename(folder, old)
            record.write_text(source)
            with files.replacing(f"{folder}.txt") as listing:
                for name in names:
                    listing.write(os.fsencode(os.path.abspath(os.path.join(folder, name))) + b"\n")
            files.publish(partial, folder)
    return f"{folder}.txt"
