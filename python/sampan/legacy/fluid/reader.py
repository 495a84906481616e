"""Reading batches ahead of the runs that take them."""

import copy
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

from sampan._base.background import read_ahead
from sampan._base.checks import integer
from sampan._errors import DataError, ModelError
from sampan.legacy.fluid._coverage import missing_names
from sampan.legacy.fluid._run.context import Context
from sampan.legacy.fluid._run.feeds import fed_value
from sampan.legacy.fluid._run.runs import EOFException
from sampan.legacy.fluid._run.value import Value
from sampan.legacy.fluid.data_feeder import DataFeeder
from sampan.legacy.fluid.framework import Variable, default_main_program

__all__ = ["PyReader"]

_Reader = Callable[[], Iterable[Any]]


class PyReader:
    """Converts batches in a thread, at most `capacity` ahead.

    If it is `iterable`, a call yields feeds. Otherwise each run takes a batch itself, from `start`
    until an `EOFException`. With None it waits for `layers.read_file` to say which program does.
    """

    def __init__(
        self,
        feed_list: Sequence[Variable],
        capacity: int,
        use_double_buffer: bool = True,
        iterable: bool | None = True,
        return_list: bool = False,
    ) -> None:
        self.iterable, self._variables = bool(iterable), list(feed_list)
        self._capacity, self._return_list = (
            integer("PyReader", "capacity", capacity, 1),
            return_list,
        )
        self._feeds: Callable[[], Iterator[dict[str, Any]]] | None = None
        self._places = 1
        self._pass: Generator[dict[str, Any], None, None] | None = None
        if iterable is not None and not iterable:
            self.attach()

    def attach(self) -> list[Variable]:
        """Make each run of the default program take a batch, and return the variables."""
        block = default_main_program().global_block()
        variables = [block.vars.get(var.name) or block.add(var) for var in self._variables]
        block.append_op("callback", {}, {"Out": variables}, {"function": self._take}, first=True)
        return variables

    def decorate_sample_list_generator(self, reader: _Reader, places: Any = None) -> None:
        """Read from a reader of lists of samples."""
        feeder = DataFeeder(self._variables)
        self._decorate(lambda: map(feeder.feed, reader()), places)

    def decorate_batch_generator(self, reader: _Reader, places: Any = None) -> None:
        """Read from a reader of batches that have an array or a `LoDTensor` for each variable."""

        def as_feed(batch: Sequence[Any]) -> dict[str, Any]:
            if len(batch) != len(self._variables):
                raise DataError(
                    f"a batch has {len(batch)} items for {len(self._variables)} variables"
                )
            # The reader may fill the same arrays again while this batch waits.
            return {
                var.name: copy.deepcopy(x) for var, x in zip(self._variables, batch, strict=True)
            }

        self._decorate(lambda: map(as_feed, reader()), places)

    decorate_paddle_reader = decorate_sample_list_generator
    decorate_tensor_provider = decorate_batch_generator

    def _decorate(self, feeds: Callable[[], Iterator[dict[str, Any]]], places: Any) -> None:
        count = len(places) if isinstance(places, list | tuple) else 1
        self._feeds, self._places = feeds, integer("PyReader", "the number of places", count, 1)

    def _new_pass(self) -> Generator[dict[str, Any], None, None]:
        if self._feeds is None:
            raise ModelError("the reader has no data; give it some with a decorate_ method")
        return read_ahead(self._feeds, self._capacity)

    def __call__(self) -> Iterator[list[Any]]:
        """Yield lists with a feed for each place. Batches that are left over are dropped."""
        feeds = self._new_pass()
        while len(group := list(itertools.islice(feeds, self._places))) == self._places:
            yield [list(feed.values()) for feed in group] if self._return_list else group

    __iter__ = __call__

    def start(self) -> None:
        """Begin a pass."""
        self.reset()
        self._pass = self._new_pass()

    def reset(self) -> None:
        """End the pass, and its thread."""
        if self._pass is not None:
            self._pass.close()
        self._pass = None

    def _take(self, context: Context, _: list[Value]) -> list[Value]:
        if self._pass is None:
            raise ModelError("the program's reader has not been started; call its start()")
        feed = next(self._pass, None)
        if feed is None:
            raise EOFException("the reader has no more batches; call its reset()")
        return [fed_value(var, feed[var.name]) for var in self._variables]


__getattr__ = missing_names(__name__)
