"""sampan.image."""

import io
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest
from data_files import picture, tar
from PIL import Image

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
    listing = image.batch_images_from_tar(path, "train", {"a": 0, "c": 1, "d": 2}, 2)
    assert listing == f"{path}_batch/train.txt"
    path.unlink()
    assert image.batch_images_from_tar(path, "train", {}) == listing
    names = Path(listing).read_text().splitlines()
    assert [pickle.loads(Path(name).read_bytes()) for name in names] == [
        {"data": [b"a", b"c"], "label": [0, 1]},
        {"data": [b"d"], "label": [2]},
    ]
