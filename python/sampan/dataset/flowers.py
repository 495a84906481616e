"""Oxford's 102 flowers. By default a sample is 3 x 224 x 224 flat float32 BGR, and a class."""

import os
from collections.abc import Callable, Iterator
from typing import Any

from sampan import image
from sampan._base.checks import Reader
from sampan._base.extras import require
from sampan._errors import FormatError
from sampan.dataset import _archives, common
from sampan.reader import map_readers, xmap_readers

__all__ = ["fetch", "test", "test_mapper", "train", "train_mapper", "valid"]

_SITE = "http://www.robots.ox.ac.uk/~vgg/data/flowers/102/"
DATA_URL = _SITE + "102flowers.tgz"
DATA_MD5 = "52808999861908f626f3c1f4e79d11fa"
LABEL_URL = _SITE + "imagelabels.mat"
LABEL_MD5 = "e0620be6f572b9609742df49c70aed4d"
SETID_URL = _SITE + "setid.mat"
SETID_MD5 = "a5357ecc9cb78c4bef273ce3793fc85c"

_MEAN = (103.94, 116.78, 123.68)

_Mapper = Callable[[tuple[bytes, int]], Any]


def _transform(sample: tuple[bytes, int], is_train: bool) -> tuple[Any, int]:
    pixels = image.load_image_bytes(sample[0])
    return image.simple_transform(pixels, 256, 224, is_train, mean=_MEAN).ravel(), sample[1]


def train_mapper(sample: tuple[bytes, int]) -> tuple[Any, int]:
    """Decode an image, crop and mirror it at random, and subtract ImageNet's mean colour."""
    return _transform(sample, is_train=True)


def test_mapper(sample: tuple[bytes, int]) -> tuple[Any, int]:
    """Decode an image, crop its centre, and subtract ImageNet's mean colour."""
    return _transform(sample, is_train=False)


def _variable(matlab: Any, path: str, name: str) -> list[int]:
    try:
        return [int(value) for value in matlab.loadmat(path)[name].ravel()]
    except Exception as error:  # SciPy has no one class for a damaged file
        raise FormatError(f"{path}: not a MATLAB file with a list {name!r} ({error!r})") from None


def _reader(part: str, mapper: _Mapper, buffered_size: int, use_xmap: bool) -> Reader:
    matlab = require("scipy.io", "datasets", "dataset.flowers")
    path = common.download(DATA_URL, "flowers", DATA_MD5)
    label_path = common.download(LABEL_URL, "flowers", LABEL_MD5)
    labels = _variable(matlab, label_path, "labels")
    ids = _variable(matlab, common.download(SETID_URL, "flowers", SETID_MD5), part)
    if not all(1 <= i <= len(labels) for i in ids):
        raise FormatError(f"{label_path}: has {len(labels)} labels, too few for the list {part!r}")
    classes = {f"jpg/image_{i:05}.jpg": labels[i - 1] - 1 for i in ids}

    def encoded() -> Iterator[tuple[bytes, int]]:
        absent = set(classes)
        for name, data in _archives.contents(path, classes.__contains__, "jpg/image_*.jpg"):
            absent.discard(name)
            yield data, classes[name]
        if absent:
            raise FormatError(f"{path}: the archive has no {min(absent)}")

    if use_xmap:
        return xmap_readers(mapper, encoded, os.cpu_count() or 1, buffered_size)
    return map_readers(mapper, encoded)


def train(
    mapper: _Mapper = train_mapper, buffered_size: int = 1024, use_xmap: bool = True
) -> Reader:
    """Return a reader of the largest part, the 6,149 images that the authors test on.

    `mapper` gets `(JPEG bytes, class)`. With `use_xmap` it runs on a thread per CPU, up to
    `buffered_size` images ahead and in no fixed order.
    """
    return _reader("tstid", mapper, buffered_size, use_xmap)


def test(mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True) -> Reader:
    """Return a reader like `train`'s, of the 1,020 images that the authors train on."""
    return _reader("trnid", mapper, buffered_size, use_xmap)


def valid(
    mapper: _Mapper = test_mapper, buffered_size: int = 1024, use_xmap: bool = True
) -> Reader:
    """Return a reader like `train`'s, of the 1,020 validation images."""
    return _reader("valid", mapper, buffered_size, use_xmap)


def fetch() -> None:
    """Download the images, their labels and the lists of parts."""
    common.download(DATA_URL, "flowers", DATA_MD5)
    common.download(LABEL_URL, "flowers", LABEL_MD5)
    common.download(SETID_URL, "flowers", SETID_MD5)
