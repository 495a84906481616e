"""Ways of handing out samples that several data sets share."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from sampan._errors import ArgumentValueError

SHARD_SAMPLES = 1000


class Samples:
    """An iterator that is also a reader, for data sets that programs use in both ways."""

    def __init__(self, start: Callable[[], Iterator[Any]]) -> None:
        self._start = start
        self._iterator = start()

    def __call__(self) -> Iterator[Any]:
        return self._start()

    def __iter__(self) -> "Samples":
        return self

    def __next__(self) -> Any:
        return next(self._iterator)


def alternate(first: Iterable[Any], second: Iterable[Any]) -> Iterator[Any]:
    """Yield from each in turn, and then the rest of the longer."""
    for pair in itertools.zip_longest(first, second):
        yield from (item for item in pair if item is not None)


def required_id(who: str, word_idx: Mapping[str, int], word: str) -> int:
    """Return the id of a word that a dictionary must have."""
    if word not in word_idx:
        raise ArgumentValueError(f"{who}: word_idx has no {word!r}; make it with build_dict")
    return word_idx[word]
