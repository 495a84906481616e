"""Turn a reader of samples into a reader of batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sampan._base.checks import integer, wrong_type

__all__ = ["batch"]

_Sample = TypeVar("_Sample")


def batch(
    reader: Callable[[], Iterable[_Sample]], batch_size: int
) -> Callable[[], Iterator[list[_Sample]]]:
    """Return a reader of lists of `batch_size` consecutive samples. The last may be shorter."""
    if not callable(reader):
        accepted = "a function that returns the samples, such as `lambda: samples`"
        raise wrong_type("batch", "reader", reader, accepted)
    integer("batch", "batch_size", batch_size, 1)

    def batches() -> Iterator[list[_Sample]]:
        samples = iter(reader())
        while group := list(itertools.islice(samples, batch_size)):
            yield group

    return batches
