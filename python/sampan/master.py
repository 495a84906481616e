"""The master of a fault-tolerant job, as trainers and their users see it.

Most programs need only `reader.creator.cloud_reader`.
"""

import contextlib
from collections.abc import Generator, Iterable, Sequence
from typing import Any

from sampan._base import files
from sampan._base.checks import whole_number
from sampan._errors import ArgumentValueError, Error
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._master import store, task_client
from sampan.cluster._rpc.retry import logger, wait_for

__all__ = ["client", "history"]

_ERROR = -1
_END_OF_PASS = -2


class client:  # noqa: N801
    """A connection to the master. Its calls wait for as long as the master is down.

    Args:
        etcd_endpoints: etcd's addresses, comma-separated, or `master://host:port` for a master
            that runs without etcd.
        timeout_sec: How long etcd may take to answer.
        buf_size: How many records of a task to read ahead.
    """

    def __init__(
        self, etcd_endpoints: str | Sequence[str], timeout_sec: float = 5, buf_size: int = 0
    ) -> None:
        self._ahead = whole_number("master.client", "buf_size", buf_size, 0)
        timeout = task_client.seconds("master.client", "timeout_sec", timeout_sec)
        self._tasks: task_client.TaskClient | None
        self._tasks = task_client.TaskClient(etcd_endpoints, timeout)
        self._records: Generator[tuple[str, bytes], None, None] | None = None

    def __repr__(self) -> str:
        return f"<master.client, {'released' if self._tasks is None else 'open'}>"

    def set_dataset(self, paths: files.Path | Iterable[files.Path]) -> None:
        """Report the job's shards, as paths or globs. They must be those of any earlier report."""
        self._connected().set_dataset(paths)

    def paddle_start_get_records(self, pass_id: int) -> None:
        """Begin to read a pass. A task that is half read goes back to the master."""
        pass_id = whole_number("master.client", "pass_id", pass_id, 0)
        self._stop_reading()
        self._records = self._connected().records(pass_id, self._ahead)

    def next_record(self) -> tuple[bytes | None, int]:
        """Return `(record, 0)`, `(None, -2)` when the pass has ended, or `(None, -1)`.

        After that last, whose cause is logged, begin the pass again.
        """
        records, self._records = self._records, None  # a generator that has raised looks finished
        if records is None:
            logger.error("master.client: next_record needs paddle_start_get_records first")
            return None, _ERROR
        try:
            found = next(records, None)
        except Error as error:
            logger.error("master.client: %s", error)
            return None, _ERROR
        self._records = records
        return (None, _END_OF_PASS) if found is None else (found[1], 0)

    def request_save_model(self, trainer_id: object, block_ms: float) -> int:
        """Return 1 if this trainer should save the model, 0 if another does, or -1 for an error.

        After an approval, other trainers are refused for `block_ms` milliseconds.
        """
        seconds = whole_number("master.client", "block_ms", block_ms, 0) / 1000
        try:
            return int(self._connected().elect_saver(str(trainer_id), seconds))
        except Error as error:
            logger.error("master.client: %s", error)
            return _ERROR

    def release(self) -> None:
        """Give back any task, and hang up."""
        self._stop_reading()
        tasks, self._tasks = self._tasks, None
        if tasks is not None:
            tasks.close()

    def _connected(self) -> task_client.TaskClient:
        if self._tasks is None:
            raise ArgumentValueError("master.client: this client has been released")
        return self._tasks

    def _stop_reading(self) -> None:
        records, self._records = self._records, None
        if records is not None:
            records.close()


def history(etcd_endpoints: str | Sequence[str], timeout_sec: float = 5) -> list[dict[str, Any]]:
    """Return what has happened to the job's tasks, oldest first. No master need be running.

    Each event has `number`, `time`, `pass` and `event`: "taken", "done", "returned", "discarded"
    (these with `task` and `trainer`), "pass_end", "save" or "save_over".
    """
    timeout = task_client.seconds("master.history", "timeout_sec", timeout_sec)
    with contextlib.closing(Etcd(etcd_endpoints, timeout)) as etcd:
        return wait_for("etcd", lambda: list(store.history(etcd)), timeout)
