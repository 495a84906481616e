"""Image files of any pixel format, as a viewer shows them."""

import functools
import io
from typing import IO, Any

import numpy as np

from sampan._base.extras import require
from sampan._errors import FormatError

_BITS_PER_SAMPLE, _PHOTOMETRIC, _WHITE_IS_ZERO = 258, 262, 0  # of TIFF


def as_shown(stream: IO[bytes], source: str) -> Any:
    """Return the first frame as a Pillow image in RGB or L: upright, in sRGB and over white."""
    pillow = require("PIL.Image", "images", "sampan.image")
    operations = require("PIL.ImageOps", "images", "sampan.image")
    try:
        file = pillow.open(stream)
        _scale_colour_key(file)
        picture = operations.exif_transpose(file)
        if picture.mode[0] in "IF":
            picture = pillow.fromarray(_to_8_bits(picture, file, source))
        mode = "L" if picture.mode in ("1", "L", "LA") else "RGB"
        alpha = None
        if picture.mode in ("P", "PA", "LA", "RGBA") or "transparency" in picture.info:
            picture = picture.convert("RGBA")
            picture, alpha = picture.convert(mode), picture.getchannel("A")
        if transform := _to_srgb(file.info.get("icc_profile"), picture.mode):
            picture = transform.apply(picture)
        picture = picture.convert("RGB" if picture.mode == "LAB" else mode)
        if alpha is None:
            return picture
        return pillow.composite(picture, pillow.new(mode, picture.size, "white"), alpha)
    except FormatError:
        raise
    except pillow.UnidentifiedImageError:
        raise FormatError(
            f"{source}: not an image in a known format, such as JPEG or PNG"
        ) from None
    except (OSError, ValueError, SyntaxError, EOFError, pillow.DecompressionBombError) as error:
        raise FormatError(f"{source}: the image is damaged or too large ({error})") from None


def _scale_colour_key(file: Any) -> None:
    """Bring a PNG's transparent colour to 8 bits, as Pillow does with its pixels alone."""
    if file.format == "PNG" and file.tile and (key := file.info.get("transparency")) is not None:
        stored = file.tile[0][3]
        if stored == "RGB;16B":
            file.info["transparency"] = tuple(value >> 8 for value in key)
        elif (white := {"L;2": 3, "L;4": 15}.get(stored)) and key <= white:
            file.info["transparency"] = key * 255 // white


def _to_8_bits(picture: Any, file: Any, source: str) -> Any:
    """Scale deep grey levels, which Pillow's `convert` would clip."""
    values, tags = np.asarray(picture), getattr(file, "tag_v2", {})
    if picture.mode == "F" and ((values >= 0) & (values <= 1)).all():
        grey = (values * 255).round()
    elif picture.mode.startswith("I;16") or (picture.mode == "I" and file.format in ("PNG", "PPM")):
        grey = values >> (tags.get(_BITS_PER_SAMPLE, (16,))[0] - 8)
    else:
        raise FormatError(
            f"{source}: holds signed, 32-bit or real numbers from {values.min()} to "
            f"{values.max()}, with no level that is white; save it with 8 or 16 bits, or as reals "
            "from 0 to 1"
        )
    if tags.get(_PHOTOMETRIC) == _WHITE_IS_ZERO:
        grey = 255 - grey
    if (key := file.info.get("transparency")) is not None:
        grey = np.dstack([grey, 255 * (values != key)])
    return grey.astype(np.uint8)


@functools.lru_cache(maxsize=16)
def _to_srgb(profile: bytes | None, mode: str) -> Any:
    """Return the transform of an ICC profile, unless there is nothing for it to do."""
    if not profile or mode not in ("L", "RGB", "CMYK"):
        return None
    colours = require("PIL.ImageCms", "images", "sampan.image")
    try:
        given = colours.ImageCmsProfile(io.BytesIO(profile))
        if (given.profile.profile_description or "").startswith("sRGB"):
            return None
        return colours.buildTransform(given, colours.createProfile("sRGB"), mode, "RGB")
    except (OSError, colours.PyCMSError):  # viewers ignore a profile that is damaged or unfit
        return None
