"""sampan.image."""

import io
import pickle
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageCms

from data_files import picture, tar
from sampan import image
from sampan._errors import FormatError

RGB = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


def test_loading_gives_bgr_or_grey(tmp_path):
    (tmp_path / "a.png").write_bytes(picture(RGB))
    assert np.array_equal(image.load_image(tmp_path / "a.png"), RGB[:, :, ::-1])
    grey = image.load_image_bytes(picture(RGB), is_color=False)
    assert np.abs(grey - RGB @ [0.299, 0.587, 0.114]).max() < 1
    assert image.load_image_bytes(picture(grey)).shape == (6, 9, 3)
    assert np.array_equal(image.load_image_bytes(picture(grey.astype("u2") << 8), False), grey)
    assert image.load_and_transform(tmp_path / "a.png", 6, 4, True, False, [1]).shape == (4, 4)


def test_a_cameras_rotation_is_applied():
    exif, stream = Image.Exif(), io.BytesIO()
    exif[0x112] = 6
    Image.fromarray(RGB).save(stream, "PNG", exif=exif)
    assert np.array_equal(image.load_image_bytes(stream.getvalue()), np.rot90(RGB, -1)[:, :, ::-1])


GREY, ALPHA = RGB[:, :, 0], RGB[:, :, 1]
DEEP = GREY.astype("u2") * 257
PALETTE = np.random.default_rng(1).integers(0, 256, (256, 4), np.uint8)


def saved(pixels, kind, mode=None, **options):
    made = Image.frombytes(mode, (9, 6), pixels.tobytes()) if mode else Image.fromarray(pixels)
    if mode in ("P", "PA"):
        made.putpalette(PALETTE[:, :3].tobytes())
    made.save(stream := io.BytesIO(), kind, **options)
    return stream.getvalue()


def png(values, bits, key):
    """Return a PNG with a transparent colour, at a depth that Pillow does not write."""

    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    digits = values.reshape(6, -1, 1) >> np.arange(bits)[::-1] & 1
    rows = b"".join(b"\0" + np.packbits(row).tobytes() for row in digits)
    header = struct.pack(">IIBB3x", 9, 6, bits, 2 * (values.ndim == 3))
    parts = [
        b"IHDR" + header,
        b"tRNS" + np.array(key, ">u2").tobytes(),
        b"IDAT" + zlib.compress(rows),
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [*parts, b"IEND"]))


def over_white(colours, alpha=255):
    share = np.atleast_3d(alpha) / 255
    return np.broadcast_to(np.atleast_3d(colours) * share + 255 * (1 - share), RGB.shape)


def keyed(colours):
    """The first pixel's colour is the transparent one."""
    return over_white(colours, 255 * np.atleast_3d(colours != colours[0, 0]).any(axis=2))


FORMATS = {
    "RGBA": (saved(np.dstack([RGB, ALPHA]), "PNG"), over_white(RGB, ALPHA)),
    "WebP": (saved(np.dstack([RGB, ALPHA]), "WEBP", lossless=True), over_white(RGB, ALPHA)),
    "grey and alpha": (saved(np.dstack([GREY, ALPHA]), "PNG"), over_white(GREY, ALPHA)),
    "palette with alpha": (
        saved(GREY, "PNG", "P", transparency=PALETTE[:, 3].tobytes()),
        over_white(PALETTE[GREY, :3], PALETTE[GREY, 3]),
    ),
    "palette and alpha": (
        saved(np.dstack([GREY, ALPHA]), "TIFF", "PA"),
        over_white(PALETTE[GREY, :3], ALPHA),
    ),
    "GIF": (saved(GREY, "GIF", "P", transparency=int(GREY[0, 0])), keyed(PALETTE[GREY, :3])),
    "RGB with a key": (png(RGB, 8, RGB[0, 0]), keyed(RGB)),
    "16-bit RGB with a key": (
        png(RGB * np.uint16(257), 16, RGB[0, 0] * np.uint16(257)),
        keyed(RGB),
    ),
    "16-bit grey with a key": (png(DEEP, 16, DEEP[0, 0]), keyed(GREY)),
    "grey with a key": (png(GREY, 8, GREY[0, 0]), keyed(GREY)),
    "4-bit grey with a key": (png(GREY >> 4, 4, GREY[0, 0] >> 4), keyed((GREY >> 4) * 17)),
    "1 bit": (saved(GREY > 99, "PNG"), over_white(255 * (GREY > 99))),
    "big-endian TIFF": (saved(DEEP.astype(">u2"), "TIFF"), over_white(GREY)),
    "16-bit PGM": (b"P5 9 6 65535\n" + DEEP.astype(">u2").tobytes(), over_white(GREY)),
    "reals": (saved(GREY / np.float32(255), "TIFF"), over_white(GREY)),
    "CMYK": (saved(np.dstack([255 - RGB, 0 * GREY]), "TIFF", "CMYK"), RGB),
    "damaged profile": (saved(RGB, "PNG", icc_profile=b"none"), RGB),
}


