"""Readers on copies of public data, where the folder SAMPAN_DATA has them."""

import lzma
import os
from pathlib import Path

import numpy as np
import pytest

from data_files import Cache
from sampan import image, reader
from sampan.dataset import cifar, imdb, imikolov, mnist, mq2007, sentiment, uci_housing

DATA = Path(os.environ.get("SAMPAN_DATA", Path(__file__).parents[2] / "data"))

pytestmark = pytest.mark.real_data


def real(name):
    if not (DATA / name).exists():
        pytest.skip(f"SAMPAN_DATA has no {name}")
    return DATA / name


@pytest.fixture
def cache(tmp_path, monkeypatch):
    return Cache(tmp_path, monkeypatch)


def test_housing_gives_the_known_least_squares_errors(cache):
    cache.put(uci_housing, "URL", real("uci_housing/housing.data").read_bytes(), accept=False)
    train, test = (
        np.array([[*x, 1, *y] for x, y in part()])
        for part in (uci_housing.train(), uci_housing.test())
    )
    weights = np.linalg.lstsq(train[:, :-1], train[:, -1], rcond=None)[0]
    errors = [np.mean((rows[:, :-1] @ weights - rows[:, -1]) ** 2) for rows in (train, test)]
    assert (len(train), len(test)) == (404, 102)
    assert errors == pytest.approx([22.78, 32.80], abs=0.01)


def test_mnist(cache):
    for constant, name in [("IMAGE", "images-idx3"), ("LABEL", "labels-idx1")]:
        content = real(f"mnist/t10k-{name}-ubyte.gz").read_bytes()
        cache.put(mnist, f"TEST_{constant}_URL", content, accept=False)
    labels = [label for _, label in mnist.test()()]
    assert (len(labels), labels[:5]) == (10_000, [7, 2, 1, 0, 4])


def test_cifar_in_python_2_pickles(cache):
    cache.put(cifar, "CIFAR10_URL", real("cifar10/cifar-10-python-subset.tar.gz").read_bytes())
    labels = [label for _, label in cifar.test10()()]
    assert (len(labels), labels[:4]) == (500, [3, 8, 8, 0])


def test_penn_treebank(cache):
    cache.put(imikolov, "URL", real("ptb/simple-examples-words.tgz").read_bytes())
    ids = imikolov.build_dict()
    assert len(ids) == pytest.approx(2074, abs=1)
    lengths = [len(source) - 1 for source, _ in imikolov.test(ids, 0, imikolov.DataType.SEQ)()]
    assert (len(lengths), sum(lengths)) == (3370, 70_390)


def test_imdb(cache):
    cache.put(imdb, "URL", real("imdb/aclImdb-subset.tar.gz").read_bytes())
    assert [label for _, label in imdb.test({"<unk>": 0})()] == [0, 1] * 1250


def test_movie_reviews(cache):
    cache.write("corpora/movie_reviews.zip", real("movie_reviews/movie_reviews.zip").read_bytes())
    assert [label for _, label in sentiment.test()] == [0, 1] * 200


def test_letor(cache):
    content = lzma.decompress(real("mq2008/Fold1/test.txt.xz").read_bytes())
    cache.write("MQ2007/MQ2007/Fold1/test.txt", content)
    assert len(list(mq2007.test("listwise"))) == 156 - 51


def test_criteo_as_a_table():
    path = real("criteo/train-10k.txt.xz")
    rows = list(reader.table(path, [0, 1, 39], {0: int, 1: int}, missing=0)())
    assert (len(rows), sum(row[0] for row in rows)) == (10_000, 2182)


def test_a_photograph():
    pixels = image.load_image(real("photos/chelsea.jpg"))
    blue, _, red = pixels.mean(axis=(0, 1))
    assert pixels.shape == (300, 451, 3)
    assert red > blue
