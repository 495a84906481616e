"""LETOR's MQ2007, for learning to rank: documents of 46 features, graded 0 to 2 for each query."""

import itertools
import os
import random
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sampan._base import files
from sampan._base.extras import require
from sampan._errors import ArgumentValueError, FormatError
from sampan.dataset import common
from sampan.dataset._samples import Samples
from sampan.reader.creator import text_file

__all__ = ["fetch", "test", "train"]

URL = (
    "http://www.bigdatalab.ac.cn/benchmark/upload/download_source/"
    "7b6dbbe2-842c-11e4-a536-bcaec51b9163_MQ2007.rar"
)
MD5 = "7be1640ae95c6408dab0ae7207bdc706"

_FEATURES = 46
_FORMATS = ("pairwise", "listwise", "pointwise", "plain_txt")


class _Document(NamedTuple):
    query: int
    relevance: int
    features: NDArray[np.float64]


def _unpacked(part: str) -> str:
    """Return the path of a part of the first fold, taking it from the archive if need be."""
    folder = os.path.join(common.DATA_HOME, "MQ2007")
    member = f"Fold1/{part}.txt"
    paths = [os.path.join(folder, "MQ2007/" * depth, member) for depth in (2, 1, 0)]
    for path in filter(os.path.exists, paths):
        return path
    rarfile = require("rarfile", "datasets", "dataset.mq2007")
    archive_path = common.download(URL, "MQ2007", MD5)
    try:
        with rarfile.RarFile(archive_path) as archive:
            names = [name for name in archive.namelist() if name.endswith(member)]
            if not names:
                raise FormatError(f"{archive_path}: the archive has no {member}")
            data = archive.read(names[0])
    except rarfile.Error as error:
        raise FormatError(
            f"{archive_path}: cannot be unpacked ({error}); install unrar, unar or bsdtar, or "
            f"put its {member} at {paths[0]}"
        ) from None
    os.makedirs(os.path.dirname(paths[0]), exist_ok=True)
    with files.replacing(paths[0]) as stream:  # never at a path that the archive chose
        stream.write(data)
    return paths[0]


def _documents(path: str, fill_missing: float) -> Iterator[_Document]:
    for number, line in enumerate(text_file(path)(), 1):
        if not (fields := line.partition("#")[0].split()):
            continue
        try:
            yield _document(fields, fill_missing)
        except ValueError:
            raise FormatError(
                f"{path}, line {number}: expected 'GRADE qid:N 1:VALUE ...' with features from 1 "
                f"to {_FEATURES}, each at most once, got {line[:80]!r}"
            ) from None


def _document(fields: list[str], fill_missing: float) -> _Document:
    grade, query, *pairs = fields
    given = {int(key): value for key, value in (pair.split(":") for pair in pairs)}
    if not 0 < len(pairs) == len(given) or min(given) < 1 or max(given) > _FEATURES:
        raise ValueError
    features = [given.get(key, fill_missing) for key in range(1, _FEATURES + 1)]
    return _Document(int(query.removeprefix("qid:")), int(grade), np.array(features, np.float64))


def _items(documents: list[_Document], format: str) -> Iterator[tuple[Any, ...]]:
    if format == "pairwise":
        for better, worse in itertools.combinations(documents, 2):
            if better.relevance != worse.relevance:
                yield np.array([1]), better.features.copy(), worse.features.copy()
    elif format == "listwise":
        yield (
            np.array([[d.relevance] for d in documents]),
            np.array([d.features for d in documents]),
        )
    else:
        yield documents[0][1:] if format == "pointwise" else tuple(documents[0])


def _samples(part: str, format: str, shuffle: bool, fill_missing: float) -> Samples:
    if format not in _FORMATS:
        raise ArgumentValueError(f"mq2007: format must be one of {_FORMATS}, got {format!r}")

    def samples() -> Iterator[tuple[Any, ...]]:
        path = _unpacked(part)
        queries = [
            sorted(documents, key=lambda document: -document.relevance)
            for _, documents in itertools.groupby(_documents(path, fill_missing), lambda d: d.query)
        ]
        if not queries:
            raise FormatError(f"{path}: no line is a document with {_FEATURES} features")
        if shuffle:
            random.shuffle(queries)
        for documents in queries:
            if documents[0].relevance:
                yield from _items(documents, format)

    return Samples(samples)


def train(format: str = "pairwise", shuffle: bool = True, fill_missing: float = -1) -> Samples:
    """Return the training queries that have a relevant document, as an iterator and reader.

    "pairwise" gives `([1], better, worse)` for each pair of unequal grades, and "listwise" a
    query's `(grades, features)`, best first. "pointwise" gives `(grade, features)` and "plain_txt"
    `(query, grade, features)`, of each query's best document only. A feature that a line
    leaves out is `fill_missing`.
    """
    return _samples("train", format, shuffle, fill_missing)


def test(format: str = "pairwise", shuffle: bool = True, fill_missing: float = -1) -> Samples:
    """Return the test queries, as `train` does."""
    return _samples("test", format, shuffle, fill_missing)


def fetch() -> None:
    """Download the archive and unpack the first fold."""
    _unpacked("train")
    _unpacked("test")