@pytest.mark.parametrize("form", FORMATS)
def test_every_pixel_format_looks_as_in_a_viewer(form):
    data, expected = FORMATS[form]
    assert np.abs(image.load_image_bytes(data)[:, :, ::-1] - expected.astype(float)).max() <= 1
    assert np.abs(image.load_image_bytes(data, False) - expected @ [0.299, 0.587, 0.114]).max() < 2


def test_a_colour_profile_is_applied():
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert np.array_equal(
        image.load_image_bytes(saved(RGB, "PNG", icc_profile=srgb)), RGB[..., ::-1]
    )
    swapped = srgb.replace(b"rXYZ", b"?XYZ").replace(b"bXYZ", b"rXYZ").replace(b"?XYZ", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    shown = image.load_image_bytes(saved(RGB, "PNG", icc_profile=swapped))
    assert np.abs(shown - RGB.astype(int)).max() <= 1


def test_lab_colours_give_grey_too():
    middle = np.zeros_like(RGB)
    middle[:, :, 0] = 128  # a lightness of 50 is 119 in sRGB
    assert np.abs(image.load_image_bytes(saved(middle, "TIFF", "LAB"), False) - 119.0).max() <= 1


@pytest.mark.parametrize("kind", [np.int32, np.float32])
def test_numbers_that_have_no_white_are_refused(kind):
    with pytest.raises(FormatError, match="no level that is white"):
        image.load_image_bytes(saved(GREY.astype(kind), "TIFF"))


def test_faults_are_named(monkeypatch):
    for data in (b"", b"<html>", picture(RGB)[:80]):
        with pytest.raises(FormatError, match="load_image_bytes: "):
            image.load_image_bytes(data)
    with pytest.raises(ValueError, match="7 does not fit in an image 6 high and 9 wide"):
        image.center_crop(RGB, 7)
    with pytest.raises(ValueError, match=r"mean has shape \(2,\)"):
        image.simple_transform(RGB, 6, 4, False, mean=[1, 2])
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    with pytest.raises(ImportError, match=r"sampan\[images\]"):
        image.resize_short(RGB, 3)


def test_resizing_keeps_proportions_and_type():
    assert image.resize_short(RGB, 5).shape == (5, 7, 3)
    assert image.resize_short(RGB[:, :, 0].T, 5).shape == (7, 5)
    smooth = RGB // 4 + 90
    reals = image.resize_short(smooth.astype(np.float64), 5)
    assert reals.dtype == np.float64
    assert np.abs(reals - image.resize_short(smooth, 5)).max() < 1.5


def test_the_transforms():
    centre = RGB[1:5, 2:6].transpose(2, 0, 1)
    result = image.simple_transform(RGB, 6, 4, False, mean=[1, 2, 3])
    assert result.dtype == np.float32
    assert np.array_equal(result, centre - np.array([1, 2, 3])[:, None, None])
    assert not image.simple_transform(RGB, 6, 4, False, mean=centre).any()
    for seed in range(6):
        np.random.seed(seed)
        top, left, keep = (np.random.randint(n) for n in (3, 6, 2))
        expected = RGB[top : top + 4, left : left + 4][:, :: 1 if keep else -1]
        np.random.seed(seed)
        assert np.array_equal(image.simple_transform(RGB, 6, 4, True), image.to_chw(expected))


def test_batches_from_a_tar(tmp_path):
    path = tmp_path / "images.tar"
    path.write_bytes(tar({name: name for name in "abcd"}))
    labels = {"a": 0, "c": 1, "d": 2}
    image.batch_images_from_tar(path, "train", {"a": 5, "b": 6, "c": 7}, 1)  # these go stale
    listing = image.batch_images_from_tar(path, "train", labels, 2)
    assert listing == f"{path}_batch/train.txt"
    path.unlink()
    assert image.batch_images_from_tar(path, "train", labels, 2) == listing
    with pytest.raises(FileNotFoundError):
        image.batch_images_from_tar(path, "train", {"a": 1})
    names = Path(listing).read_text().splitlines()
    assert [pickle.loads(Path(name).read_bytes()) for name in names] == [
        {"data": [b"a", b"c"], "label": [0, 1]},
        {"data": [b"d"], "label": [2]},
    ]
