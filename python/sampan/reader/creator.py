"""Functions that make a reader out of arrays and files."""

from collections.abc import Iterator
from typing import Any

from sampan.reader._checks import Reader

__all__ = ["np_array"]


def np_array(x: Any) -> Reader:
    """Return a reader of the array's slices along its first axis. A 0-d array gives itself."""

    def slices() -> Iterator[Any]:
        if getattr(x, "ndim", 1) == 0:
            yield x
        else:
            yield from x

    return slices
