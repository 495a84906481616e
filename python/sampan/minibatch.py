"""Turn a reader of samples, or a table, into a reader of batches."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar, overload

from sampan._base.checks import integer, wrong_type
from sampan._feed.columns import names_of

__all__ = ["batch"]

_Sample = TypeVar("_Sample")
_Table = TypeVar("_Table")


@overload
def batch(
    reader: Callable[[], Iterable[_Sample]], batch_size: int
) -> Callable[[], Iterator[list[_Sample]]]: ...
@overload
def batch(reader: _Table, batch_size: int) -> Callable[[], Iterator[_Table]]: ...
def batch(reader: Any, batch_size: int) -> Callable[[], Iterator[Any]]:
    """Return a reader of batches of `batch_size` consecutive samples. The last may be shorter.

    A reader of samples gives lists of them. A pandas, Polars or Arrow table gives slices of itself,
    whose columns feed the data layers of their names.
    """
    is_table = names_of(reader) is not None
    if not (is_table or callable(reader)):
        accepted = "a function that returns the samples, such as `lambda: samples`, or a table"
        raise wrong_type("batch", "reader", reader, accepted)
    integer("batch", "batch_size", batch_size, 1)

    def batches() -> Iterator[list[_Sample]]:
        samples = iter(reader())
        while group := list(itertools.islice(samples, batch_size)):
            yield group

    def slices() -> Iterator[Any]:
        rows = reader.iloc if hasattr(type(reader), "iloc") else reader
        return (rows[start : start + batch_size] for start in range(0, len(reader), batch_size))

    return slices if is_table else batches
