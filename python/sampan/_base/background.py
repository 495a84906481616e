"""Reading ahead in threads that end with their consumer.

The garbage collector may close a pass on any thread at any moment, so all signalling goes through
SimpleQueue, whose `put` is re-entrant and never blocks.
"""

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from queue import SimpleQueue
from typing import Any

_Reader = Callable[[], Iterable[Any]]

# A thread that is stuck in the user's code is left to end when that code returns.
_JOIN_SECONDS = 0.5


class _End:
    """The end of a stream, with the exception that caused it, if any."""

    def __init__(self, error: BaseException | None = None) -> None:
        self._errors = [] if error is None else [error]

    def check(self) -> None:
        """Raise the exception, keeping no reference that would tie it to its own traceback."""
        if self._errors:
            raise self._errors.pop()


class _Pass:
    """One pass over a reader, with at most `capacity` items that the consumer has not taken."""

    def __init__(self, capacity: int) -> None:
        self.results: SimpleQueue[tuple[int, Any]] = SimpleQueue()
        self.tasks: SimpleQueue[tuple[int, Any] | None] = SimpleQueue()
        self.taken: SimpleQueue[None] = SimpleQueue()
        self._capacity = capacity
        self._stopped = False
        self._threads: list[threading.Thread] = []

    def start(self, target: Callable[..., None], *arguments: Any) -> None:
        """Run `target` on a new thread."""
        thread = threading.Thread(target=target, args=arguments, name="sampan-reader", daemon=True)
        thread.start()
        self._threads.append(thread)

    def read(self, reader: _Reader, put: Callable[[tuple[int, Any]], None]) -> None:
        """Number the reader's items and hand them to `put`."""
        count = 0
        try:
            for item in reader():
                put((count, item))
                count += 1
                if count >= self._capacity:
                    self.taken.get()
                if self._stopped:
                    return
        except BaseException as error:
            self.results.put((count, _End(error)))
        else:
            self.results.put((count, _End()))

    def map(self, mapper: Callable[[Any], Any]) -> None:
        """Turn tasks into results until the pass stops."""
        while (task := self.tasks.get()) is not None and not self._stopped:
            try:
                self.results.put((task[0], mapper(task[1])))
            except BaseException as error:
                self.results.put((task[0], _End(error)))

    def stop(self) -> None:
        """Wake every thread, and wait a moment for them to end."""
        self._stopped = True
        self.taken.put(None)
        for _ in self._threads:
            self.tasks.put(None)
        if sys.is_finalizing():
            return
        deadline = time.monotonic() + _JOIN_SECONDS
        for thread in self._threads:
            if thread.ident != threading.get_ident():
                thread.join(max(0.0, deadline - time.monotonic()))


def read_ahead(reader: _Reader, size: int) -> Generator[Any, None, None]:
    """Yield the reader's items, read by another thread."""
    work = _Pass(max(size, 1))
    try:
        work.start(work.read, reader, work.results.put)
        while not isinstance(item := work.results.get()[1], _End):
            work.taken.put(None)
            yield item
        item.check()
    finally:
        work.stop()


def map_ahead(
    mapper: Callable[[Any], Any], reader: _Reader, threads: int, size: int, ordered: bool
) -> Iterator[Any]:
    """Yield the mapped items. An exception comes after as many items as preceded its cause."""
    work = _Pass(size + threads)
    waiting: dict[int, Any] = {}
    count = 0
    try:
        work.start(work.read, reader, work.tasks.put)
        for _ in range(threads):
            work.start(work.map, mapper)
        while True:
            while count not in waiting:
                index, item = work.results.get()
                waiting[index if ordered or isinstance(item, _End) else count] = item
            item = waiting.pop(count)
            if isinstance(item, _End):
                item.check()
                return
            count += 1
            work.taken.put(None)
            yield item
    finally:
        work.stop()
