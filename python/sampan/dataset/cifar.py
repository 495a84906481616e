"""CIFAR-10 and CIFAR-100. A sample is 3,072 float32 values in [0, 1] (RGB planes), and a class."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from sampan._base import files
from sampan._base.checks import Reader
from sampan.dataset import _archives, _cifar_batch, common
from sampan.dataset._samples import SHARD_SAMPLES

__all__ = ["convert", "fetch", "test10", "test100", "train10", "train100"]

CIFAR10_URL = "https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz"
CIFAR10_MD5 = "c58f30108f718f92721af3b95e74349a"
CIFAR100_URL = "https://www.cs.toronto.edu/~kriz/cifar-100-python.tar.gz"
CIFAR100_MD5 = "eb9058c3a382ffc7106e4002c42a8d85"


def _reader(url: str, md5: str, part: str) -> Reader:
    path = common.download(url, "cifar", md5)

    def samples() -> Iterator[tuple[Any, int]]:
        for name, data in _archives.contents(path, lambda name: part in name, f"{part} file"):
            images, labels = _cifar_batch.parse(data, f"{path}: {name}")
            for image, label in zip(images, labels, strict=True):
                yield image.astype(np.float32) / 255, label

    return samples


def train10() -> Reader:
    """Return a reader of CIFAR-10's 50,000 training images."""
    return _reader(CIFAR10_URL, CIFAR10_MD5, "data_batch")


def test10() -> Reader:
    """Return a reader of CIFAR-10's 10,000 test images."""
    return _reader(CIFAR10_URL, CIFAR10_MD5, "test_batch")


def train100() -> Reader:
    """Return a reader of CIFAR-100's 50,000 training images."""
    return _reader(CIFAR100_URL, CIFAR100_MD5, "train")


def test100() -> Reader:
    """Return a reader of CIFAR-100's 10,000 test images."""
    return _reader(CIFAR100_URL, CIFAR100_MD5, "test")


def fetch() -> None:
    """Download both archives."""
    train10()
    train100()


def convert(path: files.Path) -> None:
    """Write the shards `cifar_train10-*`, `cifar_test100-*` and so on in a folder."""
    for part in (train10, test10, train100, test100):
        common.convert(path, part(), SHARD_SAMPLES, f"cifar_{part.__name__}")
