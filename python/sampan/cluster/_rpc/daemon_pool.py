"""Threads for a server's handlers.

The standard pool refuses work once Python begins to exit, and makes the exit wait for its threads.
A server inside a trainer must go on answering then, and a handler that waits must not hold it up.
"""

import queue
import threading
from collections.abc import Callable


class DaemonPool:
    """Starts up to `most` threads, as they are needed."""

    def __init__(self, most: int, name: str) -> None:
        self._most, self._name = most, name
        self._tasks: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._idle = threading.Semaphore(0)
        self._started = 0

    def submit(self, task: Callable[[], None]) -> None:
        """Run a task, which must not raise, on a thread. One thread at a time may call this."""
        self._tasks.put(task)
        if not self._idle.acquire(blocking=False) and self._started < self._most:
            try:
                threading.Thread(target=self._work, name=self._name, daemon=True).start()
            except RuntimeError:  # Python is exiting, so the task waits for a thread that there is
                return
            self._started += 1

    def has_backlog(self) -> bool:
        """Tell whether a task is waiting for a thread."""
        return not self._tasks.empty()

    def shutdown(self) -> None:
        """Let the threads end after their tasks. It never waits."""
        for _ in range(self._started):
            self._tasks.put(None)

    def _work(self) -> None:
        while (task := self._tasks.get()) is not None:
            task()
            del task  # it holds a connection open
            self._idle.release()
