"""PASCAL VOC 2012 segmentation. A sample is a uint8 RGB image and a uint8 class for each pixel."""

import io
from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._base import files as _files
from sampan._base.checks import Reader
from sampan._base.extras import require
from sampan._errors import FormatError
from sampan.dataset import _archives, common

__all__ = ["test", "train", "val"]

VOC_URL = "http://host.robots.ox.ac.uk/pascal/VOC/voc2012/VOCtrainval_11-May-2012.tar"
VOC_MD5 = "6cd6e144f989b92b3379bac3b3de84fd"

_ROOT = "VOCdevkit/VOC2012/"


def _reader(part: str) -> Reader:
    pillow = require("PIL.Image", "images", "dataset.voc2012")
    path = common.download(VOC_URL, "voc2012", VOC_MD5)

    def samples() -> Iterator[tuple[Any, Any]]:
        import tarfile

        with _files.reporting_damage(path), tarfile.open(path) as archive:
            files = {m.name.removeprefix("./"): m for m in archive if m.isfile()}

            def read(name: str) -> bytes:
                member = files.get(_ROOT + name)
                if member is None or (stream := archive.extractfile(member)) is None:
                    raise FormatError(f"{path}: the archive has no {_ROOT}{name}")
                return stream.read()

            listing = _archives.decode(read(f"ImageSets/Segmentation/{part}.txt"))
            for name in _archives.words(listing):
                with _files.reporting_damage(f"{path}: image {name}"):
                    photo = pillow.open(io.BytesIO(read(f"JPEGImages/{name}.jpg")))
                    classes = pillow.open(io.BytesIO(read(f"SegmentationClass/{name}.png")))
                    yield np.array(photo.convert("RGB")), np.array(classes)

    return samples


def train() -> Reader:
    """Return a reader of all 2,913 images, those of `test` and `val` included."""
    return _reader("trainval")


def test() -> Reader:
    """Return a reader of the 1,464 images in the challenge's training list."""
    return _reader("train")


def val() -> Reader:
    """Return a reader of the 1,449 images in the challenge's validation list."""
    return _reader("val")
