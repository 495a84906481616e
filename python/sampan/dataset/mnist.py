"""MNIST's handwritten digits. A sample is 784 float32 pixels in [-1, 1], and the digit."""

import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sampan._base import files
from sampan._base.checks import Reader
from sampan._errors import FormatError
from sampan.dataset import common
from sampan.dataset._samples import SHARD_SAMPLES

__all__ = ["convert", "fetch", "test", "train"]

_SITE = "https://ossci-datasets.s3.amazonaws.com/mnist/"
TRAIN_IMAGE_URL = _SITE + "train-images-idx3-ubyte.gz"
TRAIN_IMAGE_MD5 = "f68b3c2dcbeaaa9fbdd348bbdeb94873"
TRAIN_LABEL_URL = _SITE + "train-labels-idx1-ubyte.gz"
TRAIN_LABEL_MD5 = "d53e105ee54ea40749a09fcbcd1e9432"
TEST_IMAGE_URL = _SITE + "t10k-images-idx3-ubyte.gz"
TEST_IMAGE_MD5 = "9fb629c4189551a2d022fa330f9573f3"
TEST_LABEL_URL = _SITE + "t10k-labels-idx1-ubyte.gz"
TEST_LABEL_MD5 = "ec29112dd5afa0611ce80d1b7f02629c"

_BLOCK = 256  # images scaled at once


def _idx(path: str, rank: int) -> NDArray[np.uint8]:
    with files.open_inflated(path) as stream:
        data = stream.read()
    start = 4 + 4 * rank
    if len(data) < start or data[:4] != bytes([0, 0, 8, rank]):
        raise FormatError(f"{path}: not an IDX file of {'images' if rank == 3 else 'labels'}")
    shape = struct.unpack(f">{rank}I", data[4:start])
    if len(data) - start != math.prod(shape):
        raise FormatError(
            f"{path}: expected {math.prod(shape):,} bytes, but {len(data) - start:,} follow"
        )
    return np.frombuffer(data, np.uint8)[start:].reshape(shape[0], math.prod(shape[1:]))


def _reader(image_url: str, image_md5: str, label_url: str, label_md5: str) -> Reader:
    image_path = common.download(image_url, "mnist", image_md5)
    label_path = common.download(label_url, "mnist", label_md5)

    def samples() -> Iterator[tuple[Any, int]]:
        images, labels = _idx(image_path, 3), _idx(label_path, 1).ravel().tolist()
        if len(images) != len(labels):
            raise FormatError(
                f"{image_path} has {len(images)} images, but {label_path} has {len(labels)} labels"
            )
        for start in range(0, len(images), _BLOCK):
            pixels = images[start : start + _BLOCK].astype(np.float32) / 255 * 2 - 1
            yield from zip(pixels, labels[start : start + _BLOCK], strict=True)

    return samples


def train() -> Reader:
    """Return a reader of the 60,000 training images."""
    return _reader(TRAIN_IMAGE_URL, TRAIN_IMAGE_MD5, TRAIN_LABEL_URL, TRAIN_LABEL_MD5)


def test() -> Reader:
    """Return a reader of the 10,000 test images."""
    return _reader(TEST_IMAGE_URL, TEST_IMAGE_MD5, TEST_LABEL_URL, TEST_LABEL_MD5)


def fetch() -> None:
    """Download the files."""
    train()
    test()


def convert(path: files.Path) -> None:
    """Write the shards `minist_train-*` and `minist_test-*` (so spelt) in a folder."""
    common.convert(path, train(), SHARD_SAMPLES, "minist_train")
    common.convert(path, test(), SHARD_SAMPLES, "minist_test")
