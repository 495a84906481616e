"""Turn a reader of samples into a reader of batches."""

import itertools
import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from sampan._errors import ArgumentTypeError, ArgumentValueError

__all__ = ["batch"]

_Sample = TypeVar("_Sample")


def batch(
    reader: Callable[[], Iterable[_Sample]], batch_size: int
) -> Callable[[], Iterator[list[_Sample]]]:
    """Return a reader of lists of `batch_size` consecutive samples. The last may be shorter."""
    if not callable(reader):
        raise ArgumentTypeError(
            f"batch: reader is a {type(reader).__name__}, but must be a function that returns the "
            "samples, such as `lambda: samples`"
        )
    if not isinstance(batch_size, numbers.Integral):
        raise ArgumentTypeError(f"batch: batch_size is {batch_size!r}, but must be an integer")
    if batch_size < 1:
        raise ArgumentValueError(f"batch: batch_size is {batch_size}, but must be at least 1")

    def batches() -> Iterator[list[_Sample]]:
        samples = iter(reader())
        while group := list(itertools.islice(samples, batch_size)):
            yield group

    return batches
