"""IMDb film reviews. A sample is a list of word ids, and 0 for positive or 1 for negative."""

import re
import string
from collections.abc import Iterator, Mapping

from sampan._base import files
from sampan.dataset import _archives, common
from sampan.dataset._samples import SHARD_SAMPLES, Samples, alternate, required_id

__all__ = ["build_dict", "convert", "fetch", "test", "tokenize", "train", "word_dict"]

URL = "https://ai.stanford.edu/~amaas/data/sentiment/aclImdb_v1.tar.gz"
MD5 = "7c2ac02c03563afcf9b574c7e56c153a"

_PUNCTUATION = string.punctuation.encode()


def _reviews(path: str, pattern: str | re.Pattern[str]) -> Iterator[tuple[str, list[str]]]:
    compiled = re.compile(pattern)
    for name, data in _archives.contents(path, compiled.match, f"file like {compiled.pattern}"):
        yield name, _archives.words(_archives.decode(data.translate(None, _PUNCTUATION).lower()))


def tokenize(pattern: str | re.Pattern[str]) -> Iterator[list[str]]:
    """Yield the words of each review whose path matches, in lower case without punctuation."""
    for _, words in _reviews(common.download(URL, "imdb", MD5), pattern):
        yield words


def build_dict(pattern: str | re.Pattern[str], cutoff: int) -> dict[str, int]:
    """Number the words seen more than `cutoff` times, commonest first, and then `<unk>`."""
    return _archives.number_words(tokenize(pattern), cutoff)


def word_dict() -> dict[str, int]:
    """Return the usual dictionary: words seen over 150 times in the labelled reviews."""
    return build_dict(r"aclImdb/(train|test)/(pos|neg)/.*\.txt$", 150)


def _reader(part: str, word_idx: Mapping[str, int]) -> Samples:
    unknown = required_id("imdb", word_idx, "<unk>")
    path = common.download(URL, "imdb", MD5)

    def samples() -> Iterator[tuple[list[int], int]]:
        by_label: list[list[tuple[list[int], int]]] = [[], []]
        for name, words in _reviews(path, rf"aclImdb/{part}/(pos|neg)/.*\.txt$"):
            label = int(name.split("/")[2] == "neg")
            by_label[label].append(([word_idx.get(word, unknown) for word in words], label))
        yield from alternate(*by_label)

    return Samples(samples)


def train(word_idx: Mapping[str, int]) -> Samples:
    """Return the 25,000 training reviews, positive and negative in turn: an iterator and reader."""
    return _reader("train", word_idx)


def test(word_idx: Mapping[str, int]) -> Samples:
    """Return the 25,000 test reviews, as `train` does."""
    return _reader("test", word_idx)


def fetch() -> None:
    """Download the archive."""
    common.download(URL, "imdb", MD5)


def convert(path: files.Path) -> None:
    """Write the shards `imdb_train-*` and `imdb_test-*` in a folder."""
    word_idx = word_dict()
    common.convert(path, train(word_idx), SHARD_SAMPLES, "imdb_train")
    common.convert(path, test(word_idx), SHARD_SAMPLES, "imdb_test")
