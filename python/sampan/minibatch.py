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
    reader: Callable[[], Iterable[_Sample]], batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[list[_Sample]]]: ...
@overload
def batch(
    reader: _Table, batch_size: int, drop_last: bool = False
) -> Callable[[], Iterator[_Table]]: ...
def batch(reader: Any, batch_size: int, drop_last: bool = False) -> Callable[[], Iterator[Any]]:
    """Return a reader of batches of `batch_size` consecutive samples.

    A reader of samples gives lists of them. A pandas, Polars or Arrow table gives slices of itself,
    whose columns feed the data layers of their names. The last batch may be shorter, and
    `drop_last` then leaves it out.
    """
    is_table = names_of(reader) is not None
    if not (is_table or callable(reader)):
        accepted = "a function that returns the samples, such as `lambda: samples`, or a table"
        raise wrong_type("batch", "reader", reader, accepted)
    integer("batch", "batch_size", batch_size, 1)
    least = batch_size if drop_last else 1

    def batches() -> Iterator[list[_Sample]]:
        samples = iter(reader())
        while len(group := list(itertools.islice(samples, batch_size))) >= least:
            yield group

    def slices() -> Iterator[Any]:
        rows = reader.iloc if hasattr(type(reader), "iloc") else reader
        starts = range(0, len(reader) - least + 1, batch_size)
        return (rows[start : start + batch_size] for start in starts)

    return slices if is_table else batches
