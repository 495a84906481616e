"""Functions that make a reader out of other readers."""

import itertools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

from sampan._base import background
from sampan._base.checks import Reader, check_function, check_readers, whole_number
from sampan._errors import ArgumentValueError, DataError
from sampan._runtime import ranks
from sampan.reader._pipe import pipe_reader

__all__ = [
    "ComposeNotAligned",
    "batch_by_tokens",
    "buffered",
    "chain",
    "compose",
    "firstn",
    "map_readers",
    "pipe_reader",
    "shard",
    "shuffle",
    "xmap_readers",
]

_MAX_THREADS = 1024


class ComposeNotAligned(DataError):  # noqa: N818
    """The readers given to `compose` have different lengths."""


def map_readers(func: Callable[..., Any], *readers: Reader) -> Reader:
    """Return a reader of `func(a, b, ...)`, with one item of each reader, until one ends."""
    check_function("map_readers", "func", func)
    check_readers("map_readers", *readers)

    def mapped() -> Iterator[Any]:
        for items in zip(*[reader() for reader in readers], strict=False):
            yield func(*items)

    return mapped


def shuffle(reader: Reader, buf_size: int) -> Reader:
    """Return a reader that shuffles each block of `buf_size` items; `random.seed` fixes how."""
    check_readers("shuffle", reader)
    size = min(max(whole_number("shuffle", "buf_size", buf_size, 0), 1), sys.maxsize)

    def shuffled() -> Iterator[Any]:
        block = []
        for item in reader():
            block.append(item)
            if len(block) == size:
                random.shuffle(block)
                yield from block
                block = []
        random.shuffle(block)
        yield from block

    return shuffled


def chain(*readers: Reader) -> Reader:
    """Return a reader of all the first reader's items, then all the second's, and so on."""
    check_readers("chain", *readers)

    def chained() -> Iterator[Any]:
        for reader in readers:
            yield from reader()

    return chained


def compose(*readers: Reader, check_alignment: bool = True) -> Reader:
    """Return a reader that puts the readers side by side.

    A tuple gives a column for each of its members; any other item, a list too, gives one column.
    If one reader ends early, `ComposeNotAligned` is raised, or without `check_alignment` the pass
    ends there.
    """
    check_readers("compose", *readers)
    ended = object()

    def composed() -> Iterator[tuple[Any, ...]]:
        for step, items in enumerate(
            itertools.zip_longest(*[reader() for reader in readers], fillvalue=ended)
        ):
            columns: list[Any] = []
            for position, item in enumerate(items):
                if item is not ended:
                    columns += item if isinstance(item, tuple) else [item]
                elif check_alignment:
                    raise ComposeNotAligned(
                        f"compose: reader {position} ended after {step} items while another has "
                        "more; pass check_alignment=False to stop with the shortest"
                    )
                else:
                    return
            yield tuple(columns)

    return composed


def firstn(reader: Reader, n: int) -> Reader:
    """Return a reader of at most the first `n` items."""
    check_readers("firstn", reader)
    count = min(whole_number("firstn", "n", n, 0), sys.maxsize)

    def first() -> Iterator[Any]:
        yield from itertools.islice(reader(), count)

    return first


def shard(reader: Reader, rank: int | None = None, size: int | None = None) -> Reader:
    """Return a reader of one trainer's share: the items at `rank`, `rank + size`, and so on.

    The defaults are `cluster.rank()` and `cluster.size()`. All trainers must read the items in the
    same order, so shard first and shuffle afterwards.
    """
    check_readers("shard", reader)
    first = whole_number("shard", "rank", ranks.rank() if rank is None else rank, 0)
    step = whole_number("shard", "size", ranks.size() if size is None else size, 1)
    if not first < step <= sys.maxsize:
        raise ArgumentValueError(
            f"shard: rank is {first} and size is {step}, but size must be the number of trainers "
            "and rank must be below it"
        )

    def share() -> Iterator[Any]:
        yield from itertools.islice(reader(), first, None, step)

    return share


def buffered(reader: Reader, size: int) -> Reader:
    """Return a reader of the same items, which a thread reads up to `size` ahead.

    The reader's exception is raised in the consumer. The thread ends with the pass, even one
    that is dropped half-read.
    """
    check_readers("buffered", reader)
    size = whole_number("buffered", "size", size, 0)
    return lambda: background.read_ahead(reader, size)


def xmap_readers(
    mapper: Callable[[Any], Any],
    reader: Reader,
    process_num: int,
    buffer_size: int,
    order: bool = False,
) -> Reader:
    """Return a reader of `mapper(item)`, computed by `process_num` threads (at most 1,024).

    They work up to `buffer_size` items ahead, and keep the reader's order only if `order` is set.
    Exceptions and dropped passes are treated as in `buffered`.
    """
    check_function("xmap_readers", "mapper", mapper)
    check_readers("xmap_readers", reader)
    threads = min(whole_number("xmap_readers", "process_num", process_num, 1), _MAX_THREADS)
    size = whole_number("xmap_readers", "buffer_size", buffer_size, 0)
    return lambda: background.map_ahead(mapper, reader, threads, size, order)


def _longest_column(sample: Any) -> int:
    if not isinstance(sample, tuple | list):
        raise DataError(
            f"batch_by_tokens: a sample must be a tuple or list of columns, got "
            f"{type(sample).__name__}; for other samples, pass a function as `length`"
        )
    return max(map(_tokens, sample), default=1)


def _tokens(column: Any) -> int:
    if isinstance(column, str | bytes) or not hasattr(column, "__len__"):
        return 1
    if getattr(column, "ndim", 1) == 0:
        return 1
    if isinstance(column, list) and column and isinstance(column[0], list):
        return sum(len(part) if isinstance(part, list) else 1 for part in column)
    return len(column)


def batch_by_tokens(
    reader: Reader, max_tokens: int, length: Callable[[Any], int] = _longest_column
) -> Reader:
    """Return a batch reader whose batches' lengths add up to at most `max_tokens`.

    `length(sample)` is by default the length of the sample's longest column, where a list of lists
    counts all its inner items. An empty sample counts as 1. Order is kept, and a sample longer
    than `max_tokens` is a batch of its own.
    """
    check_readers("batch_by_tokens", reader)
    check_function("batch_by_tokens", "length", length)
    limit = whole_number("batch_by_tokens", "max_tokens", max_tokens, 1)

    def batches() -> Iterator[list[Any]]:
        batch: list[Any] = []
        total = 0
        for sample in reader():
            tokens = length(sample)
            if type(tokens) is not int or tokens < 1:
                tokens = max(whole_number("batch_by_tokens", "length(sample)", tokens, 0), 1)
            if batch and total + tokens > limit:
                yield batch
                batch, total = [], 0
            batch.append(sample)
            total += tokens
        if batch:
            yield batch

    return batches
