"""The Penn Treebank's text as prepared by Tomas Mikolov, for language models."""

from collections.abc import Iterator, Mapping
from typing import Any

from sampan._base import files
from sampan._base.checks import Reader, whole_number
from sampan._errors import ArgumentAssertionError
from sampan.dataset import _archives, common
from sampan.dataset._samples import SHARD_SAMPLES, required_id

__all__ = ["DataType", "build_dict", "convert", "fetch", "test", "train"]

URL = "http://www.fit.vutbr.cz/~imikolov/rnnlm/simple-examples.tgz"
MD5 = "30177ea32e27c525793142b6bf2c8e2d"


class DataType:
    """The form of a sample: a tuple of `n` ids, or a sentence and the same shifted by a word."""

    NGRAM = 1
    SEQ = 2


def _sentences(path: str, part: str) -> Iterator[list[str]]:
    for line in _archives.lines(path, f"data/ptb.{part}.txt"):
        yield ["<s>", *_archives.words(line), "<e>"]


def build_dict(min_word_freq: int = 50) -> dict[str, int]:
    """Number the words seen more than `min_word_freq` times, commonest first, and then `<unk>`."""
    path = common.download(URL, "imikolov", MD5)
    sentences = (words for part in ("train", "valid") for words in _sentences(path, part))
    return _archives.number_words(sentences, min_word_freq)


def _reader(part: str, word_idx: Mapping[str, int], n: int, data_type: int) -> Reader:
    if data_type not in (DataType.NGRAM, DataType.SEQ):
        raise ArgumentAssertionError(
            f"imikolov: data_type must be DataType.NGRAM or DataType.SEQ, got {data_type!r}"
        )
    if data_type == DataType.NGRAM:
        n = whole_number("imikolov", "n", n, 1)
    unknown = required_id("imikolov", word_idx, "<unk>")
    path = common.download(URL, "imikolov", MD5)

    def samples() -> Iterator[tuple[Any, ...]]:
        for words in _sentences(path, part):
            ids = [word_idx.get(word, unknown) for word in words]
            if data_type == DataType.NGRAM:
                yield from (tuple(ids[i : i + n]) for i in range(len(ids) - n + 1))
            elif n <= 0 or len(ids) - 1 <= n:
                yield ids[:-1], ids[1:]

    return samples


def train(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """Return a reader of the training text. With `SEQ`, a positive `n` drops longer sentences."""
    return _reader("train", word_idx, n, data_type)


def test(word_idx: Mapping[str, int], n: int, data_type: int = DataType.NGRAM) -> Reader:
    """Return a reader like `train`'s, of the corpus's validation text."""
    return _reader("valid", word_idx, n, data_type)


def fetch() -> None:
    """Download the archive."""
    common.download(URL, "imikolov", MD5)


def convert(path: files.Path) -> None:
    """Write 5-grams as the shards `imikolov_train-*` and `imikolov_test-*` in a folder."""
    word_idx = build_dict()
    common.convert(path, train(word_idx, 5), SHARD_SAMPLES, "imikolov_train")
    common.convert(path, test(word_idx, 5), SHARD_SAMPLES, "imikolov_test")
