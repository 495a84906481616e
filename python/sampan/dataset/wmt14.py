"""A part of WMT14 French to English.

A sample is the source between `<s>` and `<e>`, the target after `<s>`, and the target before `<e>`.
"""

import itertools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from sampan._base import files
from sampan._base.checks import Reader, whole_number
from sampan.dataset import _archives, common
from sampan.dataset._samples import SHARD_SAMPLES

if TYPE_CHECKING:
    from sampan.parameters import Parameters

__all__ = ["convert", "fetch", "gen", "get_dict", "model", "test", "train"]

URL_TRAIN = "https://paddlemodels.bj.bcebos.com/wmt/wmt14.tgz"
MD5_TRAIN = "0791583d57d5beb693b9414c5b36798c"
URL_MODEL = "http://paddlepaddle.bj.bcebos.com/demo/wmt_14/wmt14_model.tar.gz"
MD5_MODEL = "0cb4a5366189b6acba876491c8724fa3"

START = "<s>"
END = "<e>"
UNK = "<unk>"
UNK_IDX = 2

_START_IDX, _END_IDX = 0, 1
_MAX_LENGTH = 80


def get_dict(dict_size: int, reverse: bool = True) -> tuple[dict[Any, Any], dict[Any, Any]]:
    """Return the source's and the target's words by id, or without `reverse` their ids by word."""
    size = whole_number("wmt14", "dict_size", dict_size, UNK_IDX + 1)
    path = common.download(URL_TRAIN, "wmt14", MD5_TRAIN)

    def dictionary(ending: str) -> dict[Any, Any]:
        lines = itertools.islice(_archives.lines(path, ending), size)
        words = dict(enumerate(line.strip(" \t\r\n") for line in lines))
        return words if reverse else {word: index for index, word in words.items()}

    return dictionary("src.dict"), dictionary("trg.dict")


def _reader(part: str, dict_size: int) -> Reader:
    dictionaries = get_dict(dict_size, reverse=False)
    path = common.download(URL_TRAIN, "wmt14", MD5_TRAIN)

    def samples() -> Iterator[tuple[list[int], list[int], list[int]]]:
        for line in _archives.lines(path, f"{part}/{part}"):
            sides = line.strip(" \t\r\n").split("\t")
            if len(sides) != 2:
                continue
            source, target = (
                [ids.get(word, UNK_IDX) for word in _archives.words(side)]
                for ids, side in zip(dictionaries, sides, strict=True)
            )
            if max(len(source) + 2, len(target)) <= _MAX_LENGTH:
                yield [_START_IDX, *source, _END_IDX], [_START_IDX, *target], [*target, _END_IDX]

    return samples


def train(dict_size: int) -> Reader:
    """Return a reader of the training pairs of up to 80 ids, with `dict_size` words a language."""
    return _reader("train", dict_size)


def test(dict_size: int) -> Reader:
    """Return a reader like `train`'s, of the test pairs."""
    return _reader("test", dict_size)


def gen(dict_size: int) -> Reader:
    """Return a reader like `train`'s, of the pairs set aside for generation."""
    return _reader("gen", dict_size)


def model() -> "Parameters":
    """Return the published parameters of an attention model.

    They are no longer online. Save a copy as `wmt14/wmt14_model.tar.gz` in `common.DATA_HOME`, or
    set `URL_MODEL` to its address.
    """
    from sampan.parameters import Parameters

    with files.open_inflated(common.download(URL_MODEL, "wmt14", MD5_MODEL)) as stream:
        return Parameters.from_tar(stream)


def fetch() -> None:
    """Download the corpus."""
    common.download(URL_TRAIN, "wmt14", MD5_TRAIN)


def convert(path: files.Path) -> None:
    """Write the shards `wmt14_train-*` and `wmt14_test-*`, with 30,000 words, in a folder."""
    common.convert(path, train(30000), SHARD_SAMPLES, "wmt14_train")
    common.convert(path, test(30000), SHARD_SAMPLES, "wmt14_test")
