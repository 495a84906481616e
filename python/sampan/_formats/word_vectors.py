"""The text files of GloVe, word2vec and fastText: on each line a token and its numbers."""

import itertools
import re
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from sampan._base import files
from sampan._base.checks import show
from sampan._errors import FormatError

_HEADER = re.compile(r"([0-9]{1,18}) ([0-9]{1,9})")  # the number of tokens, and the size
_SPACES = re.compile(" +")
_LINES_LOOKED_AT = 20  # for the size, since a token may hold spaces or be a number


def entries(path: str, encoding: str | None) -> Iterator[tuple[int, str, str]]:
    """Yield each line's number, its token, and the text of its vector. All have one size."""
    with files.open_inflated(path) as stream:
        lines = _filled_lines(files.text_lines(stream, path, encoding, "encoding="))
        head = list(itertools.islice(lines, _LINES_LOOKED_AT))
        if not head:
            raise FormatError(f"{path} is empty")
        if header := _HEADER.fullmatch(head[0][1]):
            size, head = int(header[2]), head[1:]
        else:
            sizes = [len(_SPACES.findall(line)) for _, line in head]
            size = max(sizes, key=sizes.count)
        count = 0
        for number, line in itertools.chain(head, lines):
            count += 1
            token, _, vector = line.partition(" ")
            if line.count(" ") != size or "  " in line or not size:
                token, vector = _split(line, size, f"{path}, line {number}")
            yield number, token, vector
    if header and count != int(header[1]):
        raise FormatError(
            f"{path}: its first line announces {header[1]} vectors, but it has {count}"
        )


def parse(vector: str, place: str) -> NDArray[np.float32]:
    """Return the numbers of a vector's text."""
    try:
        with np.errstate(over="ignore"):
            values = np.array(vector.split(" "), np.float32)
    except ValueError as error:
        raise FormatError(f"{place}: {error}") from None
    if not np.isfinite(values).all():
        raise FormatError(f"{place}: the vector holds a number that is not finite")
    return values


def _filled_lines(lines: Iterator[str]) -> Iterator[tuple[int, str]]:
    try:
        for number, line in enumerate(lines, 1):
            if line := line.replace("\t", " ").strip(" \n"):  # other spaces belong to tokens
                yield number, line
    except FormatError as error:
        raise FormatError(f"{error}. Of word2vec and fastText, take the text format") from None


def _split(line: str, size: int, place: str) -> tuple[str, str]:
    """Split a line that is not a word and single-spaced numbers. Some GloVe tokens are `. . .`."""
    fields = _SPACES.split(line)
    words = fields[: len(fields) - size]
    if not size or len(fields) <= size or (len(words) > 1 and _is_fraction(words[-1])):
        expected = f"{size} numbers" if size else "its numbers"
        raise FormatError(
            f"{place}: expected a token and {expected}, separated by spaces, but got "
            f"{len(fields)} fields in {show(line)}"
        )
    return " ".join(words), " ".join(fields[len(words) :])


def _is_fraction(field: str) -> bool:
    return re.fullmatch(r"[-+]?[0-9]*\.[0-9]+([eE][-+]?[0-9]+)?", field) is not None
