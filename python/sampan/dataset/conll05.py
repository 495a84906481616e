"""CoNLL-2005 semantic roles, of which only the test set is free.

There is a sample for each predicate of each sentence. It is nine lists as long as the sentence:
the words; each of the five words around the predicate, repeated; the predicate, repeated; a 1 for
each of those five words; and the labels.
"""

import itertools
import re
from collections.abc import Iterator

from sampan._base import files
from sampan._base.checks import Reader
from sampan._errors import FormatError
from sampan.dataset import _archives, common
from sampan.dataset._samples import SHARD_SAMPLES

__all__ = ["convert", "fetch", "get_dict", "get_embedding", "test"]

_SITE = "https://paddlemodels.bj.bcebos.com/conll05st/"
DATA_URL = _SITE + "conll05st-tests.tar.gz"
DATA_MD5 = "387719152ae52d60422c016e92a742fc"
WORDDICT_URL = _SITE + "wordDict.txt"
WORDDICT_MD5 = "ea7fb7d4c75cc6254716f0177a506baa"
VERBDICT_URL = _SITE + "verbDict.txt"
VERBDICT_MD5 = "0d2977293bbb6cbefab5b0f97db1e77c"
TRGDICT_URL = _SITE + "targetDict.txt"
TRGDICT_MD5 = "d8c7f03ceb5fc2e5a0fa7503a4353751"
EMB_URL = _SITE + "emb"
EMB_MD5 = "bf436eb0faa1f6f9103017f8be57cdb7"

_FOLDER = "conll05st"
_CELL = re.compile(r"(?:\(([^*()]+))?\*(\)?)")

_Row = tuple[int, str, list[str]]  # a line's number, its word, and its cells of annotation


class _AnnotationError(FormatError, RuntimeError):
    """Roles that are not written as CoNLL-2005 writes them."""


def _dictionary(url: str, md5: str) -> dict[str, int]:
    with open(common.download(url, _FOLDER, md5), "rb") as stream:
        lines = _archives.split_lines(stream.read())
    return {line.strip(" \t"): index for index, line in enumerate(lines)}


def get_dict() -> tuple[dict[str, int], dict[str, int], dict[str, int]]:
    """Return the ids of words, of predicates and of labels."""
    return (
        _dictionary(WORDDICT_URL, WORDDICT_MD5),
        _dictionary(VERBDICT_URL, VERBDICT_MD5),
        _dictionary(TRGDICT_URL, TRGDICT_MD5),
    )


def get_embedding() -> str:
    """Return the path of a parameter file with 32 values for each word."""
    return common.download(EMB_URL, _FOLDER, EMB_MD5)


def _sentences(path: str) -> Iterator[list[_Row]]:
    import gzip

    with files.reporting_damage(path):
        words, props = (
            _archives.split_lines(gzip.decompress(_archives.read(path, f"test.wsj.{kind}.gz")))
            for kind in ("words", "props")
        )
    sentence: list[_Row] = []
    for number, (word, line) in enumerate(itertools.zip_longest(words, props, fillvalue=""), 1):
        word, cells = word.strip(" \t"), _archives.words(line)
        if bool(word) != bool(cells) or (sentence and cells and len(cells) != len(sentence[0][2])):
            raise _AnnotationError(f"{path}: line {number} of the words and props does not line up")
        if cells:
            sentence.append((number, word, cells))
        elif sentence:
            yield sentence
            sentence = []
    if sentence:
        yield sentence


def _labels(sentence: list[_Row], column: int, path: str) -> Iterator[str]:
    role = None
    for number, _, cells in sentence:
        cell = _CELL.fullmatch(cells[column])
        if not cell or (cell[2] and not (cell[1] or role)):
            raise _AnnotationError(
                f"{path}: props, line {number}: expected *, (ROLE*, (ROLE*) or the *) of an open "
                f"role, got {cells[column]!r}"
            )
        yield f"B-{cell[1]}" if cell[1] else f"I-{role}" if role else "O"
        role = None if cell[2] else cell[1] or role


def test() -> Reader:
    """Return a reader of the Wall Street Journal test set. Unknown words get the id 0."""
    word_ids, verb_ids, label_ids = get_dict()
    path = common.download(DATA_URL, _FOLDER, DATA_MD5)

    def samples() -> Iterator[tuple[list[int], ...]]:
        for sentence in _sentences(path):
            place = f"{path}: props, sentence at line {sentence[0][0]}"
            words = [word for _, word, _ in sentence]
            padded = [word_ids.get(word, 0) for word in ["bos", "bos", *words, "eos", "eos"]]
            lemmas = [cells[0] for _, _, cells in sentence if cells[0] != "-"]
            for column in range(1, len(sentence[0][2])):
                labels = list(_labels(sentence, column, path))
                if "B-V" not in labels or column > len(lemmas):
                    raise _AnnotationError(f"{place}: column {column} has no predicate")
                verb = labels.index("B-V")
                try:
                    repeated = [*padded[verb : verb + 5], verb_ids[lemmas[column - 1]]]
                    targets = [label_ids[label] for label in labels]
                except KeyError as error:
                    raise _AnnotationError(f"{place}: {error} is not in its dictionary") from None
                marks = [int(abs(i - verb) <= 2) for i in range(len(words))]
                yield padded[2:-2], *([i] * len(words) for i in repeated), marks, targets

    return samples


def fetch() -> None:
    """Download the corpus, the dictionaries and the embedding."""
    test()
    get_embedding()


def convert(path: files.Path) -> None:
    """Write the test set as the shards `conl105_train-*` and `conl105_test-*` (so spelt)."""
    common.convert(path, test(), SHARD_SAMPLES, "conl105_train")
    common.convert(path, test(), SHARD_SAMPLES, "conl105_test")
