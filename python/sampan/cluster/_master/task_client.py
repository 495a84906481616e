"""A trainer's side of the master: the records of the tasks that it is given."""

import contextlib
import json
import os
import socket
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence
from queue import Empty, SimpleQueue
from typing import Any, NoReturn

import numpy as np

from sampan._base import background
from sampan._base.checks import real
from sampan._errors import ArgumentValueError, DataError, Error, FormatError
from sampan._formats import shards as _shards
from sampan.cluster._etcd.client import Etcd
from sampan.cluster._master import server, store
from sampan.cluster._master.task_plan import MAX_CHUNKS, Span, fingerprint
from sampan.cluster._rpc.log import say
from sampan.cluster._rpc.message import Message, MessageError
from sampan.cluster._rpc.retry import logger, wait_for
from sampan.cluster._rpc.security import Tls
from sampan.cluster._rpc.transport import Channel, UnreachableError

_DIRECT = "master://"
_CALL_SECONDS = 20.0
_MAX_BACKOFF_SECONDS = 5.0


class TaskClient:
    """Follows the master wherever it moves, and waits for it while it is down.

    `endpoints` are etcd's, or `master://host:port` for a master that runs without it.
    """

    def __init__(self, endpoints: str | Sequence[str], timeout: float) -> None:
        self._tls = Tls.find()
        self._etcd: Etcd | None = None
        if isinstance(endpoints, str) and endpoints.startswith(_DIRECT):
            self._address = endpoints.removeprefix(_DIRECT).rstrip("/")
        else:
            self._etcd = Etcd(endpoints, timeout)
            self._etcd.connect()
        self._channel: Channel | None = None
        self._dataset: str | None = None  # the job's fingerprint, since addresses get reused
        self._chunks: dict[str, int] = {}  # of each shard, as it was reported
        self._connecting = threading.Lock()

    def close(self) -> None:
        """Hang up."""
        if self._channel is not None:
            self._channel.close()
        if self._etcd is not None:
            self._etcd.close()

    def current_pass(self) -> int:
        """Return the pass that the job is in."""
        return self._call("status", Message()).count("pass")

    def set_dataset(self, paths: Any) -> None:
        """Report the shards. The job's first report counts, and later ones must equal it."""
        names = list(map(os.path.abspath, _shards.expand(_shards.patterns(paths))))
        shards = [(name, _shards.count_chunks(name)) for name in names]
        known = self._call("status", Message()).get("dataset", str)
        if not known:
            request = Message({}, {"shards": np.frombuffer(json.dumps(shards).encode(), np.uint8)})
            known = self._call("set_dataset", request).get("dataset", str)
        if known != fingerprint(shards):
            raise ArgumentValueError(
                f"the job already has a data set, which is not {names[0]} and the rest as they are "
                "now. Read test data with reader.creator.recordio; give a new job its own path in "
                "etcd, as in http://host:2379/job2"
            )
        self._dataset, self._chunks = known, dict(shards)

    def elect_saver(self, trainer: str, seconds: float) -> bool:
        """Say whether this trainer is the one to save the model."""
        request = Message({"trainer": trainer, "seconds": seconds})
        return self._call("elect_saver", request).get("approved", bool)

    def records(self, pass_id: int, ahead: int) -> Generator[tuple[str, bytes], None, None]:
        """Yield this trainer's records in a pass, each with its shard's path, until the pass ends.

        A task is done only when the record after its last is asked for, so what was read `ahead`
        is never lost with the process.
        """
        trainer = f"{socket.gethostname()}:{os.getpid()}:{os.urandom(4).hex()}"
        report: dict[str, Any] = {}
        backoff = 0.0
        while (task := self._next_task(trainer, pass_id, report)) is not None:
            report = {"task": task.count("task"), "ticket": task.count("ticket")}
            if "fatal" in task.fields:
                self._give_up(trainer, task, report)
            try:
                with self._renewing(Message(dict(report)), task.get("lease", float)):
                    yield from _read(_spans(task), self._chunks, ahead)
                backoff = 0.0
            except (FormatError, OSError) as error:
                logger.warning("Task %d of pass %d failed: %s", report["task"], pass_id, error)
                report["failure"] = str(error)[: server.MAX_TEXT]
                # Or a short outage of the storage would use up the tries of task after task.
                backoff = min(2 * backoff or 0.05, _MAX_BACKOFF_SECONDS)
                self._call("next", self._request(trainer, report))
                time.sleep(backoff)
            except BaseException:
                self._abandon(trainer, report | {"failure": "its reader was closed"})
                raise

    def _request(self, trainer: str, fields: dict[str, Any]) -> Message:
        return Message({"trainer": trainer, "dataset": self._dataset, **fields})

    def _give_up(self, trainer: str, task: Message, report: dict[str, Any]) -> NoReturn:
        reason = task.get("fatal", str)
        self._call("next", self._request(trainer, report | {"failure": reason}))
        path, first, _ = _spans(task)[0]
        raise DataError(
            f"task {report['task']} (from chunk {first} of {path!r}) keeps failing: {reason!r}. "
            "Mend that, and start the trainers again. The master's --task-timeout-dur gives tasks "
            "more time, and --task-timeout-max skips those that fail"
        )

    def _abandon(self, trainer: str, report: dict[str, Any]) -> None:
        """Give a task back without waiting for its lease to lapse, if that is quickly done.

        The garbage collector may get here on any thread, so it takes no lock and never waits long.
        """
        if self._channel is not None and not sys.is_finalizing():
            with contextlib.suppress(Error):
                self._channel.call("next", self._request(trainer, report), 2)

    def _next_task(self, trainer: str, pass_id: int, report: dict[str, Any]) -> Message | None:
        request = self._request(trainer, report | {"pass": pass_id})

        def ask() -> Message | None:
            reply = self._call("next", request)
            return reply if "task" in reply.fields or reply.count("pass") > pass_id else None

        reply = wait_for(f"a task of pass {pass_id}, or for other trainers to finish theirs", ask)
        if "task" in reply.fields:
            return reply
        if not report:
            say(f"Pass {pass_id} has nothing left: the job is in pass {reply.count('pass')}")
        return None

    @contextlib.contextmanager
    def _renewing(self, held: Message, lease: float) -> Iterator[None]:
        over: SimpleQueue[None] = SimpleQueue()  # its `put` is safe in the garbage collector

        def renew() -> None:
            while True:
                with contextlib.suppress(Empty):
                    return over.get(timeout=lease / 4)
                with contextlib.suppress(Error):
                    self._try("renew", held, max(lease / 2, 1))

        threading.Thread(target=renew, name="sampan-task-lease", daemon=True).start()
        try:
            yield
        finally:
            over.put(None)

    def _call(self, method: str, request: Message) -> Message:
        return wait_for("the master", lambda: self._try(method, request, _CALL_SECONDS))

    def _try(self, method: str, request: Message, timeout: float) -> Message:
        try:
            return (self._channel or self._locate()).call(method, request, timeout)
        except UnreachableError:
            self._locate()
            raise

    def _locate(self) -> Channel:
        if self._etcd is None:
            address = self._address
        elif published := self._etcd.get(store.ADDRESS):
            address = published.decode(errors="replace")
        else:
            raise UnreachableError(f"no master has set {store.ADDRESS} in etcd")
        with self._connecting:
            if self._channel is None or self._channel.address != address:
                old, self._channel = self._channel, Channel(server.SERVICE, address, self._tls)
                if old is not None:
                    old.close()
            return self._channel


def _spans(task: Message) -> list[Span]:
    spans = []
    for span in task.get("spans", list):
        match span:
            case [str(path), int(first), int(stop)] if 0 <= first < stop <= MAX_CHUNKS:
                spans.append((path, first, stop))
            case _:
                raise MessageError("the master sent a task that is not a list of chunks")
    return spans


def _read(spans: list[Span], chunks: dict[str, int], ahead: int) -> Iterator[tuple[str, bytes]]:
    def records() -> Iterator[tuple[str, bytes]]:
        for path, first, stop in spans:
            if path in chunks and _shards.count_chunks(path) != chunks[path]:
                raise FormatError(f"{path} has been written again since the job began")
            for record in _shards.read(path, range(first, stop)):
                yield path, record

    return background.read_ahead(records, ahead) if ahead else records()


def seconds(who: str, name: str, value: Any) -> float:
    """Return a time-out, which must be a positive number."""
    return real(who, name, value, "a number of seconds above 0", lambda x: 0 < x <= 1e6)
