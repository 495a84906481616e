"""Pang and Lee's film reviews. A sample is word ids, and 0 for negative or 1 for positive."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator

from sampan._base import files
from sampan._errors import FormatError
from sampan.dataset import _archives, _download, common
from sampan.dataset._samples import SHARD_SAMPLES, Samples, alternate

__all__ = ["convert", "fetch", "get_word_dict", "test", "train"]

URL = "https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/movie_reviews.zip"
SHA256 = "a41211ae685019137410268134db6a1a14428c89b671eb83056151a878539008"  # of a download only

_TRAINING_REVIEWS = 1600
_NAME = re.compile(r"(?:.*/)?(neg|pos)/[^/]*\.txt$")
_TOKEN = re.compile(r"\w+|[^\w\s]+")


def _source() -> str:
    """Return the unpacked corpus if there is one, else the archive."""
    folder = os.path.join(common.DATA_HOME, "corpora", "movie_reviews")
    if os.path.isdir(os.path.join(folder, "pos")):
        return folder
    if not os.path.exists(f"{folder}.zip"):
        _download.retrieve(URL, f"{folder}.zip", "sha256", SHA256)
    return f"{folder}.zip"


def _files_in(source: str) -> Iterator[tuple[str, bytes]]:
    if not os.path.isdir(source):
        yield from _archives.contents(source, _NAME.match, "neg/*.txt or pos/*.txt")
        return
    for name in filter(_NAME.match, glob.glob("*/*.txt", root_dir=source)):
        with open(os.path.join(source, name), "rb") as stream:
            yield name, stream.read()


def _reviews() -> list[tuple[list[str], int]]:
    source = _source()
    by_label: list[list[tuple[list[str], int]]] = [[], []]
    for name, data in sorted(_files_in(source)):
        label = int(name.split("/")[-2] == "pos")
        by_label[label].append((_TOKEN.findall(_archives.decode(data).lower()), label))
    if not all(by_label):
        raise FormatError(f"{source}: expected reviews both in neg/*.txt and in pos/*.txt")
    return list(alternate(*by_label))


def _number_words(reviews: list[tuple[list[str], int]]) -> dict[str, int]:
    counts = Counter(word for words, _ in reviews for word in words)
    return {word: index for index, (word, _) in enumerate(counts.most_common())}


def get_word_dict() -> list[tuple[str, int]]:
    """Return a list of every (word, id), commonest first."""
    return list(_number_words(_reviews()).items())


def _samples(part: slice) -> Iterator[tuple[list[int], int]]:
    reviews = _reviews()
    ids = _number_words(reviews)
    for words, label in reviews[part]:
        yield [ids[word] for word in words], label


def train() -> Samples:
    """Return the first 1,600 reviews, as an iterator that is also a reader."""
    return Samples(lambda: _samples(slice(_TRAINING_REVIEWS)))


def test() -> Samples:
    """Return the last 400 reviews, as an iterator that is also a reader."""
    return Samples(lambda: _samples(slice(_TRAINING_REVIEWS, None)))


def fetch() -> None:
    """Download the archive."""
    _source()


def convert(path: files.Path) -> None:
    """Write the shards `sentiment_train-*` and `sentiment_test-*` in a folder."""
    common.convert(path, train, SHARD_SAMPLES, "sentiment_train")
    common.convert(path, test, SHARD_SAMPLES, "sentiment_test")
