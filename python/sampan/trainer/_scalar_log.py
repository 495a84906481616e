"""Costs and metrics for TensorBoard."""

import contextlib
import errno
import math
import os
import time
from collections.abc import Iterator, Mapping
from typing import Any

from sampan._base.extras import require
from sampan._errors import warn_once

_FLUSH_SECONDS = 10
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class ScalarLog:
    """An event file whose steps count a trainer's updates. A write that fails ends it.

    The caller's thread writes. `SummaryWriter`'s own dies of an error, and its queue then blocks.
    """

    def __init__(self, folder: str, resumed_at: int | None) -> None:
        self._library = require("tensorboardX", "logs", "log_dir")
        self._events = self._library.proto.event_pb2
        self._folder = os.path.abspath(folder)  # it would take some prefixes for cloud storage
        self._writer: Any = None
        self._flushed_at = -math.inf
        try:
            os.makedirs(self._folder, exist_ok=True)
            self._writer = self._library.event_file_writer.EventsWriter(
                os.path.join(self._folder, "events"),
                f".{os.urandom(4).hex()}",  # its names change only once a second
            )
        except OSError as error:
            if error.errno not in _NO_ROOM:
                raise
            self._stop(error)
        if resumed_at is not None:  # TensorBoard forgets what it has from this step on
            start = self._events.SessionLog(status=self._events.SessionLog.START)
            self._write(resumed_at + 1, session_log=start)

    def add(self, group: str, step: int, figures: Mapping[str, float]) -> None:
        """Log the figures of a batch, a pass or a test."""
        for name, value in figures.items():
            self._write(step, summary=self._library.summary.scalar(f"{group}/{name}", value))
        if self._writer is not None and time.monotonic() > self._flushed_at + _FLUSH_SECONDS:
            self._flushed_at = time.monotonic()
            with self._stopping_on_failure():
                self._writer.flush()

    def close(self) -> None:
        """Write what is left."""
        if self._writer is not None:
            with self._stopping_on_failure():
                self._writer.close()
                self._writer = None

    def _write(self, step: int, **contents: object) -> None:
        if self._writer is not None:
            event = self._events.Event(wall_time=time.time(), step=step, **contents)
            with self._stopping_on_failure():
                self._writer.write_event(event)

    @contextlib.contextmanager
    def _stopping_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self._stop(error)

    def _stop(self, error: OSError) -> None:
        writer, self._writer = self._writer, None
        if writer is not None:
            with contextlib.suppress(OSError):  # its own `close` gives up when the flush fails
                writer._py_recordio_writer.close()
        warn_once(f"SGD: the log in {self._folder!r} stopped ({error}); training goes on")
